"""`scmm stage`: one stage, in the folders that dvc.yaml declares."""

from argparse import Namespace

from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.stages import run_stage


def run(options: Namespace) -> None:
    run_stage(options.name, load_config(), WORKSPACE)
