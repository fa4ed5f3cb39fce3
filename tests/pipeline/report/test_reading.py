"""One report of two tasks, two modalities and two seeds, read for what it tells."""

import re
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import f1_score

from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.report.network_charts import learning_curves
from scmm.pipeline.stages import evaluate
from tests.pages import LOOKS, assert_readable_in_both_colours, is_in_view, tab_to
from tests.pipeline.formats.samples import precomputed
from tests.workspace import Workspace, read_csv, text_rows

pytestmark = pytest.mark.slow
ODD = "<img src=x>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The sound has the mood, and the text has the emotion, but on test that label is another."""
    workspace, rows, random = Workspace(tmp_path_factory.mktemp("read")), text_rows(48, 6), np.random.default_rng(0)
    for n, row in enumerate(rows):
        row |= {"id": f"u{n}", "mood": ("good", "bad", "bad")[random.integers(3)], "speaker": (ODD, "Ann")[n % 2]}
        if row["split"] == "test":
            row["emotion"] = {"joy": "anger", "anger": "fear", "fear": "joy"}[row["emotion"]]
    sound = np.array([[row["mood"] == "good"] for row in rows]) + random.normal(0, 0.3, (len(rows), 2))
    np.savez(workspace.root / "audio.npz", ids=[row["id"] for row in rows], audio=sound)
    train = {"tasks": ["emotion", "mood"], "seeds": [0, 1], "epochs": 12, "learning_rate": 0.05, "averaging": 0}
    train |= {"screen_modalities": False, "task_weights": {"mood": 2}}
    asked = {"by": ["shift", "speaker", "text"], "missing": [0.25, 0.9]}
    workspace.table(rows).set(precomputed("audio", str(workspace.root / "audio.npz")))
    return workspace.set({"model.name": "linear", "train": train, "evaluate": asked}).run(charts=True)


def lines_of(run, task):
    return [line for line in run.predictions if (line["split"], line["task"]) == ("test", task)]


def test_a_modality_is_said_to_help_beside_the_baseline_and_in_a_file(run, open_page):
    page = open_page(run.folders.results / "report.html")
    assert page.locator(".answer b").last.inner_text() == "Audio helps."
    lines = read_csv(run.folders.results / "modalities.csv")
    (line,) = (one for one in lines if (one["split"], one["task"], one["modality"]) == ("test", "mood", "audio"))
    labels = [one["label"] for one in lines_of(run, "mood")]
    baseline, whole = f1_score(labels, ["bad"] * len(labels), average="weighted"), run.metrics["test"]["mood"]
    gain, low, high, without = (float(line[name]) for name in ("gain", "low", "high", "without"))
    assert 0 < low < gain < high and gain == pytest.approx(whole["weighted_f1"] - without)
    row = page.locator("#withheld tbody", has_text="mood").first.locator("tr", has_text="Audio").inner_text()
    numbers = [f"{100 * value:.1f}" for value in (gain, low, high, without, whole["weighted_f1"], baseline)]
    assert row.split()[:2] == ["Audio", "helps"] and re.findall(r"[\d.]+", row) == numbers
    with page.expect_download() as saving:
        page.get_by_label("Save modalities.csv").click()
    assert read_csv(saving.value.path()) == lines


def test_captions_and_banners_are_of_this_run_and_in_the_tables_units(run, open_page):
    page = open_page(run.folders.results / "report.html")
    assert "trained on 144 utterances" in page.inner_text("#about")
    assert "the majority class (bad) for mood" in page.locator(".baselines").first.inner_text()
    banner = page.locator(".caveat", has_text="On test, emotion").inner_text()
    own, baseline = re.match(r"([\d.]+) ± \S+\s\(([\d.]+)\)", page.inner_text("#score-table td")).groups()
    assert banner.endswith(f"the majority class (anger): its Weighted F1 is {own}%, against {baseline}%.")
    assert "scmm audit" in page.inner_text("#unchecked") and "no label" not in page.inner_text("#embeddings")


def test_learning_has_the_tasks_mean_on_train_and_dev_in_one_chart(run):
    (score, loss), _ = learning_curves(model := read_model(run.folders.model))
    assert score.title == "Dev Weighted F1: mean of 2 tasks" and "mean over emotion, mood" in score.note
    train, dev, history = *loss.curves[:2], model.runs[0].history
    assert (train.name, train.is_dotted, dev.name, dev.is_dotted) == ("seed 0, train", True, "seed 0, dev", False)
    assert train.values == pytest.approx(
        [(one["train_loss.emotion"] + one["train_loss.mood"] / 2) / 2 for one in history]
    )
    assert dev.values == [one["dev_loss"] for one in history]


