"""`scmm download`: the workspace's weights, for machines that are offline."""

from argparse import Namespace

from scmm.pipeline.config.loading import load_config
from scmm.pipeline.extraction.choice import choose_extractor


def run(_: Namespace) -> None:
    config = load_config()
    for modality in config.modalities:
        if config.section(modality).extractor != "precomputed":
            choice = choose_extractor(modality, config.section(modality))
            choice.download()
            print(f"{choice.label}: ready.")
