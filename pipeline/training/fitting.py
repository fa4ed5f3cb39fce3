"""Fits a text extractor on a fold's train split, once."""

from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.fitted import Examples, Turn
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import repeatable_device
from scmm.pipeline.storage.files import copy, remove, replacing, write_text
from scmm.pipeline.storage.hashing import path_digest


def fit_for_fold(choice: Choice, manifest: Manifest, fold: int, target: Path) -> None:
    """Puts the fitted weights in `target`."""
    train, dev = (_examples(manifest, choice.options.tasks, fold, split) for split in ("train", "dev"))
    seen: list[Any] = [
        [
            split.dialogues,
            {task.name: labels.tolist() for task, labels in zip(split.tasks, split.labels, strict=True)},
            {task.name: task.classes for task in split.tasks},
        ]
        for split in (train, dev)
    ]
    with choice.cache_entry("fitted", lambda identity: [identity, seen], exclusive=True) as entry:
        weights, scratch, checksum = entry / "weights", entry / "scratch", entry / "checksum.txt"
        if not (checksum.exists() and weights.is_dir() and checksum.read_bytes() == path_digest(weights).encode()):
            say(f"{choice.label}: fitting on the train split of fold {fold}.")
            _fit(choice, train, dev, scratch / "checkpoint.safetensors", weights)
            write_text(checksum, path_digest(weights))
        remove(scratch)
        copy(weights, target)


def _fit(choice: Choice, train: Examples, dev: Examples, checkpoint: Path, weights: Path) -> None:
    from scmm.pipeline.training.loop import Trainer

    kind: Any = choice.kind
    trainable = kind.trainable(choice.options, train, dev, repeatable_device())
    trainer = Trainer(trainable)
    trainer.fit(checkpoint)
    with replacing(weights) as draft:
        draft.mkdir()
        trainable.save(draft, [epoch["dev_score"] for epoch in trainer.history])


def _examples(manifest: Manifest, tasks: tuple[str, ...], fold: int, split: str) -> Examples:
    utterances = manifest.utterances
    spoken = ([row for row in dialogue if utterances[row].text] for dialogue in manifest.dialogues(fold, split))
    dialogues = list(filter(None, spoken))
    if not (rows := [row for dialogue in dialogues for row in dialogue]):
        raise ScmmError(f"No utterance in the {split} split has text, which this text extractor learns from.")
    return Examples(
        dialogues=[[Turn(utterances[row].speaker, utterances[row].text) for row in dialogue] for dialogue in dialogues],
        tasks=[manifest.task(name) for name in tasks],
        labels=[manifest.labels(name)[rows] for name in tasks],
    )
