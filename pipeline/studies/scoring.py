"""Scores answers that are written down already: those of joined runs, and those of another system."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.config.schema import Config
from scmm.pipeline.evaluation.calibration import calibrations, write_calibration
from scmm.pipeline.evaluation.metrics import baseline_caveats, score_all
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.evaluation.results import write_metrics
from scmm.pipeline.evaluation.robustness import write_robustness
from scmm.pipeline.evaluation.slices import score_slices, write_slices

ANSWER_FILES = ("predictions.csv", "missing_predictions.csv")
_NAMES = ("id", "split", "task", "label", "prediction")


def score_written(
    results: Path, manifest: Manifest, config: Config, centre_by: str | None, caveats: Sequence[str]
) -> None:
    """From the folder's answer files to its files of scores."""
    predictions = read_predictions(results, manifest)
    scores = score_all(predictions, manifest, centre_by)
    write_metrics(results, scores, [], [*caveats, *baseline_caveats(scores, manifest, config.train.select_by)])
    write_calibration(results, calibrations(predictions, manifest), scores[0].marks)
    if config.evaluate.by:
        write_slices(results / "slices.csv", score_slices(predictions, manifest, config.evaluate.by, centre_by))
    if by_rate := read_missing_predictions(results, manifest):
        scored = {rate: score_all(own, manifest, centre_by) for rate, own in by_rate.items()}
        write_robustness(results / "robustness.csv", scored)


def read_predictions(results: Path, manifest: Manifest) -> list[Predictions]:
    return list(_predictions(_lines(results / "predictions.csv"), manifest))


def read_missing_predictions(results: Path, manifest: Manifest) -> dict[float, list[Predictions]]:
    """By missing rate. Empty without `evaluate.missing`."""
    if not (path := results / "missing_predictions.csv").exists():
        return {}
    return {float(rate): list(_predictions(lines, manifest)) for rate, lines in _lines(path).groupby("missing")}


def _lines(path: Path) -> pd.DataFrame:
    return read_result(path, _NAMES, lambda column: column not in ("dialogue", "speaker", "text"))


def _predictions(lines: pd.DataFrame, manifest: Manifest) -> Iterator[Predictions]:
    """Of the rows that have an answer."""
    numbers = {row.id: number for number, row in enumerate(manifest.utterances)}
    networks = lines[lines.prediction != ""].groupby(["fold", "seed", "split", "task"], sort=False)
    for (fold, seed, split, name), own in networks:
        task, rows = manifest.task(name), own.id.map(numbers).to_numpy()
        labels, predicted = task.encode(cell or None for cell in own.label), task.encode(own.prediction)
        shares = own.reindex(columns=[f"p.{one}" for one in task.classes]).to_numpy(float)
        probabilities = shares if shares.size and not np.isnan(shares).any() else None
        yield Predictions.decided(split, task, int(seed), int(fold), rows, labels, predicted, probabilities)
