"""What the pipeline asks of an extractor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from scmm.options import Options as BaseOptions


class TokenCount(NamedTuple):
    """Of a text's own tokens, without special tokens, a prompt or its speaker's name."""

    total: int
    unknown: int
    fits: bool  # it is read in one part, with all of those


class Extractor(ABC):
    """Turns decoded input into vectors. It knows nothing of files, caches, workers or DVC.

    One input is a string (text), a mono float32 waveform within ±1 at `sample_rate` (audio), or an upright
    RGB frame, uint8 and height × width × 3 (video).
    """

    Options: ClassVar[type[BaseOptions]] = BaseOptions

    # For params.yaml and `scmm list`; a user's own extractor needs none of them.
    name: ClassVar[str] = ""
    summary: ClassVar[str] = ""
    widths: ClassVar[str] = ""
    licence: ClassVar[str] = ""

    version: ClassVar[int] = 1
    """Raised whenever a built-in extractor's output moves, so that its cached vectors are computed again."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions whose version shapes the vectors by more than rounding."""

    uses_device: ClassVar[bool] = True
    """False where the work is always on the CPU, so that it is spread over the cores even beside a GPU."""

    counts_tokens: ClassVar[bool] = False
    """Whether `count_tokens` gives counts."""

    copies_weights: ClassVar[bool] = True
    """False where a local copy of its pretrained weights is too large to go in every model folder."""

    caveat: str = ""
    """What users should know of the model that was loaded, as the end of a sentence that starts with its name."""

    width: int
    batch_size: int = 8
    sample_rate: int = 16_000
    window: float | None = None
    """Audio longer than this many seconds arrives in equal parts."""
    layers_to_mix: int = 1
    """Above 1, `width` holds this many equally wide layers side by side, and training learns their mix."""

    def __init__(self, options: Any, device: str) -> None:
        """Load the model onto `device` and set `width`. Called only when a vector is missing."""
        self.options = options
        self.device = device

    @classmethod
    def pin(cls, options: Any) -> Any:
        """The options with whatever could drift, such as a branch on Hugging Face, made exact."""
        return options

    @classmethod
    def download(cls, options: Any) -> None:
        """Fetch the weights without loading them."""

    @classmethod
    def count_tokens(cls, options: Any, texts: Sequence[str], speakers: Sequence[str]) -> list[TokenCount]:
        """Without loading weights, and before any fit. Called only if `counts_tokens`."""
        raise NotImplementedError

    def preprocess(self, item: Any) -> Any:
        """CPU work on one input. It runs in the decoding workers, so it must not touch the device."""
        return item

    @abstractmethod
    def extract(self, batch: list[Any]) -> Sequence[np.ndarray] | np.ndarray:
        """For each input, a vector (width) or one for each time step (steps × width), which are pooled."""


class TokenExtractor(Extractor):
    """A text extractor that pools its tokens itself, so that `extract` does not give them."""

    @abstractmethod
    def extract_with_tokens(self, batch: list[Any]) -> Sequence[tuple[Any, Any]]:
        """For each input, the very result of `extract`, and its tokens × any width, without padding."""
