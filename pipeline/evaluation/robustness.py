"""`evaluate.missing`: scores with a share of the modalities withheld at random, as for GCNet (Lian et al. 2023)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.evaluation.metrics import TaskScores, score_all, write_intervals
from scmm.pipeline.evaluation.predictions import FeaturesOf, Predictions
from scmm.pipeline.runtime.console import progress
from scmm.pipeline.storage.files import write_csv

if TYPE_CHECKING:
    from scmm.pipeline.artifacts.model_folder import SavedModel

Inputs = Mapping[str, np.ndarray]  # by modality, a yes or no for each row of the manifest

_KEEPING_SEED, _WITHHOLDING_SEED = 0, 1


@dataclass(frozen=True)
class Robustness:
    missing: float  # the rate that was asked for
    withheld: dict[str, float]  # by split: the share that was, as the mean over folds
    is_out_of_reach: bool  # in some split, whose rows then have one modality each
    scores: list[TaskScores]
    predictions: list[Predictions]


def withheld_inputs(ids: Sequence[str], splits: Sequence[str], present: Inputs, rate: float) -> Inputs:
    """Each row keeps one of its modalities. Of the others, each split loses `rate` of all that it has, or all of them.

    The draws depend on a row's id and a modality's name alone, so every model gets the same, in any order of rows.
    What one rate withholds, a higher one does too.
    """
    has = np.column_stack(list(present.values()))
    kept = np.where(has, _draws(ids, list(present), _KEEPING_SEED), -1).argmax(1)
    spare = has & (np.arange(len(present)) != kept[:, None])
    draws, withheld = _draws(ids, list(present), _WITHHOLDING_SEED), np.zeros_like(has)
    for split in set(splits):
        in_split = (np.array(splits) == split)[:, None]
        places = np.flatnonzero(spare & in_split)
        withheld.flat[places[draws.flat[places].argsort()[: round(rate * (has & in_split).sum())]]] = True
    return dict(zip(present, withheld.T, strict=True))


def _draws(ids: Sequence[str], modalities: Sequence[str], seed: int) -> np.ndarray:
    """Rows × modalities, from 0 to 1."""
    keys = (f"{modality} {name}".encode() for name in ids for modality in modalities)
    return np.array([xxhash.xxh3_64_intdigest(key, seed) / 2**64 for key in keys]).reshape(len(ids), -1)


def without(features_of: FeaturesOf, by_fold: Sequence[Inputs]) -> FeaturesOf:
    """The features less these inputs. One set of them serves every fold."""

    def masked(fold: int) -> dict[str, Features]:
        withheld = by_fold[fold % len(by_fold)]
        return {name: replace(one, present=one.present & ~withheld[name]) for name, one in features_of(fold).items()}

    return masked


def score_missing(
    predict: Callable[[FeaturesOf], list[Predictions]],
    features_of: FeaturesOf,
    manifest: Manifest,
    rates: Sequence[float],
    centre_by: str | None,
) -> list[Robustness]:
    if not rates:
        return []
    ids, folds = [row.id for row in manifest.utterances], [manifest.splits(one) for one in range(manifest.fold_count)]
    present, found = {name: one.present for name, one in features_of(0).items()}, []
    with progress("missing modalities", len(set(rates)), "rate") as bar:
        for rate in sorted(set(rates)):
            by_fold = [withheld_inputs(ids, splits, present, rate) for splits in folds]
            predictions, is_out_of_reach = predict(without(features_of, by_fold)), False
            shares: dict[str, list[float]] = {}
            for some in predictions:
                lost, had = _count(by_fold[some.fold % len(folds)], some.rows), _count(present, some.rows)
                shares.setdefault(some.split, []).append(lost / max(1, had))
                is_out_of_reach |= lost < round(rate * had)
            withheld = {split: float(np.mean(own)) for split, own in shares.items()}
            scores = score_all(predictions, manifest, centre_by)
            found.append(Robustness(rate, withheld, is_out_of_reach, scores, predictions))
            bar.update()
    return found


def _count(inputs: Inputs, rows: np.ndarray) -> int:
    return sum(int(one[rows].sum()) for one in inputs.values())


def missing_caveats(found: Sequence[Robustness], model: "SavedModel") -> Iterator[str]:
    if not found:
        return
    if len(modalities := model.blueprint.modalities) == 1:
        yield f"evaluate.missing withholds nothing: the model has only {modalities[0]}, which each utterance keeps."
        return
    if beyond := [one for one in found if one.is_out_of_reach]:
        rates = " or ".join(f"{one.missing:g}" for one in beyond)
        shares = " and ".join(f"{share:.1%} on {split}" for split, share in beyond[-1].withheld.items())
        yield f"evaluate.missing cannot reach {rates}, since each utterance keeps a modality. It withholds {shares}."
    if "text" in modalities and _reads_other_turns(model.extractor("text")):
        yield "evaluate.missing withholds a turn's text vector, but its neighbours' vectors have read that text."
    for name in dict.fromkeys(name for run in model.runs for name in run.left_out):
        yield f"Under evaluate.missing, an utterance may keep only {name}, which a network does not read."


def _reads_other_turns(record: dict[str, Any]) -> bool:
    members = [record] if isinstance(names := record["extractor"], str) else [record[name] for name in names]
    return any(one["extractor"] == "llm" or one.get("options", {}).get("context", "none") != "none" for one in members)


def write_robustness(path: Path, by_rate: Mapping[float, Sequence[TaskScores]]) -> None:
    write_intervals(path, ("missing",), [((rate,), one) for rate, scores in by_rate.items() for one in scores])


def write_missing_predictions(path: Path, found: Sequence[Robustness], manifest: Manifest) -> None:
    def lines(rate: float, some: Predictions) -> Iterator[list[object]]:
        for number, predicted in zip(some.rows, some.predicted, strict=True):
            row, task = manifest.utterances[number], some.task
            where = [rate, row.id, row.dialogue, some.split, task.name, some.seed, some.fold]
            yield [*where, row.labels.get(task.name, ""), task.text(predicted)]

    header = ("missing", "id", "dialogue", "split", "task", "seed", "fold", "label", "prediction")
    write_csv(path, header, (line for one in found for some in one.predictions for line in lines(one.missing, some)))
