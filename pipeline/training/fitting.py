"""Fits an extractor on a fold's train split, once."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.fitted import Examples, Turn
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.frozen_states import StateCache, frozen_states
from scmm.pipeline.extraction.inputs import Clips, Texts
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import repeatable_device
from scmm.pipeline.storage.files import copy, remove, replacing, write_json, write_text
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
            self.clips, self.texts = None, Texts(self.choice, self.manifest, 0)
            self.inputs = [Turn(row.speaker, row.text) if row.text else None for row in self.manifest.utterances]
        else:
            self.clips = Clips(self.choice.modality, self.manifest, self.root)
            self.inputs = self.clips.keys[0]

    def fit_all(self, folder: Path, scratch: Path) -> dict[int, dict[Path, list[int]]]:
        """Puts each fold's weights in `folder`, with their cost. Returns what `_fit_for_fold` does, by fold."""
        unseen, costs = {}, []
        for fold in range(self.manifest.fold_count):
            self.costs: list[dict[str, Any]] = []
            unseen[fold] = self._fit_for_fold(fold, folder / f"fold{fold}", scratch)
            seconds = [cost["seconds"] for cost in self.costs]
            costs.append(self.costs[0] | {"seconds": None if None in seconds else round(sum(seconds), 2)})
        write_json(folder / "fits.json", costs)
        return unseen

    def _fit_for_fold(self, fold: int, target: Path, scratch: Path) -> dict[Path, list[int]]:
        """Puts the weights in `target`, and each inner fold's in `scratch`. Returns those, with their unseen rows."""
        choice, where = self.choice, f"the train split of fold {fold}"
        train, dev = (self._dialogues(fold, split) for split in ("train", "dev"))
        if not (count := getattr(choice.options, "inner_folds", 0)):
            self._fit_once(choice, train, dev, target, where)
            return {}
        inner = deal(self.manifest.utterances, train, dev, count, f"{choice.modality}.{choice.name}.inner_folds")
        plain = replace(choice, options=choice.options.model_copy(update={"inner_folds": 0}))  # it learns the same
        self._fit_once(plain, train, dev, target, where)
        if not upgrades.has_heads(target):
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
        if not self.clips and self.texts.any_in_parts(self.inputs[row] for rows in train + dev for row in rows):
            seen.append("in parts")

        def key_of(identity: dict[str, Any]) -> list[Any]:
            """Without the pooling, which applies only after the fit."""
            settings = {key: value for key, value in identity["settings"].items() if key != "pooling"}
            return [identity | {"settings": settings}, seen]

        with ExitStack() as stack:
            entry = stack.enter_context(choice.cache_entry("fitted", key_of, exclusive=True))
            if not _is_finished(entry):
                say(f"{choice.label}: fitting on {where}.")
                started, frozen = time.monotonic(), stack.enter_context(frozen_states(self.choice))
                lost = self._unusable_rows(frozen, train + dev) if frozen else set()
                if frozen and not all(frozen.problems[self.inputs[row]].lasting for row in lost):
                    entry = Path(stack.enter_context(TemporaryDirectory(dir=entry)))  # another run may read them all
                usable = ([[row for row in rows if row not in lost] for rows in split] for split in (train, dev))
                self._fit([replace(self._examples(split), frozen=frozen) for split in usable], entry, started)
            remove(entry / "scratch")
            copy(entry / "weights", target)
            self.costs.append(upgrades.fit_cost(entry))

    def _fit(self, examples: list[Examples], entry: Path, started: float) -> None:
        from scmm.pipeline.training.loop import Trainer

        kind: Any = self.choice.kind
        trainable = kind.trainable(self.choice.options, *examples, repeatable_device())
        seconds, trainer = time.monotonic() - started, Trainer(trainable)
        trainer.fit(entry / "scratch/checkpoint.safetensors")
        cost = {
            "parameters": sum(weight.numel() for weight in trainable.module.parameters()),
            "trained_parameters": sum(
                weight.numel() for weight in trainable.module.parameters() if weight.requires_grad
            ),
            "seconds": seconds + sum(epoch["seconds"] for epoch in trainer.history),
        }
        with replacing(entry / "weights") as draft:
            draft.mkdir()
            trainable.save(draft, [epoch["dev_score"] for epoch in trainer.history])
        write_json(entry / "cost.json", cost)
        write_text(entry / "checksum.txt", path_digest(entry / "weights"))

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


def _is_finished(entry: Path) -> bool:
    weights, checksum = entry / "weights", entry / "checksum.txt"
    return checksum.exists() and weights.is_dir() and checksum.read_bytes() == path_digest(weights).encode()
