"""The user's own loss that params.yaml chooses."""

from dataclasses import dataclass
from typing import Any

from scmm.pipeline.config.named_files import named_files, portable, with_found_files
from scmm.pipeline.config.plugins import imported_versions, load_plugin, sibling_digests
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.storage.hashing import path_digest


@dataclass(frozen=True)
class LossChoice:
    kind: Any
    options: Any
    identity: dict[str, Any]  # all that shapes the weights, without a path


def choose_loss(settings: TrainSection) -> LossChoice | None:
    """None for a built-in loss."""
    if settings.loss != "plugin":
        return None
    from scmm.models.loss import Loss

    kind, options, file = load_plugin(settings.plugin, Loss, "train.plugin")
    options = with_found_files(options, "train.plugin.options")
    files = {key: path_digest(path) for key, path in named_files(options).items()}
    identity = {"class": kind.__name__, "options": portable(options, files), "files": files, "code": path_digest(file)}
    imported = {"siblings": sibling_digests(kind), "libraries": imported_versions(kind)}
    return LossChoice(kind, options, identity | imported)
