"""`scmm export`."""

from argparse import Namespace

from scmm.pipeline.artifacts.export import export_features
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.config.loading import load_config


def run(options: Namespace) -> None:
    export_features(load_config(), WORKSPACE, options.output)
