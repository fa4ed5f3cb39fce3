"""A workspace's files as tables and arrays, each with a row for every row of the manifest."""

import shlex
import sys
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmm.errors import ScmmError, list_choices
from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.features import Features, read_features, with_raw
from scmm.pipeline.artifacts.folders import WORKSPACE, settings_file
from scmm.pipeline.artifacts.manifest import SPLITS, Manifest, read_manifest
from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.config.schema import Config
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.targets.task import Task

if TYPE_CHECKING:
    from torch.utils.data import DataLoader


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __repr__(self) -> str:
        return f"<scmm workspace at {self.folder}>"

    @cached_property
    def table(self) -> pd.DataFrame:
        """The manifest. `label.TASK` is a category, a number, or a tuple of names."""
        manifest = self._manifest
        table = pd.read_parquet(self.folder / WORKSPACE.manifest)
        for name in manifest.classes:
            table[f"label.{name}"] = _column(manifest.task(name), manifest.labels(name))
        return table

    @property
    def settings(self) -> dict[str, Any]:
        """By section, those that were run: params.yaml's, with any that `scmm.run` laid over them."""
        return self._config.model_dump(mode="json")

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """By task, in the order of their numbers in `batch.labels`. A continuous task has none."""
        return dict(self._manifest.classes)

    @property
    def metrics(self) -> dict[str, dict[str, dict[str, float]]]:
        """By split, task and measure: the mean over seeds."""
        return read_json(self._file(WORKSPACE.results / "metrics.json"))

    @property
    def intervals(self) -> pd.DataFrame:
        """Each split's, task's and measure's score, with its 95% interval."""
        return self._result("intervals", "measure")

    @property
    def slices(self) -> pd.DataFrame:
        """The same for each slice of `evaluate.by`."""
        return self._result("slices", "by", "value", "measure", key="evaluate.by")

    @property
    def robustness(self) -> pd.DataFrame:
        """The same for each rate of `evaluate.missing`."""
        return self._result("robustness", "measure", key="evaluate.missing")

    @property
    def calibration(self) -> pd.DataFrame:
        """The same for the expected calibration error."""
        return self._result("calibration", "measure")

    @property
    def reliability(self) -> pd.DataFrame:
        """The bins of a reliability diagram."""
        return self._result("reliability")

    def features(self, modality: str, fold: int = 0) -> np.ndarray:
        """Rows × width, as extracted; zeros where the row lacks the modality."""
        return self._features(modality, fold).vectors

    def present(self, modality: str) -> np.ndarray:
        """Whether each row has the modality."""
        return self._features(modality, 0, may_be_raw=True).present

    def steps(self, modality: str, fold: int = 0) -> Sequence[np.ndarray]:
        """For each row, its steps × width. They are read when they are asked for."""
        if (steps := self._features(modality, fold).steps) is None:
            raise ScmmError(f"{self.folder} has no steps of {modality}. Set {modality}.steps, and run `dvc repro`.")
        return _StepsByRow(steps)

    def predictions(self, task: str | None = None, seed: int | None = None, fold: int | None = None) -> pd.DataFrame:
        """Of one task and one seed, by default the first. A row that was not scored has none.

        Under cross-validation and without `fold`, each row has those of the fold that tested it.
        """
        lines, manifest = self._prediction_lines, self._manifest
        lines = lines[lines.task == _chosen("task", task, lines.task.unique())]
        lines = lines[lines.seed == _chosen("seed", seed, lines.seed.unique())]
        if fold is not None:
            lines = lines[lines.fold == _chosen("fold", fold, range(manifest.fold_count))]
        elif manifest.fold_count > 1 and (lines := lines[lines.split == "test"]).empty:
            raise ScmmError("Test was not scored, and a row can be in dev in several folds. Choose one: fold=0, say.")
        lines, target = self._by_row(lines), manifest.task(lines.task.iloc[0])
        lines = lines.reindex(range(len(manifest.utterances)))
        return pd.DataFrame(
            {
                "id": [row.id for row in manifest.utterances],
                "split": lines.split,
                "fold": lines.fold.astype("Int64"),
                "label": _column(target, manifest.labels(target.name)),
                "prediction": _column(target, target.encode(cell or None for cell in lines.prediction.fillna(""))),
                **{f"p.{name}": lines[f"p.{name}"] for name in target.classes},
            }
        )

    def loader(
        self, split: str, fold: int = 0, *, batch_size: int = 16, steps: bool = True, **options: Any
    ) -> "DataLoader":
        """Batches of the split's dialogues, standardised on the fold's train. `options` go to PyTorch's DataLoader."""
        from scmm.pipeline.extraction.saving import raw_record
        from scmm.pipeline.extraction.stored import open_raw
        from scmm.pipeline.loading.batches import dialogue_loader

        split = _chosen("split", split, [name for name in SPLITS if name in self._manifest.splits(0)])
        config, extractors = self._config, self.folder / WORKSPACE.data / "extractors"
        features = {
            name: self._features(name, fold, may_be_raw=name not in config.modalities)
            for name in MODALITIES
            if name in config.modalities or raw_record(extractors / name)
        }
        if not features:
            self._features("text", fold)  # says what is missing
        root = self.folder.parents[3] if self._is_variant else self.folder
        corpus = config.corpus.model_copy(update={"root": root.absolute() / config.corpus.root.expanduser()})
        with redirect_stdout(sys.stderr), open_raw(corpus, self._manifest, extractors, features) as raw:
            features = with_raw(features, raw)
        return dialogue_loader(self._manifest, features, split, fold, steps, batch_size=batch_size, **options)

    @property
    def _config(self) -> Config:
        return load_config(settings_file(self.folder))

    @cached_property
    def _manifest(self) -> Manifest:
        return read_manifest(self._file(WORKSPACE.manifest))

    @cached_property
    def _prediction_lines(self) -> pd.DataFrame:
        names = ("id", "split", "task", "label", "prediction")
        path = self._file(WORKSPACE.results / "predictions.csv")
        return read_result(path, names, lambda column: column not in ("dialogue", "speaker", "text"))

    def _by_row(self, lines: pd.DataFrame) -> pd.DataFrame:
        """One task's lines, with the manifest's row numbers as their index."""
        manifest, task = self._manifest, lines.task.iloc[0]
        expected = {
            (row.id, fold, split, row.labels.get(task, "")): number
            for fold in range(manifest.fold_count)
            for number, (row, split) in enumerate(zip(manifest.utterances, manifest.splits(fold), strict=True))
        }
        rows = [expected.get(key) for key in zip(lines.id, lines.fold, lines.split, lines.label, strict=True)]
        scored = set(zip(lines.fold, lines.split, strict=True))
        if (
            None in rows
            or len(rows) != sum(key[1:3] in scored for key in expected)
            or task not in manifest.classes
            or any(f"p.{name}" not in lines for name in manifest.classes[task])
        ):
            raise ScmmError(f"The predictions in {self.folder} were made from another manifest. {self._advice}")
        return lines.set_axis(rows)

    def _features(self, modality: str, fold: int, may_be_raw: bool = False) -> Features:
        _chosen("modality", modality, MODALITIES), _chosen("fold", fold, range(self._manifest.fold_count))
        if self._is_variant and not (self.folder / WORKSPACE.features(modality)).exists():
            folder, root = shlex.quote(str(self.folder)), shlex.quote(str(self.folder.parents[3]))
            raise ScmmError(
                "A study does not keep its variants' features. Load the study's workspace, or get them back from "
                f"the cache: cd {folder} && DVC_ROOT={root} scmm stage extract_{modality}"
            )
        ids = [row.id for row in self._manifest.utterances]
        features = read_features(self._file(WORKSPACE.features(modality)), ids, fold)
        if not (features.vectors.shape[1] or (may_be_raw and features.present.any())):
            raise ScmmError(f"{self.folder} was run without {modality}. Set {modality}.extractor. {self._advice}")
        return features

    def _result(self, name: str, *texts: str, key: str | None = None) -> pd.DataFrame:
        """`key` is the setting that asks for the table."""
        file = WORKSPACE.results / f"{name}.csv"
        if key and not (self.folder / file).exists():
            raise ScmmError(f"{self.folder} has no {file}. Set {key}. {self._advice}")
        return read_result(self._file(file), ("split", "task", *texts))

    def _file(self, name: Path) -> Path:
        if not (self.folder / name).exists():
            raise ScmmError(f"{self.folder} has no {name} yet. {self._advice}")
        return self.folder / name

    @property
    def _is_variant(self) -> bool:
        return self.folder.parts[-4:-1:2] == ("studies", "variants")

    @property
    def _advice(self) -> str:
        return "Run `scmm study` again." if self._is_variant else "Run `dvc repro` there, or `dvc pull`."


class _StepsByRow(Sequence[np.ndarray]):
    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def __len__(self) -> int:
        return len(self._steps.lengths)

    def __getitem__(self, row: Any) -> Any:
        rows = range(len(self))[row]
        return [self[one] for one in rows] if isinstance(rows, range) else self._steps.read(np.array([rows]))


def _chosen(what: str, given: Any, choices: Collection[Any]) -> Any:
    """The first, if none is given."""
    if given is not None and given not in list(choices):
        raise ScmmError(f"There is no {what} {given!r} here. {list_choices(given, choices)}")
    return next(iter(choices)) if given is None else given


def _column(task: Task, labels: np.ndarray) -> Any:
    """From the arrays that a task has its labels in: class numbers, values, or a row of 0 and 1."""
    if labels.ndim > 1:
        known = task.labelled(labels)
        return pd.Series([task.value(row) if ok else None for row, ok in zip(labels, known, strict=True)], dtype=object)
    return pd.Categorical.from_codes(labels, task.classes) if task.classes else labels
