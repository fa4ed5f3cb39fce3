"""Variants that are another system's answers."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import scmm
from scmm import ScmmError
from tests.pipeline.studies.studying import (
    KINDS,
    LINEAR,
    answers,
    outside_study,
    rows_of_every_kind,
    run_in_process,
    write_study,
)
from tests.workspace import read_csv, write_table

ROWS = [row | {"id": f"u{number}"} for number, row in enumerate(rows_of_every_kind(32))]
TEST = [row for row in ROWS if row["split"] == "test"]
EXACT = {"abs": 1e-9, "rel": 0}


@pytest.fixture
def corpus(workspace):
    return workspace.table(ROWS).set(KINDS)


def table_of(folder):
    return scmm.load(folder).table.set_index("variant")


@pytest.mark.slow
def test_classes_get_scikit_learns_scores_over_seeds_in_any_order(corpus):
    rows = [row | {"emotion": "joy"} if row in TEST and row["emotion"] == "fear" else row for row in ROWS]
    tested = [row for row in rows if row["split"] == "test"]
    by_seed = {seed: answers(tested, seed=seed) for seed in (7, 42)}
    lines = [line | {"seed": seed} for seed, own in by_seed.items() for line in own]
    random.Random(0).shuffle(lines)
    folder = outside_study(corpus.table(rows), {"theirs": lines})
    row, labels = table_of(folder).loc["theirs"], [row["emotion"] for row in tested]
    said = [[line["prediction"] for line in own] for own in by_seed.values()]
    assert "fear" in said[0]  # which no scored row has
    for measure, score, average in [
        ("weighted_f1", metrics.f1_score, "weighted"),
        ("macro_f1", metrics.f1_score, "macro"),
        ("macro_precision", metrics.precision_score, "macro"),
        ("macro_recall", metrics.recall_score, "macro"),
    ]:
        expected = [score(labels, own, labels=["anger", "joy"], average=average) for own in said]
        assert row[f"test.emotion.{measure}"] == pytest.approx(np.mean(expected), **EXACT)
    assert row.outside and row.seeds == 2 and np.isnan(row.dev) and row.ci_low < row.test < row.ci_high
    assert "| theirs (outside) |" in (markdown := (folder / "table.md").read_text()) and "none is ranked" in markdown


def test_ratings_and_sets_get_scipys_and_scikit_learns_scores(corpus):
    tasks = {task: answers(TEST, task) for task in ("valence", "feelings")}
    lines = [line | {"task": task.title()} for task, own in tasks.items() for line in own]
    row = table_of(outside_study(corpus.set({"train.tasks": list(tasks)}), {"a": lines[::-1]})).loc["a"]
    ratings = [row["valence"] for row in TEST], [line["prediction"] for line in tasks["valence"]]
    binarizer = MultiLabelBinarizer(classes=["anger", "calm", "fear", "joy"])
    sets = [
        binarizer.fit_transform(set(cell.split(";")) - {"none"} for cell in cells)
        for cells in ([row["feelings"] for row in TEST], [line["prediction"] for line in tasks["feelings"]])
    ]
    expected = {
        "valence.mae": metrics.mean_absolute_error(*ratings),
        "valence.pearson": pearsonr(*ratings).statistic,
        "feelings.accuracy": metrics.accuracy_score(*sets),
        **{f"feelings.{mean}_f1": metrics.f1_score(*sets, average=mean) for mean in ("micro", "macro", "weighted")},
    }
    assert {name: row[f"test.{name}"] for name in expected} == pytest.approx(expected, **EXACT)
    assert row.test == pytest.approx((expected["valence.pearson"] + expected["feelings.micro_f1"]) / 2, **EXACT)


@pytest.mark.slow
def test_under_cross_validation_the_score_is_the_mean_over_folds_however_they_are_numbered(corpus):
    rows = [row | {"part": int(row["dialogue"][1:]) % 3} for row in ROWS]
    corpus.table(rows).set({"corpus.split": {"column": "part", "dev": 0.4}, "train.select_by": "accuracy"})
    lines, parts = answers(rows), np.array([row["part"] for row in rows])
    files = {f"from {n}": [one | {"fold": part + n} for one, part in zip(lines, parts, strict=True)] for n in (0, 1)}
    table = table_of(outside_study(corpus, {"unnumbered": lines, **files}))
    right = pd.Series([row["emotion"] == line["prediction"] for row, line in zip(rows, lines, strict=True)])
    assert table.test.tolist() == pytest.approx([right.groupby(parts).mean().mean()] * 3, **EXACT)
    with pytest.raises(ScmmError, match="by the corpus's own folds"):
        outside_study(corpus, {"a": [line | {"fold": (line["fold"] + 1) % 3} for line in files["from 0"]]})


def test_dev_ranks_and_a_file_without_it_comes_last(corpus):
    scored = [row for row in ROWS if row["split"] != "train"]
    files = {"test alone": answers(TEST, right=1), "poor": answers(scored, right=0), "good": answers(ROWS, right=0.9)}
    folder = outside_study(corpus, files, reference="poor")
    table = table_of(folder)
    assert table.index.tolist() == ["good", "poor", "test alone"] and table.p_holm["good"] < 0.05
    assert 0 < table.difference_low["good"] < table.difference["good"] < table.difference_high["good"]
    assert len({line.count("|") for line in (folder / "table.md").read_text().splitlines()[:5]}) == 1
    assert scmm.load(folder).variants["test alone"].metrics["test"]["emotion"]["accuracy"] == 1


def changed(number, **cells):
    return lambda lines: [line | cells if place == number else line for place, line in enumerate(lines)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[1:], r"0.csv is missing 1 of the ids in test \(emotion\): u12\."),
        (lambda lines: [*lines, lines[1]], '0.csv, row 34: the id "u13" is already in 0.csv, row 3'),
        (changed(2, id="u999"), 'row 4: id is "u999". The corpus has no such utterance'),
        (changed(3, prediction="joyful"), 'row 5: emotion is "joyful", which is not a class'),
        (changed(3, prediction=""), "row 5: prediction is empty. That row has a label"),
        (changed(3, prediction="2"), 'row 5: prediction is "2". .* write the name'),
        (changed(0, task="emotoin"), 'row 2: task is "emotoin"'),
        (changed(0, seed="best"), 'row 2: seed is "best"'),
        (changed(0, split="train"), "row 2: .* The corpus has that row in test"),
        (changed(0, **{"p.happy": 0.2}), "row 2: p.happy is for no class"),
        (lambda lines: [*lines, {"id": "u8", "prediction": "joy"}], "missing 31 of the ids in dev.* leave out all of"),
        (lambda lines: [*(one | {"seed": 1} for one in lines), lines[0] | {"seed": 2}], r"31 .*\(emotion, seed 2\)"),
        (lambda lines: [{"id": one["id"], "answer": "joy"} for one in lines], "there is no column prediction"),
    ],
)
def test_a_file_that_would_score_other_rows_or_classes_is_refused_with_its_row(corpus, spoil, message):
    with pytest.raises(ScmmError, match=f'In the variant "a": .*{message}'):
        outside_study(corpus, {"a": spoil(answers(TEST))})
    assert not (corpus.root / "studies/mine/table.csv").exists()


@pytest.mark.parametrize(
    ("variant", "message"),
    [({"predictions": "absent.csv"}, "there is no file"), ({"predictions": "a.csv", "train.epochs": 1}, "no more")],
)
def test_a_mistake_in_the_variant_is_named(corpus, variant, message):
    with pytest.raises(ScmmError, match=message):
        run_in_process(corpus, variants={"a": variant})


def test_an_edited_file_is_scored_again_and_logits_are_no_probabilities(corpus):
    sure = [line | {"p.anger": 0, "p.fear": 0, "p.joy": 0, f"p.{line['prediction']}": 1} for line in answers(TEST)]
    results = outside_study(corpus, {"a": sure}) / "variants/a_outside/results"
    wrong = np.mean([row["emotion"] != line["prediction"] for row, line in zip(TEST, sure, strict=True)])
    assert float(read_csv(results / "calibration.csv")[0]["score"]) == pytest.approx(wrong)
    folder = outside_study(corpus, {"a": changed(5, **{"p.joy": -3.2})(sure)})
    assert read_csv(results / "calibration.csv") == [] and "row 7: p.joy is -3.2" in (folder / "table.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("split", [{}, {"corpus.split": {"column": "part", "dev": 0.4}}])
def test_one_of_our_own_runs_gives_its_own_row(corpus, split):
    rows = [row | {"part": int(row["dialogue"][1:]) % 2} for row in ROWS]
    rows[12] |= {"emotion": "", "valence": "", "feelings": ""}
    corpus.table(rows).set(LINEAR | split | {"train": {"tasks": ["emotion", "valence", "feelings"], "epochs": 1}})
    corpus.run()
    folder = run_in_process(corpus, variants={"ours": {}, "file": {"predictions": "results/predictions.csv"}})
    table = table_of(folder)
    same = ["dev", "dev_std", "test", "test_std", "ci_low", "ci_high", "seeds", *table.filter(like="test.")]
    assert table.loc["file", same].to_dict() == pytest.approx(table.loc["ours", same].to_dict(), abs=1e-8)
    assert table.p["file"] > 0.999 and table.outside.to_dict() == {"ours": False, "file": True}


@pytest.mark.slow
def test_such_a_study_needs_no_media_no_extractor_and_no_pytorch(workspace):
    write_table(workspace.root / "corpus/utterances.csv", [row | {"media": f"{row['id']}.mp4"} for row in ROWS])
    (workspace.root / "params.yaml").write_text("corpus: {format: table, root: corpus}\nevaluate: {by: shift}\n")
    write_table(workspace.root / "a.csv", answers(TEST))
    file = write_study(workspace, variants={"a": {"predictions": "a.csv"}})
    script = f"import sys, scmm.pipeline.cli as c; assert not c.main(['study', '{file}']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "pandas" in modules and not {"torch", "transformers", "dvc"} & set(modules)
    assert (workspace.root / "studies/mine/table.tex").exists()
