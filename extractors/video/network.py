"""What all image networks share: the weights' own preprocessing, and a fast forward pass."""

from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.inference import inference


class ImageNetwork(Extractor):
    """Gives each frame the pooled features that enter a network's classifier."""

    def adopt(self, network: Any, geometry: list[Any], mean: Any, std: Any) -> None:
        """Take a loaded network, and the torchvision transforms that resize and crop as its weights expect."""
        import torch
        from torchvision.transforms import Compose, Resize, v2

        # The same filter as Pillow's, which v2 runs on bytes in an eighth of the time.
        self.fit_image = Compose(
            [v2.Resize(step.size, step.interpolation) if type(step) is Resize else step for step in geometry]
        )
        self.network = made_fast(network, self.device, self.options.precision)
        self.mean, self.std = (
            255 * torch.tensor(values, device=self.device).view(1, 3, 1, 1) for values in (mean, std)
        )
        self.batch_size = 8 if self.device == "cpu" else 64
        self.width = self.extract([self.preprocess(np.zeros((32, 32, 3), np.uint8))]).shape[1]

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        import torch

        image = torch.from_numpy(np.require(item, requirements=("C", "W"))).permute(2, 0, 1)
        return self.fit_image(image).permute(1, 2, 0).contiguous().numpy()

    def extract(self, batch: list[np.ndarray]) -> np.ndarray:
        import torch

        pixels = torch.from_numpy(np.stack(batch)).to(self.device).permute(0, 3, 1, 2)
        with inference(self.device, self.options.precision):
            return self.network((pixels - self.mean) / self.std).float().cpu().numpy()


def made_fast(network: Any, device: str, precision: str) -> Any:
    """The same function, to within rounding."""
    import torch

    from scmm.extractors.winograd import use_winograd

    network.eval()
    if type(network).__name__ == "ResNet":  # elsewhere, the order of the children may not be that of the data
        _fold_batch_norm(network)
        if (device, precision, torch.backends.cpu.get_cpu_capability()) == ("cpu", "float32", "AVX2"):
            use_winograd(network)
    return network.to(device, memory_format=torch.channels_last)


def _fold_batch_norm(network: Any) -> None:
    """Merge each batch norm into the convolution before it, which saves a pass over memory."""
    from torch import nn
    from torch.nn.utils.fusion import fuse_conv_bn_eval

    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
