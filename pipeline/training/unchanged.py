"""Which of a network's weights are still as they were built, and so need no place in a checkpoint."""

from collections.abc import Collection

from torch import Tensor, nn

from scmm.errors import ScmmError
from scmm.extractors.trainable import Trainable
from scmm.pipeline.storage.tensors import tensor_digest


class Unchanged:
    """Told by content, since a model may freeze a weight for some epochs, by `no_grad`, or move it by hand.

    A network that cannot be rebuilt does none of these, so its frozen weights need not be read.
    """

    def __init__(self, trainable: Trainable) -> None:
        self.module, self.rebuild = trainable.module, trainable.rebuild
        if self.rebuild:
            built = self.module.state_dict().items()
            self.first = {name: tensor_digest(value) for name, value in built if not nn.parameter.is_lazy(value)}
        else:
            weights = self.module.named_parameters(remove_duplicate=False)
            self.first = {name: "" for name, weight in weights if not weight.requires_grad}
        self.digests = dict(self.first)

    def changed_in(self, module: nn.Module) -> dict[str, Tensor]:
        """All else of the network, or of its averaged copy."""
        if self.rebuild:
            now = self.module.state_dict()
            self.digests = {name: one for name, one in self.digests.items() if tensor_digest(now[name]) == one}
        return {name: value for name, value in module.state_dict().items() if name not in self.digests}

    def resume(self, digests: dict[str, str]) -> bool:
        """False if the weights that a checkpoint left out are not those that were built this time."""
        if fits := digests.items() <= self.first.items():
            self.digests = digests
        return fits

    def moved_since(self, changed: Collection[str]) -> dict[str, Tensor]:
        """The first values of those that have changed since the time when only `changed` had."""
        names = [name for name in self.first if name not in self.digests and name not in changed]
        if not (names and self.rebuild):
            return {}
        built = self.rebuild().state_dict()
        for name in (name for name in names if tensor_digest(built[name]) != self.first[name]):
            raise ScmmError(
                f"The best epoch had {name} as it was built, but the model builds it differently each time. Draw it "
                "with torch, which is seeded, or set train.select_from_epoch to an epoch in which it is trained."
            )
        return {name: built[name] for name in names}
