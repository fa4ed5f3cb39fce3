"""A path that a subclass of SCMM brings."""

from inspect import signature

from torch import Tensor, nn

from scmm.errors import ScmmError


class OwnPath(nn.Module):
    """Checks what the path returns, since a mistake would otherwise surface inside SCMM."""

    def __init__(self, name: str, path: nn.Module, width: int) -> None:
        super().__init__()
        try:
            signature(path.forward).bind("inputs", "valid")
        except TypeError:
            raise ScmmError(f"{type(path).__name__}, the {name} path, needs a method forward(inputs, valid).") from None
        self.name, self.path, self.width = name, path, width

    def forward(self, inputs: Tensor | dict[str, Tensor], valid: Tensor) -> Tensor:
        vectors, expected = self.path(inputs, valid), (*valid.shape, self.width)
        found = tuple(vectors.shape) if isinstance(vectors, Tensor) else f"a {type(vectors).__name__}"
        if found != expected:
            raise ScmmError(
                f"{type(self.path).__name__}, the {self.name} path, returned {found}. "
                f"Return a tensor of dialogues × turns × width, here {expected}."
            )
        return vectors