def test_slices_missing_rates_and_calibration_are_those_of_the_files(run, open_page):
    def shown(name, **wanted):
        wanted |= {"split": "test", "task": "mood"}
        lines = [one for one in read_csv(run.folders.results / name) if wanted.items() <= one.items()]
        return [[f"{100 * float(one[column]):.1f}" for column in ("score", "low", "high")] for one in lines]

    def rows(table):
        return [row.replace("\n", " ").split("\t") for row in table.locator("tbody tr").all_inner_texts()]

    page = open_page(run.folders.results / "report.html")
    _, speakers, texts = page.locator(".slices").last.locator("table").all()
    cell = r"(\S+) ± \S+ (\S+) to (\S+)"
    assert {(name, count) for name, _, count in rows(speakers)} == {(ODD, "36"), ("Ann", "36")}
    found = [list(re.match(cell, score).groups()) for _, score, _ in rows(speakers)]
    assert found == shown("slices.csv", by="speaker", measure="weighted_f1")
    assert len(rows(texts)) == 12 and "The first 12 of 72." in texts.inner_text()

    rates = rows(page.locator(".rates").last)
    assert [(rate, share) for rate, _, share in rates] == [("0", "0.0"), ("0.25", "25.0"), ("0.9", "50.0")]
    expected = shown("intervals.csv", measure="weighted_f1") + shown("robustness.csv", measure="weighted_f1")
    assert [list(re.match(cell, score).groups()) for _, score, _ in rates] == expected
    (curve,) = (run.folders.results / "figures").glob("*mood-missing*.csv")
    assert [f"{float(one['Weighted F1 (%)']):.1f}" for one in read_csv(curve)] == [one[0] for one in expected]

    ((error, low, high),) = shown("calibration.csv")
    caption = page.locator("#reliability figcaption").last.inner_text()
    assert f"ECE {error}%" in caption and f"{low} to {high}" in caption
    (diagram,) = (run.folders.results / "figures").glob("*reliability-mood.csv")
    right = sum(float(one["count"]) * float(one["accuracy"]) for one in read_csv(diagram))
    assert right / 72 == pytest.approx(run.metrics["test"]["mood"]["accuracy"])


def test_each_saved_figure_says_what_it_is(run):
    files = sorted((run.folders.results / "figures").glob("*.svg"))
    said = [" ".join(one.text for one in ElementTree.parse(file).iterfind(".//{*}text")) for file in files]
    assert len({file.stem[3:] for file in files}) == len(files) > 8
    assert all("seed" in text and re.search("test|dev|train", text.lower()) for text in said)
    assert "For emotion on test, the answers of 2 seeds together. Blue is right" in said[0]


@pytest.mark.parametrize("look", LOOKS)
def test_the_most_confused_pair_is_stepped_through_by_keyboard(run, open_page, look):
    page = open_page(run.folders.results / "report.html", **look)
    assert_readable_in_both_colours(page)
    lines = lines_of(run, "emotion")
    pairs = Counter((one["label"], one["prediction"]) for one in lines if one["label"] != one["prediction"])
    label, answer = page.locator(".most-confused").first.locator("b").all_inner_texts()
    assert f"in {max(pairs.values())} of its" in page.locator(".most-confused").first.inner_text()
    assert pairs[label, answer] == max(pairs.values())
    ids = list(dict.fromkeys(one["id"] for one in lines if (one["label"], one["prediction"]) == (label, answer)))

    tab_to(page, ".most-confused button"), page.keyboard.press("Enter")
    stepped = []
    for _ in ids:
        page.keyboard.press("Enter")
        assert is_in_view(page, page.locator(".current"))
        stepped.append(page.inner_text(".current th small"))
    assert sorted(stepped) == sorted(ids) and is_in_view(page, page.locator("#next"))
    assert (
        page.inner_text("#found")
        == f"{len(ids)} of {len(ids)} utterances, with the cell's {max(pairs.values())} answers"
    )
    assert ODD in page.inner_text("#dialogue-list") and not page.locator("img").count()


@pytest.mark.parametrize("look", LOOKS)
def test_a_cell_shows_its_own_task_and_filters_stay_in_the_address(run, open_page, look):
    page = open_page(run.folders.results / "report.html", **look)
    found = page.locator(".dialogue .found")
    page.locator("td [data-cell='1:0,0']").click()
    assert found.first.locator("[data-task]").get_attribute("data-task") == "mood"
    assert is_in_view(page, found.first.locator("[data-task]"))
    count = page.inner_text("#found")
    page.reload()
    assert page.inner_text("#found") == count and "cell=" in page.url
    page.locator("#chosen-cell").click()
    page.locator("#dialogue-list").evaluate("one => one.scrollTop = 9999")
    page.check("#errors")
    assert is_in_view(page, found.first)
    page.go_back()
    expect(page.locator("#found")).to_have_text("72 utterances")

    for query, number in (("u18", 1), ("ann", 36), ("good", 0)):  # u186 is no match, and nor is a label
        page.fill("#search", query)
        assert found.count() == number
    assert page.is_visible(".nothing")
    page.goto(page.url.partition("?")[0] + "?cell=7:1,1&task=9&errors=true")  # of another run
    assert found.count() > 0 and page.is_hidden("#chosen-cell")


def test_a_model_without_epochs_has_no_learning(run, open_page, tmp_path, monkeypatch):
    model = read_model(run.folders.model)
    untrained = replace(model, runs=[replace(one, history=[], best_epoch=0) for one in model.runs])
    monkeypatch.setattr(evaluate, "read_model", lambda _: untrained)
    monkeypatch.setattr(run, "folders", replace(run.folders, results=tmp_path / "results"))
    text = open_page(run.run("evaluate").folders.results / "report.html").inner_text("body")
    assert "trains nothing" in text and not re.search("epoch|learning|trained on", text.lower())
