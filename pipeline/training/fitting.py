"""Fits an extractor on a fold's train split, once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.finetuning.tuned import HEADS_FILE
from scmm.extractors.fitted import Examples, Turn
from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.frozen_states import StateCache, frozen_states
from scmm.pipeline.extraction.inputs import Clips
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import repeatable_device
from scmm.pipeline.storage.files import copy, remove, replacing, write_text
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.training.inner_folds import Dialogues, deal


@dataclass
class Fitter:
    choice: Choice
    manifest: Manifest
    root: Callable[[], Path]  # gives the media's folder
    check_unusable: Callable[[list[Problem]], None]  # told of the clips that cannot be read, before any training

    def __post_init__(self) -> None:
        self.inputs: list[Any]  # each row's turn or its clip's key, or None
        if self.choice.modality == "text":
            self.clips = None
            self.inputs = [Turn(row.speaker, row.text) if row.text else None for row in self.manifest.utterances]
        else:
            self.clips = Clips(self.choice.modality, self.manifest, self.root)
            self.inputs = self.clips.keys[0]

    def fit_for_fold(self, fold: int, target: Path, scratch: Path) -> dict[Path, list[int]]:
        """Puts the weights in `target`, and each inner fold's in `scratch`. Returns those, with their unseen rows."""
        choice, where = self.choice, f"the train split of fold {fold}"
        train, dev = (self._dialogues(fold, split) for split in ("train", "dev"))
        if not (count := getattr(choice.options, "inner_folds", 0)):
            self._fit_once(choice, train, dev, target, where)
            return {}
        inner = deal(self.manifest.utterances, train, dev, count, f"{choice.modality}.{choice.name}.inner_folds")
        plain = replace(choice, options=choice.options.model_copy(update={"inner_folds": 0}))  # it learns the same
        self._fit_once(plain, train, dev, target, where)
        if not (target / HEADS_FILE).exists():  # the first release cached no heads
            remove(target)
            self._fit_once(choice, train, dev, target, where)
        unseen = {}
        for number, held in enumerate(inner, 1):
            rest = [dialogue for others in inner if others is not held for dialogue in others]
            weights = scratch / f"fold{fold}.{number}"
            self._fit_once(plain, sorted(rest), dev, weights, f"{where}, without inner fold {number} of {count}")
            unseen[weights] = [row for dialogue in held for row in dialogue]
        return unseen

    def _fit_once(self, choice: Choice, train: Dialogues, dev: Dialogues, target: Path, where: str) -> None:
        seen: list[Any] = [
            [
                split.dialogues,
                {task.name: labels.tolist() for task, labels in zip(split.tasks, split.labels, strict=True)},
                {task.name: task.classes for task in split.tasks},
            ]
            for split in map(self._examples, (train, dev))
        ]

        def key_of(identity: dict[str, Any]) -> list[Any]:
            """Without the pooling, which applies only after the fit."""
            settings = {key: value for key, value in identity["settings"].items() if key != "pooling"}
            return [identity | {"settings": settings}, seen]

        with choice.cache_entry("fitted", key_of, exclusive=True) as entry:
            weights, scratch, checksum = entry / "weights", entry / "scratch", entry / "checksum.txt"
            if not (checksum.exists() and weights.is_dir() and checksum.read_bytes() == path_digest(weights).encode()):
                say(f"{choice.label}: fitting on {where}.")
                self._fit(train, dev, scratch / "checkpoint.safetensors", weights)
                write_text(checksum, path_digest(weights))
            remove(scratch)
            copy(weights, target)

    def _fit(self, train: Dialogues, dev: Dialogues, checkpoint: Path, weights: Path) -> None:
        from scmm.pipeline.training.loop import Trainer

        kind: Any = self.choice.kind
        with frozen_states(self.choice) as frozen:
            lost = self._unusable_rows(frozen, train + dev) if frozen else set()
            usable = ([[row for row in dialogue if row not in lost] for dialogue in split] for split in (train, dev))
            examples = (replace(self._examples(split), frozen=frozen) for split in usable)
            trainable = kind.trainable(self.choice.options, *examples, repeatable_device())
            trainer = Trainer(trainable)
            trainer.fit(checkpoint)
        with replacing(weights) as draft:
            draft.mkdir()
            trainable.save(draft, [epoch["dev_score"] for epoch in trainer.history])

    def _unusable_rows(self, frozen: StateCache, dialogues: Dialogues) -> set[int]:
        """Found by running the frozen layers over the clips."""
        if not self.clips:
            return set()
        keys, modality = {row: self.inputs[row] for dialogue in dialogues for row in dialogue}, self.choice.modality
        frozen.fill_from_clips(list(keys.values()), self.clips, lambda: LocalRunner(self.choice))
        lost = {row: self.manifest.utterances[row] for row, key in keys.items() if key in frozen.problems}
        self.check_unusable(
            [
                Problem(row.id, modality, f"{row.clips[modality].file}: {frozen.problems[keys[number]].problem}")
                for number, row in lost.items()
            ]
        )
        if lost:
            say(f"  It learns without {len(lost):,} of the {len(keys):,} clips, which are unusable.")
        return set(lost)

    def _dialogues(self, fold: int, split: str) -> Dialogues:
        kept = ([row for row in dialogue if self.inputs[row]] for dialogue in self.manifest.dialogues(fold, split))
        if not (dialogues := list(filter(None, kept))):
            modality = self.choice.modality
            raise ScmmError(
                f"No utterance in the {split} split has {modality}, which this {modality} extractor learns from."
            )
        return dialogues

    def _examples(self, dialogues: Dialogues) -> Examples:
        rows, tasks = [row for dialogue in dialogues for row in dialogue], self.choice.options.tasks
        return Examples(
            dialogues=[[self.inputs[row] for row in dialogue] for dialogue in dialogues],
            tasks=[self.manifest.task(name) for name in tasks],
            labels=[self.manifest.labels(name)[rows] for name in tasks],
        )
