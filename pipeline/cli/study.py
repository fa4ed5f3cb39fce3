"""`scmm study`."""

from argparse import Namespace

from scmm.pipeline.config.loading import load_config
from scmm.pipeline.studies.running import run_study


def run(options: Namespace) -> None:
    run_study(options.name, load_config(), options.trials)
