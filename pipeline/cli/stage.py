"""`scmm stage`: one stage, in the folders that dvc.yaml declares."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.replay import run_or_replay

_DVC_SCRATCH = Path(".dvc/tmp")
# DVC runs these two every time, and deletes their outputs first.
ALWAYS_RUN = {"configure": [WORKSPACE.fingerprints], "prepare": [WORKSPACE.manifest, WORKSPACE.problems("corpus")]}


def run(options: Namespace) -> None:
    name = options.name
    if name in ALWAYS_RUN and options.owns_process and _DVC_SCRATCH.is_dir():
        run_or_replay(partial(_run, name), ALWAYS_RUN[name], _DVC_SCRATCH / f"scmm-{name}.zip")
    else:
        _run(name)


def _run(name: str) -> None:
    from scmm.pipeline.config.loading import load_config  # a replay needs neither pydantic nor numpy

    run_stage(name, load_config(), WORKSPACE)
