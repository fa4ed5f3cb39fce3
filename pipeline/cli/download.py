"""`scmm download`: the workspace's weights, for machines that are offline."""

from argparse import Namespace

from scmm.pipeline.config.loading import load_config
from scmm.pipeline.extraction.choice import choose_extractor


def run(_: Namespace) -> None:
    config = load_config()
    for modality in config.modalities:
        for section in config.section(modality).one_by_one():
            if section.reads_corpus:
                choice = choose_extractor(modality, section)
                choice.download()
                print(f"{choice.label}: ready.")
