"""What `scmm.run` returns: a workspace that keeps its outputs when its folder is run again."""

from pathlib import Path

from scmm.pipeline.loading.workspace import Workspace
from scmm.pipeline.storage.held_folders import HeldFolder
from scmm.pipeline.storage.linking import stamps


class FinishedRun(Workspace):
    def __init__(self, workspace: Path, kept: HeldFolder, outputs: list[Path]) -> None:
        """`kept` has a link to each of the `outputs`."""
        self._workspace, self._kept, self._outputs = workspace, kept, outputs

    @property
    def folder(self) -> Path:  # type: ignore[override]
        """The workspace, for as long as it has this run's outputs."""
        is_current = all(stamps(self._workspace / path) == stamps(self._kept.path / path) for path in self._outputs)
        return self._workspace if is_current else self._kept.path

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Another process cannot hold the links."""
        return Workspace, (self.folder,)
