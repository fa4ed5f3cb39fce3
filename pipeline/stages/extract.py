"""The stages extract_text, extract_audio and extract_video."""

import numpy as np

from scmm.pipeline.artifacts.features import write_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Problem, read_manifest, write_problems
from scmm.pipeline.config.schema import Config
from scmm.pipeline.extraction.choice import FORMAT, choose_extractor
from scmm.pipeline.extraction.media import extract_media
from scmm.pipeline.extraction.precomputed import choose_precomputed
from scmm.pipeline.extraction.text import extract_text
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.files import replacing, write_json


def run(config: Config, folders: Folders, modality: str) -> None:
    manifest = read_manifest(folders.manifest)
    section = config.section(modality)
    problems: list[Problem] = []
    with replacing(folders.extractor(modality)) as saved:
        if section.extractor == "none":  # DVC still expects the stage's outputs
            ids = [row.id for row in manifest.utterances]
            write_features(folders.features(modality), ids, np.zeros(len(ids), bool), 0, [()])
            write_json(saved / "extractor.json", {"format": FORMAT, "extractor": "none"})
            say(f"{modality}: left out.")
        elif section.extractor == "precomputed":
            source = choose_precomputed(config, modality)
            width, problems = source.write(manifest, folders.features(modality))
            write_json(saved / "extractor.json", {"format": FORMAT, **source.identity, "width": width})
        else:
            choice = choose_extractor(modality, section)
            if modality == "text":
                width, problems = extract_text(choice, manifest, folders, saved)
            else:
                width, problems = extract_media(choice, manifest, config.corpus, folders)
            choice.save(saved, width)
            say(f"{choice.label}: {len(manifest.utterances):,} rows of width {width}; {len(problems):,} unusable.")
    for problem in problems[:5]:
        say(f"  {problem.id}: {problem.cause}")
    write_problems(folders.problems(modality), problems)
