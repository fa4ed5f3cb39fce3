"""Fits an extractor on each fold's train split, before the featurizer reads with it as with any other."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.finetuning.tuned import TunedOptions
from scmm.extractors.fitted import Examples, Turn
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.extraction.cluster import runner_for
from scmm.pipeline.extraction.featurizer import Featurizer, Root, Source
from scmm.pipeline.extraction.inputs import Clips, Texts
from scmm.pipeline.extraction.runners import LocalRunner
from scmm.pipeline.extraction.saving import weights_folder
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.storage.cache import Failure
from scmm.pipeline.storage.files import copy, remove, replacing, write_json, write_text
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.training.frozen_states import FromFrozenStates, StateCache, frozen_states
from scmm.pipeline.training.inner_folds import Dialogues, HeldOut, deal


class Fitter:
    def __init__(
        self,
        by_fold: list[ExtractorSpec],
        manifest: Manifest,
        root: Root,
        check_unusable: Callable[[list[Problem]], None],
    ) -> None:
        """`by_fold` has one spec, or one a fold. `check_unusable` is told of unreadable clips before any training."""
        self.by_fold, self.spec, self.manifest, self.check_unusable = by_fold, by_fold[0], manifest, check_unusable
        self.costs: list[dict[str, Any]] = []  # of the fits for one fold
        self.inputs: list[Any]  # each row's turn or its clip's key, or None
        self.clips = None if self.spec.modality == "text" else Clips(self.spec.modality, manifest, root)

    def fit_all(self, folder: Path, scratch: Path) -> list[Source]:
        """A source of features for each fold. Their weights and cost go in `folder`, and inner folds' in `scratch`."""
        sources, costs = [], []
        for fold in range(self.manifest.fold_count):
            self._begin(fold)
            sources.append(self._fit_fold(fold, weights_folder(folder, fold), scratch))
            seconds = [cost["seconds"] for cost in self.costs]
            costs.append(self.costs[0] | {"seconds": None if None in seconds else round(sum(seconds), 2)})
        write_json(folder / "fits.json", costs)
        return sources

    def _begin(self, fold: int) -> None:
        self.spec, self.costs = self.by_fold[fold % len(self.by_fold)], []
        if self.clips:
            self.inputs = self.clips.keys[0]
            return
        self.texts = Texts(self.spec, self.manifest)
        turns = zip(self.manifest.utterances, self.texts.turns, strict=True)
        self.inputs = [Turn(row.speaker, turn.text) if row.text else None for row, turn in turns]

    def _fit_fold(self, fold: int, target: Path, scratch: Path) -> Source:
        spec, where = self.spec, f"the train split of fold {fold}"
        train, dev = (self._dialogues(fold, split) for split in ("train", "dev"))
        if not (isinstance(spec.options, TunedOptions) and spec.options.gives_logits):
            self._fit_once(spec, train, dev, target, where)
            return self._featurizer(target)
        count, key = spec.options.inner_folds, f"{spec.modality}.{spec.name}.inner_folds"
        dealt = deal(self.manifest.utterances, train, dev, count, key) if count else []
        plain = replace(spec, options=spec.options.model_copy(update={"inner_folds": 0, "answers": False}))
        self._fit_once(plain, train, dev, target, where)  # it learns the same
        if not upgrades.has_heads(target):
            remove(target)
            self._fit_once(spec, train, dev, target, where)
        inner = []
        for number, held in enumerate(dealt, 1):
            rest = sorted(dialogue for others in dealt if others is not held for dialogue in others)
            weights = scratch / f"fold{fold}.{number}"
            self._fit_once(plain, rest, dev, weights, f"{where}, without inner fold {number} of {count}")
            inner.append((self._featurizer(weights), {row for dialogue in held for row in dialogue}))
        return HeldOut(self._featurizer(target), inner) if inner else self._featurizer(target)

    def _featurizer(self, weights: Path) -> Featurizer:
        load = partial(FromFrozenStates, clips=self.clips)
        return Featurizer(replace(self.spec, weights=weights), partial(runner_for, load=load))

    def _fit_once(self, spec: ExtractorSpec, train: Dialogues, dev: Dialogues, target: Path, where: str) -> None:
        seen: list[Any] = [
            [
                split.dialogues,
                {task.name: labels.tolist() for task, labels in zip(split.tasks, split.labels, strict=True)},
                {task.name: task.classes for task in split.tasks},
            ]
            for split in map(self._examples, (train, dev))
        ]
        if not self.clips and self.texts.any_in_parts(self.texts.turns[row] for rows in train + dev for row in rows):
            seen.append("in parts")

        def key_of(identity: dict[str, Any]) -> list[Any]:
            """Without the pooling, which applies only after the fit."""
            settings = {key: value for key, value in identity["settings"].items() if key != "pooling"}
            return [identity | {"settings": settings}, seen]

        with ExitStack() as stack:
            entry = stack.enter_context(spec.cache_entry("fitted", key_of, exclusive=True))
            if not _is_finished(entry):
                say(f"{spec.label}: fitting on {where}.")
                started, frozen = time.monotonic(), stack.enter_context(frozen_states(self.spec))
                lost = self._unusable_rows(frozen, train + dev) if frozen else {}
                if not all(failure.lasting for failure in lost.values()):
                    entry = Path(stack.enter_context(TemporaryDirectory(dir=entry)))  # another run may read them all
                usable = ([[row for row in rows if row not in lost] for rows in split] for split in (train, dev))
                examples = [replace(self._examples(split), frozen=frozen) for split in usable]
                self._fit(examples, entry, target.name, started)
            remove(entry / "scratch")
            copy(entry / "weights", target)
            self.costs.append(upgrades.fit_cost(entry))

    def _fit(self, examples: list[Examples], entry: Path, name: str, started: float) -> None:
        from scmm.pipeline.training.curves import curves
        from scmm.pipeline.training.loop import Trainer

        kind: Any = self.spec.kind
        trainable = kind.trainable(self.spec.options, *examples, repeatable_device())
        seconds, trainer = time.monotonic() - started, Trainer(trainable)
        with curves(f"{self.spec.modality} {self.spec.name} {name}", entry.name) as draw:
            trainer.fit(entry / "scratch/checkpoint.safetensors", draw)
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

    def _unusable_rows(self, frozen: StateCache, dialogues: Dialogues) -> dict[int, Failure]:
        """Found by running the frozen layers over the clips."""
        if not self.clips:
            return {}
        numbers, modality = [row for dialogue in dialogues for row in dialogue], self.spec.modality
        frozen.fill_from_clips(
            keys := [self.inputs[row] for row in numbers], self.clips, lambda: LocalRunner(self.spec)
        )
        found = (one for key in keys for one in frozen.cache.read([key]))
        lost = {row: one for row, one in zip(numbers, found, strict=True) if isinstance(one, Failure)}
        rows = self.manifest.utterances
        self.check_unusable(
            [Problem(rows[n].id, modality, f"{rows[n].clips[modality].file}: {one.cause}") for n, one in lost.items()]
        )
        if lost:
            say(f"  It learns without {len(lost):,} of the {len(keys):,} clips, which are unusable.")
        return lost

    def _dialogues(self, fold: int, split: str) -> Dialogues:
        kept = ([row for row in dialogue if self.inputs[row]] for dialogue in self.manifest.dialogues(fold, split))
        if not (dialogues := list(filter(None, kept))):
            modality = self.spec.modality
            raise ScmmError(
                f"No utterance in the {split} split has {modality}, which this {modality} extractor learns from."
            )
        return dialogues

    def _examples(self, dialogues: Dialogues) -> Examples:
        rows, tasks = [row for dialogue in dialogues for row in dialogue], self.spec.options.tasks
        return Examples(
            dialogues=[[self.inputs[row] for row in dialogue] for dialogue in dialogues],
            tasks=[self.manifest.task(name) for name in tasks],
            labels=[self.manifest.labels(name)[rows] for name in tasks],
        )


def _is_finished(entry: Path) -> bool:
    weights, checksum = entry / "weights", entry / "checksum.txt"
    return checksum.exists() and weights.is_dir() and checksum.read_bytes() == path_digest(weights).encode()
