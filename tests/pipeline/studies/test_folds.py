"""Under cross-validation, each fold chooses its settings on its own dev."""

import random
import re

import numpy as np
import pandas as pd
import pytest

import scmm
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.evaluation.metrics import baseline_caveat
from scmm.pipeline.evaluation.resampling import paired_p_value, resample
from scmm.pipeline.storage.files import read_json, write_json
from scmm.pipeline.studies import running, search
from scmm.pipeline.studies.plan import plan_study
from scmm.pipeline.studies.runs import folders_of
from scmm.pipeline.targets.single_label import SingleLabel
from tests.pipeline.studies.studying import (
    KINDS,
    LINEAR,
    rows_of_every_kind,
    run_in_process,
    search_alone,
    write_study,
    write_tables,
)
from tests.workspace import read_csv, text_rows, write_table

pytestmark = pytest.mark.slow
FOLDS = {"corpus.split": {"column": "part", "dev": 0.4}}
RATE = {"train.learning_rate": {"float": [0.001, 0.3], "log": True}}


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setenv("SCMM_WORKERS", "1")


def in_folds(rows):
    return [row | {"part": int(row["dialogue"][1:]) % 3} for row in rows]


def noise(seed=0):
    """No setting is really better, so the folds choose different ones."""
    draw = random.Random(seed).choice
    return in_folds(row | {"emotion": draw(["joy", "anger"]), "mood": draw(["good", "bad"])} for row in text_rows(18))


def lines_of(run):
    return pd.read_csv(run / "results/predictions.csv")


def accuracy(lines, split):
    """By task, seed and fold."""
    lines = lines[lines.split == split]
    return (lines.label == lines.prediction).groupby([lines.task, lines.seed, lines.fold]).mean()


