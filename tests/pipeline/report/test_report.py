from datetime import date

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import f1_score, mean_absolute_error, recall_score

from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.evaluation.metrics import TaskScores
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.evaluation.results import summary_lines
from scmm.pipeline.report.dialogues import sample_dialogues
from scmm.pipeline.report.network_charts import learning_curves
from scmm.pipeline.report.tables import problem_rows
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel
from tests.pipeline.formats.samples import precomputed
from tests.workspace import read_csv, text_rows

HOSTILE = '<img src=x onerror="document.title=1"></script>{{ 7*7 }} 你好'


@pytest.mark.slow
def test_the_report_in_a_browser(workspace, open_page):
    rows = [row | {"emotion": "joy"} if number % 4 == 0 else row for number, row in enumerate(text_rows(24))]
    rows[12] |= {"text": HOSTILE, "speaker": "<b>关宏宇</b>"}
    rows[13] |= {"text": ""}
    rows[14] |= {"text": "I don’t know"}
    workspace.table(rows).set({"train": {"tasks": ["emotion", "mood"], "seeds": [0, 1], "class_weighting": 0.5}})
    workspace.run(charts=True)
    page = open_page(workspace.folders.results / "report.html")

    lines = [line for line in workspace.predictions if (line["split"], line["seed"]) == ("test", "0")]
    labels = [line["label"] for line in lines if line["task"] == "emotion"]
    shown = page.locator("#score-table tbody tr").first.inner_text()
    assert f"{100 * workspace.metrics['test']['emotion']['weighted_f1']:.1f} ±" in shown
    assert f"({100 * f1_score(labels, ['joy'] * len(labels), average='weighted'):.1f})" in shown
    assert page.locator(".confusion").count() == 2 and page.locator("#curves svg").count() == 2
    assert page.locator("#embeddings svg").first.locator("[clip-path] use").count() == 24
    assert "Threshold" not in page.inner_text("body")  # which a weighted loss gives to single labels too
    assert page.inner_text("#unchecked") == "The inputs' contents were not checked."
    assert "the text is empty" in page.locator("#problem-table").inner_text()
    assert all(
        word in page.inner_text("body") for word in ("biased", "learning_rate", "torch", "files.plugin", "multitask")
    )
    listed = set(page.locator(".settings th").all_inner_texts())
    assert not listed & {"focal.gamma", "history", "relevance", "modality_dropout", "beta", "split.dev", "text_swap"}
    runs = read_model(workspace.folders.model).runs
    assert page.locator("#kept li").all_inner_texts() == [
        f"seed {run.seed}: kept epoch {run.best_epoch} of 2, for its dev score of {run.dev_score:.1%}. "
        "It ran to the limit, train.epochs."
        for run in runs
    ]

    turns, found = page.locator(".dialogue tbody tr"), page.locator(".dialogue .found")
    wrong = [one for one in lines if one["label"] != one["prediction"]]
    assert turns.count() == 24
    page.check("#errors")
    assert 0 < found.count() == len({line["id"] for line in wrong}) < turns.count()
    page.select_option("#task", label="in mood")
    page.uncheck("#context")
    assert turns.count() == sum(line["task"] == "mood" for line in wrong)
    page.goto((workspace.folders.results / "metrics.json").as_uri())
    page.go_back()
    assert page.is_checked("#errors") and turns.count() == sum(line["task"] == "mood" for line in wrong)
    page.uncheck("#errors")
    page.fill("#search", "你好")
    assert turns.locator("th, td").all_inner_texts()[:2] == ["<b>关宏宇</b>\nd3_0", HOSTILE]
    page.fill("#search", "DON'T")
    assert turns.locator("th small").all_inner_texts() == ["d3_2"]
    assert page.title() == f"scmm on corpus (text), {date.today()}" and page.locator("img").count() == 0
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.slow
def test_withholding_a_modality_costs_what_it_knew(workspace):
    rows = text_rows(24)
    workspace.table(rows).set({"model.name": "linear", "train": {"epochs": 30, "learning_rate": 0.05}}).run("prepare")
    np.savez("audio.npz", ids=list(workspace.rows), audio=np.ones((len(rows), 2)))  # the text alone has the label
    workspace.set(precomputed("audio", "audio.npz")).run()
    lines = [line for line in read_csv(workspace.folders.results / "withheld.csv") if line["split"] == "test"]
    accuracy = {line["withheld"]: float(line["accuracy"]) for line in lines}
    assert accuracy == pytest.approx({"text": 1 / 3, "audio": workspace.metrics["test"]["emotion"]["accuracy"]}, 1e-5)
    assert accuracy["audio"] > 0.9 and "scmm study ablation" in (
        report := (workspace.folders.results / "report.html").read_text()
    )
    assert "<b>Text helps.</b> Audio has no clear effect." in report


