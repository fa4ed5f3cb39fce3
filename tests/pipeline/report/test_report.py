import numpy as np
import pytest
from sklearn.metrics import f1_score

from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.evaluation.metrics import TaskScores, summary_lines
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.report.dialogues import sample_dialogues
from tests.pipeline.formats.samples import precomputed
from tests.workspace import read_csv, text_rows

HOSTILE = '<img src=x onerror="document.title=1"></script>{{ 7*7 }} 你好'


@pytest.mark.slow
def test_the_report_in_a_browser(workspace, open_page):
    rows = [row | {"emotion": "joy"} if number % 4 == 0 else row for number, row in enumerate(text_rows(24))]
    rows[12] |= {"text": HOSTILE, "speaker": "<b>关宏宇</b>"}
    rows[13] |= {"text": ""}
    workspace.table(rows).set({"train": {"tasks": ["emotion", "mood"], "seeds": [0, 1]}}).run()
    page = open_page(workspace.folders.results / "report.html")

    lines = [line for line in workspace.predictions if (line["split"], line["seed"]) == ("test", "0")]
    labels = [line["label"] for line in lines if line["task"] == "emotion"]
    shown = page.locator("#score-table tbody tr").first.inner_text()
    assert f"{100 * workspace.metrics['test']['emotion']['weighted_f1']:.1f} ±" in shown
    assert f"({100 * f1_score(labels, ['joy'] * len(labels), average='weighted'):.1f})" in shown
    assert page.locator(".confusion").count() == 2 and page.locator("polyline").count() == 6
    assert page.locator(".map").first.locator("circle").count() == 24
    assert "the text is empty" in page.locator("#problem-table").inner_text()
    assert all(word in page.inner_text("body") for word in ("biased", "learning_rate", "torch", "files.plugin"))

    turns, wrong = (
        page.locator(".dialogue tbody tr:visible"),
        [one for one in lines if one["label"] != one["prediction"]],
    )
    assert turns.count() == 24
    page.check("#errors")
    assert 0 < turns.count() == len({line["id"] for line in wrong}) < 24
    page.select_option("#task", label="in mood")
    assert turns.count() == sum(line["task"] == "mood" for line in wrong)
    page.uncheck("#errors")
    page.fill("#search", "你好")
    assert turns.locator("th, td").all_inner_texts()[:2] == ["<b>关宏宇</b>", HOSTILE]
    assert page.title() == "scmm on text" and page.locator("img").count() == 0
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
    assert accuracy["audio"] > 0.9 and "No audio" in (workspace.folders.results / "report.html").read_text()


@pytest.mark.slow
def test_a_large_corpus_is_sampled(workspace):
    rows = [row | {"split": "test", "text": '"' * 700} if n >= 40 else row for n, row in enumerate(text_rows(1_800))]
    workspace.table(rows).run()
    assert 5e6 < (workspace.folders.results / "report.html").stat().st_size < 8e6  # all of them would take 22 MB


def test_the_summary_keeps_a_task_that_looks_like_a_number():
    two_seeds = np.array([[[[600, 0], [0, 600]]], [[[300, 300], [300, 300]]]])
    header, row = summary_lines([TaskScores("test", "007", ("a", "b"), (0, 1), two_seeds, 1)])
    assert header.split() == ["weighted_f1", "macro_f1", "accuracy", "rows"]
    assert row.split() == ["test", "007", *["0.7500", "±", "0.3536"] * 3, "1,200"]
    assert len(list(summary_lines([]))) == 1


def test_a_dialogue_shows_its_own_predictions():
    rows = [Utterance(f"u{n}", "test", "ab"[n], 0, "", f"text {n}", labels={"t": "x"}) for n in range(2)]
    some = Predictions("test", "t", 0, 0, np.arange(2), np.zeros(2), np.array([[0.9, 0.1], [0.3, 0.7]]), None, {})
    shown = sample_dialogues([some], Manifest(rows, {"t": ("x", "y")}))["shown"]
    assert [one["turns"][0]["answers"] for one in shown] == [
        [{"prediction": "x", "share": 90, "label": "x", "verdict": "right"}],
        [{"prediction": "y", "share": 70, "label": "x", "verdict": "wrong"}],
    ]