def test_the_choice_is_the_one_worked_out_by_hand(workspace):
    workspace.table([row | {"part": number // 16} for number, row in enumerate(text_rows(8))])
    workspace.set({"corpus.split": {"column": "part", "dev": 0.25}, "train.select_by": "accuracy"})
    study = {"settings": {"train.seeds": [0]}, "variants": {"a": {}}, "grid": {"train.epochs": [1, 2]}}
    plan, folder = plan_study(write_study(workspace, **study), workspace.config), workspace.root / "study"
    running.lay_out(plan, folder)
    # The share of right answers in folds 0 and 1. On all dev rows together a-1 would win, and score 0.625 on test.
    shares = {"a-1": {"dev": [1, 0.25], "test": [0.25, 1]}, "a-2": {"dev": [0.5, 0.5], "test": [0.75, 0.5]}}
    for name, by_split in shares.items():
        write_run(folders_of(folder, name), by_split)
    write_tables(plan, folder)
    (row,) = read_csv(folder / "table.csv")
    assert row["settings"] == "fold 0: train.epochs=1; fold 1: train.epochs=2"
    assert (float(row["dev"]), float(row["test"])) == ((1 + 0.5) / 2, (0.25 + 0.5) / 2)
    assert float(row["training_seconds"]) == 6 and row["parameters"] == "10"


def write_run(folders, shares, caveats=()):
    manifest, lines, metrics = read_manifest(folders.manifest), [], {"caveats": caveats}
    for split, by_fold in shares.items():
        mean = np.mean(by_fold)
        metrics[split] = {"emotion": {"accuracy": {"mean": mean, "seeds": {0: mean}, "folds": {0: by_fold}}}}
        for fold, share in enumerate(by_fold):
            rows = [row for row in manifest.utterances if row.folds[fold] == split]
            for number, row in enumerate(rows):
                label = row.labels["emotion"]
                answer = label if number < share * len(rows) else "fear" if label == "joy" else "joy"
                where = {"id": row.id, "dialogue": row.dialogue, "split": split, "seed": 0, "fold": fold}
                lines.append(where | {"task": "emotion", "label": label, "prediction": answer})
    write_table(folders.results / "predictions.csv", lines)
    write_json(folders.results / "metrics_by_seed.json", metrics)
    network = {"seed": 0, "parameters": 10, "device": "cpu", "history": [{"seconds": 3}]}
    write_json(folders.model / "runs.json", [network | {"fold": fold} for fold in (0, 1)])
    write_json(folders.model / "model.json", {"classes": manifest.classes})


def test_a_grid_gives_each_fold_the_point_that_is_best_on_its_own_dev(workspace):
    workspace.table(noise()).set(LINEAR | FOLDS | {"train": {"tasks": ["emotion", "mood"], "select_by": "accuracy"}})
    workspace.set({"evaluate.missing": [0.5]})
    rates, variants = [0.001, 0.3], {"a": {}, "b": {"train.input_dropout": 0.7}}
    folder = run_in_process(workspace, variants=variants, grid={"train.learning_rate": rates})
    study, resampled = scmm.load(folder), {}
    table = study.table.set_index("variant")
    for name in variants:
        lines = {rate: lines_of(folder / f"variants/{name}-{rate}") for rate in rates}
        dev = pd.DataFrame({rate: accuracy(own, "dev").groupby("fold").mean() for rate, own in lines.items()})
        best = dev.round(9).idxmax(axis=1)
        kept = pd.concat(lines[rate][lines[rate].fold == fold] for fold, rate in best.items())
        test, row = accuracy(kept, "test"), table.loc[name]
        assert [row.dev, row.test, row.test_std, row["test.mood.accuracy"]] == pytest.approx(
            [dev.max(axis=1).mean(), test.mean(), test.groupby("seed").mean().std(), test["mood"].mean()]
        )
        at_half = study.robustness.query("variant == @name and missing == 0.5")
        assert at_half.score.mean() == pytest.approx(row.test)  # with one modality, nothing is withheld
        write_table(workspace.root / "kept.csv", kept.to_dict("records"))
        tasks = (SingleLabel("emotion", ("anger", "joy")), SingleLabel("mood", ("bad", "good")))
        resampled[name] = resample(workspace.root / "kept.csv", "test", dict.fromkeys(tasks, "accuracy"))
        assert (row.ci_low, row.ci_high) == pytest.approx(resampled[name].interval)
        tested = kept.query("split == 'test' and task == 'mood' and seed == 1").set_index("id").prediction
        assert study.variants[name].predictions("mood", seed=1).set_index("id").prediction.to_dict() == tested.to_dict()
    assert table.settings.str.startswith("fold 0").any()
    assert table.p["b"] == pytest.approx(paired_p_value(resampled["b"], resampled["a"]))
    assert "Each fold chose by itself" in (folder / "table.md").read_text()


def test_a_joined_variant_is_held_against_the_baseline_by_its_own_scores_alone(workspace):
    workspace.table([row | {"part": number // 16} for number, row in enumerate(text_rows(8))])
    workspace.set({"corpus.split": {"column": "part", "dev": 0.25}, "train.select_by": "accuracy"})
    study = {"settings": {"train.seeds": [0]}, "variants": {"a": {}}, "grid": {"train.epochs": [1, 2]}}
    plan, folder = plan_study(write_study(workspace, **study), workspace.config), workspace.root / "study"
    running.lay_out(plan, folder)
    manifest = read_manifest(folders_of(folder, "a-1").manifest)
    of_a_run = baseline_caveat(manifest.task("emotion"), "test", manifest, "accuracy", 0.0625)
    lookalike = 'The class "x is no better than always answering y" is rare.'
    write_run(folders_of(folder, "a-1"), {"dev": [1, 0], "test": [0.125, 0]}, [of_a_run, lookalike])
    write_run(folders_of(folder, "a-2"), {"dev": [0, 1], "test": [1, 1]})
    write_tables(plan, folder)
    joined = read_json(folder / "variants/a/results/metrics_by_seed.json")
    assert "0.0625" in of_a_run and joined["caveats"] == [f"In 1 of its 2 runs: {lookalike}"]


def test_a_folds_test_labels_do_not_steer_its_search(workspace, monkeypatch):
    monkeypatch.setattr(search, "_RANDOM_TRIALS", 2)
    workspace.set(LINEAR | KINDS | FOLDS | {"train": {"tasks": ["valence"], "select_by": "mae", "epochs": 1}})
    file = write_study(workspace, variants={"a": {}}, search={"trials": 3, "ranges": RATE})

    def trials_of(rows):
        search_alone(workspace.table(rows), file, workspace.root / "trials.csv")
        trials = read_csv(workspace.root / "trials.csv")
        return [[one for one in trials if one["fold"] == fold] for fold in "012"]

    rows = in_folds(rows_of_every_kind(18))
    before = trials_of(rows)
    after = trials_of([row | {"valence": -row["valence"]} if row["part"] == 1 else row for row in rows])
    assert len(before[1]) == 3 and [one == other for one, other in zip(before, after, strict=True)] == [
        False,
        True,
        False,
    ]


def test_each_folds_winner_of_a_search_is_trained_and_scored_in_that_fold_alone(workspace, capsys):
    train = {"tasks": ["valence", "feelings"], "epochs": 1}
    rows = in_folds(rows_of_every_kind(18))
    rows[0] |= {"text": "=1+1", "valence": ""}
    workspace.table(rows).set(LINEAR | KINDS | FOLDS | {"train": train})
    folder = run_in_process(workspace, variants={"a": {}}, search={"trials": 2, "ranges": RATE})
    assert len(re.findall("seed 1.\n", capsys.readouterr().out)) == 3
    study = scmm.load(folder)
    winners = study.trials.loc[study.trials.groupby("fold").dev.idxmax()]
    for fold, rate in zip(winners.fold, winners["train.learning_rate"], strict=True):
        workspace.set({"train.learning_rate": rate})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("scmm.pipeline.stages.evaluate.write_report", lambda *_: None)
            workspace.run()
        joined = read_csv(folder / "variants/a/results/predictions.csv")
        plain = [line for line in workspace.predictions if line["fold"] == str(fold)]
        assert plain and [line for line in joined if line["fold"] == str(fold)] == plain
    assert study.variants["a"].table.equals(scmm.load(workspace.root).table)
    by_fold = [scmm.load(folder / f"variants/a_fold{fold}").metrics["test"] for fold in range(3)]
    scores = [[one["valence"]["pearson"], one["feelings"]["micro_f1"]] for one in by_fold]
    assert study.table.test[0] == pytest.approx(np.mean(scores))
    assert study.variants["a"].predictions("feelings", seed=1).fold.tolist() == [row["part"] for row in rows]


def test_a_grid_may_not_change_the_folds(workspace):
    workspace.table(noise()).set(LINEAR | FOLDS)
    with pytest.raises(scmm.ScmmError, match="the grid changes the folds"):
        run_in_process(workspace, variants={"a": {}}, grid={"corpus.split.seed": [0, 1]})
