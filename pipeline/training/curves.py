"""A training's curves for TensorBoard, in the folder that SCMM_TENSORBOARD names."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.model_folder import TERM_PREFIX
from scmm.pipeline.runtime.environment import in_workspace

History = Sequence[dict[str, float]]
_TAGS = {"train_loss": "train/loss", "dev_loss": "dev/loss", "dev_score": "dev/score"}
_group: list[str] = []  # the folders between the workspace's and a training's


@contextmanager
def curves(label: str, key: str) -> Iterator[Callable[[History], None]]:
    """Gives a function that draws the epochs of a history which it has not drawn yet.

    It begins with no points, since an interrupted training may have drawn epochs that its checkpoint lacks.
    """
    if not (root := os.environ.get("SCMM_TENSORBOARD", "").strip()):
        yield lambda history: None
        return
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise ScmmError(
            "SCMM_TENSORBOARD is set, but TensorBoard is not installed. Run `pip install tensorboard`, or unset it."
        ) from error
    name, drawn = re.sub(r"\W+", "-", label)[:60], 0
    folder = in_workspace(Path(root)) / in_workspace(Path()).resolve().name / Path(*_group) / f"{name}-{key[:8]}"
    try:
        for earlier in folder.glob("events.out.tfevents.*"):
            earlier.unlink()
        writer = SummaryWriter(str(folder))
    except OSError as error:
        raise ScmmError(f"SCMM_TENSORBOARD: cannot write to {folder} ({error.strerror}). Name another.") from error

    def draw(history: History) -> None:
        nonlocal drawn
        for epoch, record in enumerate(history[drawn:], drawn + 1):
            for name, value in record.items():
                writer.add_scalar(_TAGS.get(name, name.replace(TERM_PREFIX, "terms/", 1)), value, epoch)
        drawn = len(history)
        writer.flush()

    with closing(writer):
        yield draw


@contextmanager
def curves_under(*names: str) -> Iterator[None]:
    """Such as a study's name and a variant's."""
    _group[:] = names
    try:
        yield
    finally:
        _group.clear()
