"""`scmm.run`. The stages run in other processes, so that the caller's stays as it was and sees every edit."""

import os
import pickle
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import DRAFT, SCRATCH
from scmm.pipeline.cli import run_apart
from scmm.pipeline.config.loading import make_config, merged, read_yaml
from scmm.pipeline.config.python_values import plain_settings
from scmm.pipeline.loading.finished import FinishedRun
from scmm.pipeline.loading.workspace import Workspace
from scmm.pipeline.runtime.console import Relay
from scmm.pipeline.runtime.processes import run_and_listen
from scmm.pipeline.storage.files import write_json
from scmm.pipeline.storage.held_folders import HeldFolder


def run(folder: str | os.PathLike[str] = ".", settings: Mapping[str, Any] | None = None) -> Workspace:
    """Runs a workspace's stages, and opens their outputs as `scmm.load` does.

    `settings`, such as `{"train.epochs": 5}`, are laid over params.yaml for this call alone. A relative path among
    them starts at `folder`. If they name `corpus.root`, a folder that is no workspace is made one.
    """
    root = Path(os.path.expanduser(folder)).resolve()  # noqa: PTH111 - Path's own raises on an unknown user
    checked = _checked(root, plain_settings({} if settings is None else settings))
    try:
        kept = HeldFolder(root / SCRATCH)
    except OSError as error:
        raise ScmmError(f"scmm.run cannot write in {root} ({error}). Choose another folder.") from error
    try:
        write_json(kept.path / run_apart.SETTINGS, checked)
        _run_stages(root, kept.path)
    except BaseException:
        kept.remove()
        raise
    return FinishedRun(root, kept, run_apart.all_outputs())


def _checked(root: Path, changes: dict[str, Any]) -> dict[str, Any]:
    """Every key with its value."""
    is_workspace = (root / "params.yaml").is_file()
    base = (read_yaml(root / "params.yaml") if is_workspace else None) or {}
    whole = merged(base, changes) if isinstance(base, dict) else base
    source = "the settings" if not is_workspace else "params.yaml with these settings" if changes else "params.yaml"
    config = make_config(whole, source)
    if not is_workspace and "root" not in config.corpus.model_fields_set:  # a mistyped folder must not run the demo
        raise ScmmError(
            f'{root} has no params.yaml. Give a folder that `scmm init` made, or set "corpus.root" to make one there.'
        )
    return config.model_dump(mode="json")


def _run_stages(root: Path, kept: Path) -> None:
    relay = Relay(hidden=f"{DRAFT}/")  # the messages then name the files where they will be
    environment = {"TQDM_MININTERVAL": str(relay.bar_seconds), "HF_HUB_DISABLE_TELEMETRY": "1", **os.environ}
    environment |= {"DVC_ROOT": str(root), "PWD": str(root), "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-P", "-m", run_apart.__name__, kept.name]
    code = run_and_listen(command, environment, root, relay.show)
    if code == run_apart.INTERRUPTED:  # Ctrl-C reached the stages, but reaches no thread other than the main one
        raise KeyboardInterrupt
    if (kept / run_apart.FAILURE).exists():
        raise pickle.loads((kept / run_apart.FAILURE).read_bytes())
    if code:
        raise ScmmError(f"The stages' process died (exit code {code}). Run again: finished work is kept.")
