"""Fits a text extractor on a fold's train split, once."""

from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.fitted import Examples
from scmm.pipeline.cache.entries import use_entry
from scmm.pipeline.console import say
from scmm.pipeline.environment import choose_device
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.files import copy, replacing, write_text
from scmm.pipeline.hashing import digest, path_digest
from scmm.pipeline.manifest import Manifest


def fit_for_fold(choice: Choice, manifest: Manifest, fold: int, saved: Path) -> Path:
    """The folder under `saved` that holds the fitted weights."""
    train, dev = (_examples(manifest, choice.options.tasks, fold, split) for split in ("train", "dev"))
    seen = [
        [split.texts, {task: labels.tolist() for task, labels in split.labels.items()}, split.classes]
        for split in (train, dev)
    ]
    target = saved / f"fold{fold}"
    with use_entry("fitted", digest([choice.identity, seen]), choice.label, exclusive=True) as entry:
        weights, checksum = entry / "weights", entry / "checksum.txt"
        if not (checksum.exists() and weights.is_dir() and checksum.read_bytes() == path_digest(weights).encode()):
            say(f"{choice.label}: fitting on the train split of fold {fold}.")
            with replacing(weights) as draft:
                draft.mkdir()
                kind: Any = choice.kind
                kind.fit(choice.options, train, dev, draft, choose_device(), say)
            write_text(checksum, path_digest(weights))
        copy(weights, target)
    return target


def _examples(manifest: Manifest, tasks: tuple[str, ...], fold: int, split: str) -> Examples:
    rows = [row for dialogue in manifest.dialogues(fold, split) for row in dialogue if manifest.utterances[row].text]
    return Examples(
        texts=[manifest.utterances[row].text for row in rows],
        labels={task: np.array(manifest.class_numbers(task))[rows] for task in tasks},
        classes={task: manifest.classes[task] for task in tasks},
    )
