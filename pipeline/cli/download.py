"""`scmm download`: all pretrained weights that the other commands need, for machines that are offline."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from scmm.extractors.faces.detection import locate_detector
from scmm.extractors.faces.tracking import locate_speaking_weights
from scmm.pipeline.artifacts.published import is_on_hub, locate_model
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.config.schema import Config
from scmm.pipeline.extraction.spec import ExtractorSpec, choose_extractor, faces_of, with_face_files
from scmm.pipeline.runtime.console import say
from scmm.pipeline.speech.voices import locate_encoder
from scmm.pipeline.speech.whisper import DEFAULT_MODEL, locate_whisper
from scmm.pipeline.speech.whisper_names import full_name


def run(options: Namespace) -> None:
    """With a model folder or a recogniser named, it needs no workspace."""
    model, whisper = options.model, options.whisper
    recogniser = full_name(whisper or DEFAULT_MODEL)
    config = load_config() if Path("params.yaml").exists() or not (model or whisper) else None
    for spec in [*(_chosen_in(config) if config else ()), *(_saved_in(model, options.trust_code) if model else ())]:
        spec.download()
        say(f"{spec.label}: ready.")
    if config and (faces := faces_of(with_face_files(config.video))):  # the audit crops faces with no extractor, too
        locate_detector(faces)
        if faces.finds_speaker:
            locate_speaking_weights(faces)
    if config and (start := config.train.init_from) and is_on_hub(start):
        locate_model(start, trust_code=True)  # nothing of it is imported
        say(f"{start}: ready.")
    locate_whisper(recogniser)
    say(f"recogniser {recogniser}: ready.")
    locate_encoder()
    say("voice encoder: ready.")


def _chosen_in(config: Config) -> Iterator[ExtractorSpec]:
    for modality in config.modalities:
        for section in config.section(modality).one_by_one():
            if section.reads_corpus:
                yield choose_extractor(modality, section)


def _saved_in(model: Path, trust_code: bool) -> list[ExtractorSpec]:
    from scmm.pipeline.prediction.labeller import Labeller

    labeller = Labeller(locate_model(model, trust_code))
    return [spec for modality in labeller.blueprint.modalities for spec in labeller.specs_of(modality)]