@pytest.mark.slow
def test_a_large_corpus_is_sampled(workspace):
    rows = [row | {"split": "test", "text": "<" * 700} if n >= 40 else row for n, row in enumerate(text_rows(1_800))]
    workspace.table(rows).run()
    assert 5e6 < (workspace.folders.results / "report.html").stat().st_size < 8e6  # all of them would take 26 MB


def test_the_summary_keeps_a_task_that_looks_like_a_number():
    task, labels = SingleLabel("007", ("a", "b")), np.repeat([0, 1], 600)
    two_seeds = np.array([[task.totals(labels, predicted)] for predicted in (labels, np.tile([0, 1], 600))])
    header, row = summary_lines([TaskScores("test", task, (0, 1), two_seeds, 1_200, 1)], [])
    assert header.split() == ["weighted_f1", "macro_f1", "accuracy", "rows"]
    assert row.split() == ["test", "007", *["0.7500", "±", "0.3536"] * 3, "1,200"]
    assert list(summary_lines([], [])) == []


@pytest.mark.parametrize(
    ("task", "cells", "outputs", "expected"),
    [
        (
            SingleLabel("t", ("x", "y")),
            ["x", "x", None],
            [[0.9, 0.1], [0.3, 0.7], [0.6, 0.4]],
            [("x 90%", "", "right"), ("y 70%", "x", "wrong"), ("x 60%", "", "unlabelled")],
        ),
        (
            Continuous("t"),  # the labels' standard deviation is 2
            ["0", "4", None],
            [[1.9], [1.9], [7]],
            [("1.9", "0", "right"), ("1.9", "4", "wrong"), ("7", "", "unlabelled")],
        ),
        (
            MultiLabel("t", ("x", "y")),  # the threshold is 0.25
            ["x; y", "none", None],
            [[0.9, 0.3], [0.1, 0.7], [0.2, 0.2]],
            [("x 90% + y 30%", "", "right"), ("y 70%", "none", "wrong"), ("none", "", "unlabelled")],
        ),
    ],
)
def test_a_dialogue_shows_its_own_answers(task, cells, outputs, expected):
    rows = [Utterance(f"u{n}", "test", "abc"[n], 0, "", f"text {n}") for n in range(3)]
    labels, outputs = task.encode(cells), np.array(outputs)
    folds = [
        Predictions("test", task, 0, fold, some, labels[some], outputs[some], np.array([0.25]), None, {})
        for fold, some in enumerate([np.array([2, 1]), np.array([0])])
    ]
    shown = sample_dialogues(folds, Manifest(rows, {"t": task.classes}), {})["shown"]
    assert [tuple(one["turns"][0][3]) for one in shown] == expected


OWN_LOSS = """
import scmm

class Hinge(scmm.Loss):
    class Options(scmm.Loss.Options):
        margin: float = 0.625
        notes: str = ""

    def forward(self, outputs, labels):
        return (self.options.margin - outputs.gather(1, labels[:, None])[:, 0]).relu()
"""


def mixed(workspace, **train):
    rows = [
        row | {"valence": "" if n == 13 else n % 7 - 2.5, "tags": ("_a; 好", "none", "$b$", "_a", "好")[n % 5]}
        for n, row in enumerate(text_rows(24))
    ]
    targets, tasks = {"valence": "continuous", "tags": "multilabel"}, ["emotion", "valence", "tags"]
    return workspace.table(rows).set({"corpus.targets": targets, "train": {"tasks": tasks, **train}})


