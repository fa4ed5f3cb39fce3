"""Fits an extractor on each fold's train split, before the featurizer reads with it as with any other."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from scmm.errors import ScmmError
from scmm.extractors.finetuning.tuned import TunedOptions
from scmm.extractors.fitted import Examples, Turn
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.extraction.cluster import runner_for
from scmm.pipeline.extraction.featurizer import Featurizer, Root, Source
from scmm.pipeline.extraction.gpus import on_every_device
from scmm.pipeline.extraction.inputs import Clips, Texts
from scmm.pipeline.extraction.runners import LocalRunner
from scmm.pipeline.extraction.saving import weights_folder
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.storage.cache import Failure
from scmm.pipeline.storage.entries import entry_folder, use_entry
from scmm.pipeline.storage.files import copy, remove, replacing, write_json, write_text
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.training.cluster import open_workers
from scmm.pipeline.training.frozen_states import FromFrozenStates, StateCache, frozen_states
from scmm.pipeline.training.inner_folds import Dialogues, HeldOut, deal


@dataclass(frozen=True)
class Fit:
    """One encoder. To call it, in any process or on any machine, puts it in the cache."""

    spec: ExtractorSpec
    key: str
    examples: tuple[Examples, Examples] | None  # train and dev; None if it is in the cache
    where: str
    name: str  # of its folder
    seconds: float = 0  # that its frozen layers took
    is_lasting: bool = True  # and not for this run alone, since it lacks clips that another run may read

    def __call__(self) -> None:
        with self.entry() as entry:
            if not _is_finished(entry):
                say(f"{self.spec.label}: fitting on {self.where}.")
                with frozen_states(self.spec) as frozen:
                    self._fit([replace(split, frozen=frozen) for split in self.examples or ()], entry)
            remove(entry / "scratch")

    def entry(self) -> AbstractContextManager[Path]:
        return use_entry("fitted", self.key, self.spec.label, exclusive=True)

    def _fit(self, examples: list[Examples], entry: Path) -> None:
        from scmm.pipeline.training.curves import curves
        from scmm.pipeline.training.loop import Trainer

        kind: Any = self.spec.kind
        started = time.monotonic()
        trainable = kind.trainable(self.spec.options, *examples, repeatable_device())
        seconds, trainer = self.seconds + time.monotonic() - started, Trainer(trainable)
        with curves(f"{self.spec.modality} {self.spec.name} {self.name}", self.key) as draw:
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
        self.inputs: list[Any]  # each row's turn or its clip's key, or None
        self.clips = None if self.spec.modality == "text" else Clips(self.spec.modality, manifest, root)

    def fit_all(self, folder: Path, scratch: Path) -> list[Source]:
        """A source of features for each fold. Their weights and cost go in `folder`, and inner folds' in `scratch`."""
        with ExitStack() as stack:
            folds = [self._plan(fold, stack) for fold in range(self.manifest.fold_count)]
            with open_workers(__name__) as workers:
                list(workers.run([fit for fits in folds for fit, _ in fits if fit.examples], shared=False))
            sources, costs = list[Source](), []
            for fold, ((whole, _), *inner) in enumerate(folds):
                own = [_collect(whole, target := weights_folder(folder, fold))]
                own += (_collect(fit, scratch / fit.name) for fit, _ in inner)
                held_out = [(self._featurizer(fit, scratch / fit.name), rows) for fit, rows in inner]
                first, seconds = self._featurizer(whole, target), [cost["seconds"] for cost in own]
                sources.append(HeldOut(first, held_out) if held_out else first)
                costs.append(own[0] | {"seconds": None if None in seconds else round(sum(seconds), 2)})
        write_json(folder / "fits.json", costs)
        return sources

    def missing(self, stack: ExitStack) -> list[Fit]:
        """Those that `fit_all` would find in the cache, had they been called. `stack` keeps what they read."""
        fits = (fit for fold in range(self.manifest.fold_count) for fit, _ in self._plan(fold, stack))
        return [fit for fit in fits if fit.examples and fit.is_lasting]

    def _plan(self, fold: int, stack: ExitStack) -> list[tuple[Fit, set[int]]]:
        """The fold's own encoder, and then each inner fold's with the rows that it never sees."""
        self._begin(fold)
        spec, where, name = self.spec, f"the train split of fold {fold}", weights_folder(Path(), fold).name
        train, dev = (self._dialogues(fold, split) for split in ("train", "dev"))
        if not (isinstance(spec.options, TunedOptions) and spec.options.gives_logits):
            return [(self._fit_of(spec, train, dev, where, name, stack), set())]
        count, key = spec.options.inner_folds, f"{spec.modality}.{spec.name}.inner_folds"
        dealt = deal(self.manifest.utterances, train, dev, count, key) if count else []
        plain = replace(spec, options=spec.options.model_copy(update={"inner_folds": 0, "answers": False}))
        whole = self._fit_of(plain, train, dev, where, name, stack)  # it learns the same
        if not whole.examples and not upgrades.has_heads(entry_folder("fitted", whole.key) / "weights"):
            whole = self._fit_of(spec, train, dev, where, name, stack)
        fits = [(whole, set[int]())]
        for number, held in enumerate(dealt, 1):
            rest = sorted(dialogue for others in dealt if others is not held for dialogue in others)
            without = f"{where}, without inner fold {number} of {count}"
            fit = self._fit_of(plain, rest, dev, without, f"fold{fold}.{number}", stack)
            fits.append((fit, {row for dialogue in held for row in dialogue}))
        return fits

    def _begin(self, fold: int) -> None:
        self.spec = self.by_fold[fold % len(self.by_fold)]
        if self.clips:
            self.inputs = self.clips.keys[0]
            return
        self.texts = Texts(self.spec, self.manifest)
        turns = zip(self.manifest.utterances, self.texts.turns, strict=True)
        self.inputs = [Turn(row.speaker, turn.text) if row.text else None for row, turn in turns]

    def _featurizer(self, fit: Fit, weights: Path) -> Featurizer:
        """Of a sound encoder only the top layers are left to run, which one GPU does."""
        load = partial(FromFrozenStates, clips=self.clips)
        runner_of = partial(runner_for if self.clips else on_every_device, load=load)
        return Featurizer(replace(fit.spec, weights=weights), runner_of)

    def _fit_of(
        self, keyed: ExtractorSpec, train: Dialogues, dev: Dialogues, where: str, name: str, stack: ExitStack
    ) -> Fit:
        """It runs the frozen layers over any clips, if the cache lacks the fit."""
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

        with keyed.cache_entry("fitted", key_of) as entry:
            fit = Fit(self.spec, entry.name, None, where, name)
            if _is_finished(entry):
                return fit
        started, frozen = time.monotonic(), stack.enter_context(frozen_states(self.spec))
        lost = self._unusable_rows(frozen, train + dev) if frozen else {}
        if not all(failure.lasting for failure in lost.values()):
            fit = replace(fit, key=f"{fit.key}-{uuid4().hex}", is_lasting=False)
            stack.callback(remove, entry_folder("fitted", fit.key))
        train, dev = ([[row for row in rows if row not in lost] for rows in split] for split in (train, dev))
        return replace(fit, examples=(self._examples(train), self._examples(dev)), seconds=time.monotonic() - started)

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


def _collect(fit: Fit, target: Path) -> dict[str, Any]:
    """Copies its weights, and gives its cost."""
    with fit.entry() as entry:
        if not _is_finished(entry):
            raise ScmmError(f"A fit of {fit.spec.label} was removed from the cache before it was read. Run it again.")
        copy(entry / "weights", target)
        return upgrades.fit_cost(entry)


def _is_finished(entry: Path) -> bool:
    weights, checksum = entry / "weights", entry / "checksum.txt"
    return checksum.exists() and weights.is_dir() and checksum.read_bytes() == path_digest(weights).encode()
