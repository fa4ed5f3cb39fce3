"""What all image networks share: the weights' own preprocessing, and a fast forward pass."""

from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.inference import inference


class ImageNetwork(Extractor):
    """Gives each frame the pooled features that enter a network's classifier."""

    def adopt(self, network: Any, fit_image: Any, mean: Any, std: Any) -> None:
        """Take a loaded network. `fit_image` resizes and crops a PIL image as the weights expect."""
        import torch

        self.fit_image = fit_image
        self.network = _fold_batch_norm(network.eval()).to(self.device, memory_format=torch.channels_last)
        self.mean, self.std = (
            255 * torch.tensor(values, device=self.device).view(1, 3, 1, 1) for values in (mean, std)
        )
        self.batch_size = 4 if self.device == "cpu" else 64
        self.width = self.extract([self.preprocess(np.zeros((32, 32, 3), np.uint8))]).shape[1]

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        from PIL import Image

        return np.asarray(self.fit_image(Image.fromarray(item)))

    def extract(self, batch: list[np.ndarray]) -> np.ndarray:
        import torch

        pixels = torch.from_numpy(np.stack(batch)).to(self.device).permute(0, 3, 1, 2)
        with inference(self.device, self.options.precision):
            return self.network((pixels - self.mean) / self.std).float().cpu().numpy()


def _fold_batch_norm(network: Any) -> Any:
    """Merge each batch norm of a ResNet into the convolution before it, which saves a pass over memory."""
    from torch import nn
    from torch.nn.utils.fusion import fuse_conv_bn_eval

    if type(network).__name__ != "ResNet":  # elsewhere, the order of the children may not be that of the data
        return network
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return network