@pytest.mark.slow
def test_all_kinds_in_one_report(workspace, open_page):
    (loss := workspace.root / "hinge.py").write_text(OWN_LOSS)
    own = {"file": str(loss), "options": {"notes": str(workspace.root / "notes.txt")}}
    mixed(workspace, loss="plugin", plugin=own, select_by="macro_f1").run(charts=True)
    page = open_page(report := workspace.folders.results / "report.html")
    lines = [line for line in workspace.predictions if line["split"] == "test" and line["label"]]
    pairs = {
        task: np.array([(line["label"], line["prediction"]) for line in lines if line["task"] == task]).T
        for task in ("valence", "tags")
    }

    labels, predicted = pairs["valence"].astype(float)
    mean = np.mean([float(row.labels["valence"]) for row in workspace.rows.values() if row.split == "train"])
    pearson, _, mae = page.locator(".scores tr", has_text="valence").first.locator(".number").all_inner_texts()[:3]
    ends = {
        line["measure"]: (float(line["low"]), float(line["high"]))
        for line in read_csv(workspace.folders.results / "intervals.csv")
        if (line["split"], line["task"]) == ("test", "valence")
    }
    (pearson, of_pearson), (mae, of_mae) = pearson.splitlines(), mae.splitlines()
    assert of_pearson == "{:.3f} to {:.3f}".format(*ends["pearson"])
    assert of_mae == "{:.2f} to {:.2f}".format(*ends["mae"])
    assert pearson == f"{np.corrcoef(labels, predicted)[0, 1]:.3f} (0.000)"
    assert mae == f"{mean_absolute_error(labels, predicted):.2f} ({abs(labels - mean).mean():.2f})"
    assert page.locator("[aria-label='Predictions against labels'] [clip-path] use").count() == 23
    page.check("#errors")
    page.select_option("#task", label="in valence")
    assert page.locator(".dialogue .found").count() == (abs(labels - predicted) > labels.std()).sum()
    assert f"a miss by more than {labels.std():.3g}" in page.inner_text("body")

    weights = load_file(workspace.folders.model / "weights/fold0-seed0.safetensors")
    (thresholds,) = (values for name, values in weights.items() if name.endswith("thresholds"))
    rows = [
        row.split("\t")
        for row in page.locator(".task").nth(2).locator("table").first.locator("tbody tr").all_inner_texts()
    ]
    for (name, _, _, recall, shown, _), threshold in zip(rows, thresholds, strict=True):
        has = [[name in cell.split("; ") for cell in cells] for cells in pairs["tags"]]
        assert (recall, shown) == (f"{100 * recall_score(*has):.1f}", f"{100 * threshold:.1f}")

    assert page.locator("#terms figcaption b").all_inner_texts() == [
        f"Train loss: the term {name}" for name in ("emotion", "valence", "tags")
    ]
    assert page.locator("#embeddings figcaption", has_text="A cross has no label").count() == 1  # of valence
    assert "seeds" not in page.locator(".task").first.inner_text()
    assert {"_a + 好", "$b$", "none"} < set(page.locator("#embeddings [aria-label$=tags] text").all_text_contents())
    ids = page.eval_on_selector_all("[id]", "all => all.map(one => one.id)")
    assert len(ids) == len(set(ids))
    text = page.locator("svg text").first
    assert text.evaluate("one => getComputedStyle(one).fill") == "rgb(29, 36, 48)"
    page.emulate_media(color_scheme="dark")
    assert text.evaluate("one => getComputedStyle(one).fill") == "rgb(228, 232, 238)"
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400

    first = report.read_text("utf-8")
    assert all(word in first for word in ("Hinge", "0.625", "notes.txt")) and str(workspace.root) not in first
    workspace.run("evaluate", charts=True)
    assert report.read_text("utf-8") == first


@pytest.mark.slow
def test_a_network_a_task_has_a_chart_for_each_measure(workspace):
    mixed(workspace, multitask="stl", select_by=["accuracy", "ccc"]).set({"model.name": "linear"}).run()
    curves, terms = learning_curves(model := read_model(workspace.folders.model))
    del curves[1]  # the loss
    assert [chart.title for chart in curves] == ["Dev Accuracy", "Dev CCC", "Dev Micro F1"] and terms == []
    for chart, run, scale in zip(curves, model.runs, (100, 1, 100), strict=True):
        assert [curve.values for curve in chart.curves] == [[scale * epoch["dev_score"] for epoch in run.history]]


def test_a_clip_that_is_missing_for_two_modalities_is_one_problem():
    problems = [Problem("b", "audio length", "long"), Problem("a", "audio", "gone"), Problem("a", "video", "gone")]
    assert problem_rows(problems) == [("a", "audio, video", "gone"), ("b", "audio length", "long")]
