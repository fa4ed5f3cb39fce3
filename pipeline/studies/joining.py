"""Writes one folder of results from the lines of several runs, as if one run had given them all."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from scmm.pipeline.artifacts.manifest import Manifest, read_manifest, write_manifest
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.evaluation.metrics import baseline_caveat
from scmm.pipeline.storage.files import copy, remove, replacing, write_text
from scmm.pipeline.studies.outcomes import Outcome, Part
from scmm.pipeline.studies.ranges import at_point
from scmm.pipeline.studies.scoring import ANSWER_FILES, score_written


def join_results(outcome: Outcome) -> None:
    folders, first = outcome.folders, outcome.parts[0]
    manifest = _manifest(outcome)
    remove(folders.data.parent)  # a run may once have had this name, and its model must not pass for this one's
    write_manifest(folders.manifest, manifest)
    copy(first.folders.problems("corpus"), folders.problems("corpus"))
    write_text(folders.data.parent / "params.yaml", _params(outcome))
    with replacing(folders.results) as results:
        results.mkdir()
        for file in ANSWER_FILES:
            if all((part.folders.results / file).exists() for part in outcome.parts):
                _lines(outcome, file).to_csv(results / file, index=False, lineterminator="\r\n")
        score_written(results, manifest, first.run.config, outcome.centre_by, list(_caveats(outcome)))


def _manifest(outcome: Outcome) -> Manifest:
    """With each fold's splits, though a run may hold one fold alone."""
    manifest = read_manifest(outcome.parts[0].folders.manifest)
    if manifest.fold_count < len(outcome.folds):
        splits = [read_manifest(outcome.in_fold(fold)[0].folders.manifest).splits(0) for fold in outcome.folds]
        for row, own in zip(manifest.utterances, zip(*splits, strict=True), strict=True):
            row.folds = own
    return manifest


def _params(outcome: Outcome) -> str:
    """With them, the stages can get the first run's features back."""
    runs = dict.fromkeys(part.run.folder_name for part in outcome.parts)
    preface = "The results here join these runs, which have the models and reports. The settings are the first's."
    seeds = [seed for part in outcome.in_fold(outcome.folds[0]) for seed in part.seeds]
    config = at_point(outcome.parts[0].run.config, {"train.seeds": seeds}, outcome.variant)
    return render_params(config, "\n".join([preface, *(f"  ../{name}" for name in runs)]))


def _lines(outcome: Outcome, file: str) -> pd.DataFrame:
    """Every cell stays as it was written, but for the fold's number."""
    kept = []
    for folders in dict.fromkeys(part.folders for part in outcome.parts):
        lines = pd.read_csv(folders.results / file, dtype=str, keep_default_na=False)
        for part in (part for part in outcome.parts if part.folders == folders):
            number = outcome.folds.index(part.fold)
            kept.append(lines[lines.fold == str(part.own_fold)].assign(fold=number))
    return pd.concat(kept).sort_values("fold", kind="stable")


def _caveats(outcome: Outcome) -> Iterator[str]:
    runs = {part.folders: part for part in outcome.parts}.values()
    counts = Counter(caveat for run in runs for caveat in _lasting_caveats(run))
    return (f"In {count} of its {len(runs)} runs: " * (count < len(runs)) + caveat for caveat, count in counts.items())


def _lasting_caveats(part: Part) -> list[str]:
    """A run's, without those that quote its own scores."""
    run = Outcome(part.run.variant, part.run.point, part.folders, [part])
    quoting = {
        baseline_caveat(task, split, run.manifest, run.measures[task], scores["mean"])
        for split in run.metrics.keys() - {"caveats"}
        for task, scores in run.by_task(split).items()
    }
    return [caveat for caveat in run.metrics["caveats"] if caveat not in quoting]
