"""What all image networks share: the weights' own preprocessing, and a fast forward pass."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from copy import deepcopy
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.acceleration.leaves import dead_leaves
from scmm.extractors.contract import Extractor
from scmm.extractors.inference import check_int8_device, check_int8_fidelity, denormals_as_zero, inference, int8_refusal

_FRAMES_AT_ONCE = 64  # on a GPU
_CALIBRATING, _HELD_OUT = range(12), range(12, 16)  # seeds of made-up pictures
_MOST_PARAMETERS = 64e6  # for the engine: a larger network is mostly matrix products, and takes long to export
_ROUNDING = 1e-4  # of a vector's length


class ImageNetwork(Extractor):
    """Gives each frame the pooled features that enter a network's classifier."""

    forward: Callable[[list[np.ndarray]], np.ndarray] | None = None
    fit = "whole"  # as `video.fit`

    def adopt(self, network: Any, geometry: list[Any], mean: Any, std: Any) -> None:
        """Take a loaded network, and the torchvision transforms that resize and crop as its weights expect."""
        import torch
        from torchvision.transforms import Compose, Resize, v2

        check_int8_device(self.options, self.device)
        if self.options.precision == "int8" and not _is_mostly_convolutions(network):
            raise int8_refusal(self.options, "most of its weights are not in convolutions, which alone are rounded")
        # The same filter as Pillow's, which v2 runs on bytes in an eighth of the time.
        self.crop_centre = Compose(
            [v2.Resize(step.size, step.interpolation) if type(step) is Resize else step for step in geometry]
        )
        self.network = network.eval().to(self.device)
        self.mean, self.std = (
            255 * torch.tensor(values, device=self.device).view(1, 3, 1, 1) for values in (mean, std)
        )
        self.copies = None if self.device == "cpu" else torch.cuda.Stream(self.device)
        self.batch_size = 8 if self.device == "cpu" else 4 * _FRAMES_AT_ONCE
        self.examples = self._made_up(_HELD_OUT if self.options.precision == "int8" else _HELD_OUT[:1])
        # Squeezed, and not padded, so that the picture keeps all of the network's pixels.
        self.squeeze = v2.Resize(self.examples[0].shape[:2], geometry[0].interpolation)
        self.expected = self._on_pytorch(self.examples)
        self.width = self.expected.shape[1]

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        return _transformed(item, self.squeeze if self.fit == "whole" else self.crop_centre)

    def extract(self, batch: list[np.ndarray]) -> np.ndarray:
        if not self.forward:
            self.start()
        assert self.forward
        return self.forward(batch)

    @property
    def suits_the_engine(self) -> bool:
        precision, size = self.options.precision, sum(weight.numel() for weight in self.network.parameters())
        return self.device == "cpu" and (precision == "int8" or (precision == "float32" and size <= _MOST_PARAMETERS))

    def start(self, earlier_export: bytes = b"") -> tuple[bytes, str]:
        """Settles what runs the network. It returns any new export, and why the engine failed, if it did."""
        import torch

        failure = ""
        if self.suits_the_engine:
            with suppress(Exception):  # there is none, or it is damaged
                self._use_engine(earlier_export)
                return b"", ""
            try:
                with denormals_as_zero():
                    self._use_engine(exported := self._export())
                return exported, ""
            except (MemoryError, OSError, ImportError, ScmmError):
                raise
            except Exception as error:  # the exporter and the engine have no common kind
                failure = " ".join(str(error).split())[:200]
            if self.options.precision == "int8":
                raise int8_refusal(self.options, f"it does not export to ONNX ({failure})")
        self.network, self.forward = self.network.to(memory_format=torch.channels_last), self._on_pytorch
        return b"", failure

    def _export(self) -> bytes:
        from scmm.extractors.acceleration.engine import export
        from scmm.extractors.acceleration.image_int8 import in_int8
        from scmm.extractors.acceleration.pooling_first import pool_first

        example = self._normalised(self.examples).contiguous().numpy()[0]
        if self.options.precision != "int8":
            return export(pool_first(deepcopy(self.network)), example)
        model = export(self.network, example)
        return in_int8(model, self._normalised(self._made_up(_CALIBRATING)).contiguous().numpy())

    def _use_engine(self, exported: bytes) -> None:
        """Only if it gives what PyTorch does, since the engine is not in a vector's key."""
        from scmm.extractors.acceleration.engine import Engine

        engine = Engine(exported)

        def forward(batch: list[np.ndarray]) -> np.ndarray:
            return engine(self._normalised(batch).contiguous().numpy())

        found = forward(self.examples)
        if self.options.precision == "int8":
            check_int8_fidelity(self.options, found, self.expected)
        elif not np.linalg.norm(found - self.expected) <= _ROUNDING * np.linalg.norm(self.expected):
            raise ValueError("the export gives other vectors")
        self.network, self.forward = None, forward

    def _on_pytorch(self, batch: list[np.ndarray]) -> np.ndarray:
        """A GPU works on one part of the batch while the next is copied to it."""
        import torch

        with inference(self.device, self.options.precision), denormals_as_zero():
            parts = (batch[first : first + _FRAMES_AT_ONCE] for first in range(0, len(batch), _FRAMES_AT_ONCE))
            return torch.cat([self.network(self._normalised(part)) for part in parts]).float().cpu().numpy()

    def _normalised(self, batch: list[np.ndarray]) -> Any:
        import torch

        with torch.cuda.stream(self.copies) if self.copies else nullcontext():  # waits for the copy, not the network
            pixels = torch.from_numpy(np.stack(batch)).to(self.device)
        if self.copies:  # or the next copy could take its memory before the network has read it
            pixels.record_stream(torch.cuda.current_stream(self.device))
        return (pixels.permute(0, 3, 1, 2) - self.mean) / self.std

    def _made_up(self, seeds: Iterable[int]) -> list[np.ndarray]:
        return [_transformed(dead_leaves(seed), self.crop_centre) for seed in seeds]


def _transformed(frame: np.ndarray, transform: Callable[[Any], Any]) -> np.ndarray:
    import torch

    image = torch.from_numpy(np.require(frame, requirements=("C", "W"))).permute(2, 0, 1)
    return transform(image).permute(1, 2, 0).contiguous().numpy()


def _is_mostly_convolutions(network: Any) -> bool:
    weights = list(network.parameters())
    kernels = [weight for weight in weights if weight.dim() == 4][1:]  # the first stays in float32
    return 2 * sum(kernel.numel() for kernel in kernels) > sum(weight.numel() for weight in weights)
