"""`scmm stage`: one stage, in the folders that dvc.yaml declares."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import RUN_SETTINGS, WORKSPACE
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.replay import run_or_replay

_DVC_SCRATCH = Path(".dvc/tmp")
# DVC runs these two every time, and deletes their outputs first.
ALWAYS_RUN = {"configure": [WORKSPACE.fingerprints], "prepare": [WORKSPACE.manifest, WORKSPACE.problems("corpus")]}


def run(options: Namespace) -> None:
    name = options.name
    if name == "configure":
        RUN_SETTINGS.unlink(missing_ok=True)
    elif RUN_SETTINGS.exists():
        _refuse_other_settings()
    if name in ALWAYS_RUN and options.owns_process and _DVC_SCRATCH.is_dir():
        run_or_replay(partial(_run, name), ALWAYS_RUN[name], _DVC_SCRATCH / f"scmm-{name}.zip")
    else:
        _run(name)


def _run(name: str) -> None:
    from scmm.pipeline.config.loading import load_config  # a replay needs neither pydantic nor numpy

    run_stage(name, load_config(), WORKSPACE)


def _refuse_other_settings() -> None:
    """`dvc repro --single-item` and `--downstream` take the earlier stages' outputs on trust."""
    from scmm.pipeline.config.loading import load_config

    if load_config(RUN_SETTINGS) != load_config():
        raise ScmmError(
            f"scmm.run made the files in {WORKSPACE.data} with other settings than those of params.yaml, so one stage "
            "cannot go on from them. Run a plain `dvc repro`."
        )
