"""One fold's features and labels, resident on the device but for steps and raw input, and their batches."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from scmm.errors import ScmmError
from scmm.extractors.trainable import label_tensor
from scmm.models.contract import Batch
from scmm.models.raw import RAW_FIELDS, blank
from scmm.models.steps import OnDemand
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import SPLITS, Manifest, Utterance
from scmm.pipeline.formats.values import is_blank, parse_number
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.training.centring import centred
from scmm.pipeline.training.steps import deviation_and_mean, padded_steps, steps_digest

# Dialogues are sorted by length within a bucket: little padding, yet batches that vary.
_BATCHES_PER_BUCKET = 32
# Attention and the contrastive loss grow with the square of a batch's turns, so long dialogues get smaller batches.
_TURN_BUDGET_PER_DIALOGUE = 128
_MIN_TURN_BUDGET = 2_048

Dialogues = list[list[int]]


class BatchRows(NamedTuple):
    """B × T: the manifest's row, or -1 for padding."""

    host: np.ndarray
    device: Tensor


class Dataset:
    def __init__(
        self,
        manifest: Manifest,
        features: dict[str, Features],
        tasks: Sequence[str],
        relevance_columns: Sequence[str],
        fold: int,
        device: str,
        centre_by: str | None = None,
        *,
        first_row: int = 0,
        may_join: bool = False,
    ) -> None:
        """`Batch.rows` count from `first_row`. `may_join`: the model may look up data of its own by them."""
        self.first_row, self.ids = first_row, [row.id for row in manifest.utterances] if may_join else []
        self.device, features = device, centred(features, manifest, fold) if centre_by else features
        self.dialogues = {split: manifest.dialogues(fold, split) for split in SPLITS}
        self.host_features = features
        self.tasks = {name: manifest.task(name) for name in tasks}
        self.host_labels = {task: manifest.labels(task) for task in tasks}
        self.speaker_names = np.array([row.speaker.casefold() for row in manifest.utterances], object)
        self.host_speakers = self._number_speakers()
        self.host_relevance = {
            column: np.array([_relevance(row, column) for row in manifest.utterances], np.float32)
            for column in relevance_columns
        }
        self.vectors = {name: self._resident(one.vectors) for name, one in features.items() if one.vectors.shape[1]}
        self.raw = {name: modality.raw for name, modality in features.items() if modality.raw}
        self.present = {name: self._resident(modality.present) for name, modality in features.items()}
        self.labels = {task: label_tensor(labels).to(device) for task, labels in self.host_labels.items()}
        self.relevance = {column: self._resident(values) for column, values in self.host_relevance.items()}
        self.speakers = self._resident(self.host_speakers)
        self.steps = {name: modality.steps for name, modality in features.items() if modality.steps}
        self.lengths = {name: self._resident(steps.lengths.astype(np.int64)) for name, steps in self.steps.items()}

    @cached_property
    def step_statistics(self) -> dict[str, tuple[Tensor, Tensor]]:
        return {name: deviation_and_mean(steps, self.rows("train")) for name, steps in self.steps.items()}

    @cached_property
    def _steps_digest(self) -> bytes:
        rows = np.concatenate([self.rows("train"), self.rows("dev")])
        return b"".join(steps_digest(steps, rows) for steps in self.steps.values())

    def rows(self, split: str) -> np.ndarray:
        return np.array([row for dialogue in self.dialogues[split] for row in dialogue], np.int64)

    def fit_standardisers(self, of_vectors: Any, of_steps: Any) -> None:
        """On train. Each maps modalities to their `Standardiser`."""
        rows = self.rows("train")
        for name, standardiser in of_vectors.items():
            features = self.host_features[name]
            if not features.present[rows].any():
                raise ScmmError(f"No train utterance has {name}. Set {name}.extractor to none.")
            standardiser.fit(torch.from_numpy(features.vectors[rows[features.present[rows]]]))
        for name, standardiser in of_steps.items():
            standardiser.set(*self.step_statistics[name])

    def train_labels(self, task: str) -> np.ndarray:
        """Of the labelled rows."""
        labels = self.host_labels[task][self.rows("train")]
        return labels[self.tasks[task].labelled(labels)]

    def groups(self, task: str) -> np.ndarray:
        return self.tasks[task].groups(self.host_labels[task], self.train_labels(task))

    def labelled(self, tasks: Sequence[str]) -> np.ndarray:
        """Whether each row has a label for any of them."""
        return np.any([self.tasks[task].labelled(self.host_labels[task]) for task in tasks], axis=0)

    def labelled_dialogues(self, split: str, tasks: Sequence[str]) -> Dialogues:
        labelled = self.labelled(tasks)
        return [dialogue for dialogue in self.dialogues[split] if labelled[dialogue].any()]

    def training_digest(self, tasks: Sequence[str]) -> str:
        """Covers all that training reads, which is nothing of the test split."""
        hasher = xxhash.xxh3_128(self._steps_digest)
        arrays = [array for modality in self.host_features.values() for array in (modality.vectors, modality.present)]
        arrays += [self.host_speakers, *self.host_relevance.values(), *(self.host_labels[task] for task in tasks)]
        hasher.update(np.unique(self.speaker_names[self.rows("train")], return_inverse=True)[1].tobytes())
        for split in ("train", "dev"):
            hasher.update(str([len(dialogue) for dialogue in self.dialogues[split]]).encode())
            rows = self.rows(split)
            for array in arrays:
                hasher.update(array[rows].tobytes())
            for name, raw in self.raw.items():
                hasher.update(raw.digest(rows[self.host_features[name].present[rows]].tolist()).encode())
            if self.ids:
                hasher.update(digest([(row, self.ids[row]) for row in rows.tolist()]).encode())
        return hasher.hexdigest()

    def batches(self, dialogues: Dialogues, size: int, random: np.random.Generator | None = None) -> list[BatchRows]:
        """Shuffled if `random` is given."""
        tables = [padded_rows(group) for group in _group(dialogues, size, random)]
        if not tables:
            return []
        # One copy to the device for the whole pass, so that no step waits for one.
        flat = self._resident(np.concatenate([table.ravel() for table in tables]))
        parts = flat.split([table.size for table in tables])
        return [BatchRows(table, part.view(table.shape)) for table, part in zip(tables, parts, strict=True)]

    def gather(self, where: BatchRows) -> tuple[Batch, dict[str, Tensor], dict[str, Tensor]]:
        """With labels by task, as `Batch.labels` has them, and B × T of relevance by column (NaN for none)."""
        valid, rows = where.device >= 0, where.device.clamp(min=0)
        batch = Batch(
            features={name: torch.embedding(vectors, rows) for name, vectors in self.vectors.items()},
            present={name: present[rows] & valid for name, present in self.present.items()},
            valid=valid,
            speakers=self.speakers[rows] * valid,
            speaker_count=int(self.host_speakers[where.host[where.host >= 0]].max()) + 1,
            steps=OnDemand(self.steps, lambda name: self.read_steps(name, where.host)),
            lengths={name: lengths[rows] * valid for name, lengths in self.lengths.items()},
            rows=where.device.add(valid, alpha=self.first_row),  # a copy, since a model may write to it
            **{RAW_FIELDS[name]: self._read_raw(name, where.host) for name in self.raw},
        )
        labels = {task: at_rows(values, where) for task, values in self.labels.items()}
        relevance = {name: at_rows(values, where) for name, values in self.relevance.items()}
        return batch, labels, relevance

    def read_steps(self, modality: str, rows: np.ndarray) -> Tensor:
        return padded_steps(self.steps[modality], rows).to(self.device, non_blocking=True)

    def _read_raw(self, modality: str, rows: np.ndarray) -> Any:
        present = (rows >= 0) & self.host_features[modality].present[rows]
        read = self.raw[modality].read(rows[present].tolist())
        values = iter(read) if modality == "text" else map(self._resident, read)
        return [[next(values) if is_present else blank(modality) for is_present in line] for line in present]

    def _resident(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _number_speakers(self) -> np.ndarray:
        speakers = np.zeros(len(self.speaker_names), np.int64)
        for dialogue in (dialogue for dialogues in self.dialogues.values() for dialogue in dialogues):
            numbers: dict[str, int] = {}
            for row in dialogue:
                speakers[row] = numbers.setdefault(self.speaker_names[row], len(numbers))
        return speakers


def at_rows(values: Tensor, where: BatchRows) -> Tensor:
    """From a value a row to B × T of them, with NaN or -1 for padding."""
    valid = (where.device >= 0).view(*where.device.shape, *[1] * (values.ndim - 1))
    return torch.where(valid, values[where.device.clamp(min=0)], torch.nan if values.is_floating_point() else -1)


def _relevance(row: Utterance, column: str) -> float:
    text = row.extra.get(column, "")
    if is_blank(text):
        return np.nan
    if (value := parse_number(text)) is None or abs(value) > 2:
        raise ScmmError(f'{row.id}: {column} is "{text}". Relevance is a number from -2 to 2.')
    return value


def _group(dialogues: Dialogues, size: int, random: np.random.Generator | None) -> list[Dialogues]:
    bucket = size * _BATCHES_PER_BUCKET if random else len(dialogues) + 1
    if random:
        dialogues = [dialogues[number] for number in random.permutation(len(dialogues))]
    turn_budget = max(_MIN_TURN_BUDGET, size * _TURN_BUDGET_PER_DIALOGUE)
    groups = []
    for first in range(0, len(dialogues), bucket):
        waiting, taken = sorted(dialogues[first : first + bucket], key=len, reverse=True), 0
        while taken < len(waiting):
            count = max(1, min(size, turn_budget // len(waiting[taken])))
            groups.append(waiting[taken : taken + count])
            taken += count
    return [groups[number] for number in random.permutation(len(groups))] if random else groups


def padded_rows(dialogues: Dialogues) -> np.ndarray:
    table = np.full((len(dialogues), max(map(len, dialogues))), -1)
    for line, dialogue in zip(table, dialogues, strict=True):
        line[: len(dialogue)] = dialogue
    return table
