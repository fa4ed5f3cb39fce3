"""Loads a model with the transformers library, refusing to leave any of it random or to run its repository's code."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ValidationError, WrapValidator

from scmm.errors import ScmmError

# Left unset, trust_remote_code asks at the terminal and waits.
LOCAL_ONLY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# Left unset, transformers 5.27 downloads kernels from the Hub for a model on a GPU, and runs their code.
OWN_KERNELS: dict[str, Any] = {"use_kernels": False}


def load_pretrained(kind: Any, folder: Path, model: str, unused: tuple[str, ...] = (), dtype: str = "float32") -> Any:
    """In evaluation mode. Weights whose names contain one of `unused` may be absent."""
    with loading(folder, model):
        loaded, report = kind.from_pretrained(
            folder, dtype=dtype, output_loading_info=True, **LOCAL_ONLY, **OWN_KERNELS
        )
    refuse_missing(report["missing_keys"], model, unused)
    return loaded.eval()


def load_processor(kind: Any, folder: Path, model: str) -> Any:
    """A tokenizer, a feature extractor or both."""
    with loading(folder, model):
        return kind.from_pretrained(folder, **LOCAL_ONLY)


@contextmanager
def loading(folder: Path, model: str) -> Iterator[None]:
    """Quiets the library, and words its errors."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.set_verbosity_error()  # its report of spare weights looks like a failure
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise ScmmError(
                f"{model} ({folder}) needs remote code from its repository, which scmm never runs. Choose a model "
                "that transformers itself supports, or load this one in a plugin of your own."
            ) from error
        reason = " ".join(str(error).split())[:300]
        raise ScmmError(f"{model} cannot be loaded from {folder}: {reason}") from error


def refuse_missing(names: Iterable[str], model: str, unused: tuple[str, ...]) -> None:
    if missing := sorted(name for name in names if not any(part in name for part in unused)):
        raise ScmmError(f"{model} is not the kind of model that this extractor reads: it lacks {missing[0]}.")


def _number_or_all(given: Any, checked: Callable[[Any], Any]) -> Any:
    """pydantic would word the mistake once for each form of the value."""
    try:
        return checked(given)
    except ValidationError:
        raise ValueError(f"this is {given!r}. Give one layer's number, or all for a learned mix.") from None


Layer = Annotated[int | Literal["all"], WrapValidator(_number_or_all)]


def check_layer(layer: Layer, layers: int, key: str) -> None:
    if layer != "all" and not -layers - 1 <= layer <= layers:
        raise ScmmError(f"params.yaml, {key}.layer: this is {layer}, and the model has the layers 0 to {layers}.")
