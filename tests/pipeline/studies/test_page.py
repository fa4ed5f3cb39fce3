"""A study's page, in Chromium."""

import shutil
from contextlib import chdir
from unittest.mock import patch

import pytest

import scmm
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.storage.files import read_json, write_json
from scmm.pipeline.studies import dialogues
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.further_tables import write_further_tables
from scmm.pipeline.studies.page import write_study_page
from scmm.pipeline.studies.plan import plan_study
from tests.pages import LOOKS, assert_readable, is_in_view, tab_to
from tests.pipeline.studies.studying import (
    HOSTILE,
    KINDS,
    LINEAR,
    answers,
    outside_study,
    rows_of_every_kind,
    run_in_process,
)
from tests.workspace import UNDRAWN, Workspace, read_csv, write_table

pytestmark = pytest.mark.slow
ROWS = [
    row | {"id": f"u{number}"} | ({"text": HOSTILE, "speaker": HOSTILE} if number == 12 else {})
    for number, row in enumerate(rows_of_every_kind(48))
]
TEST = [row for row in ROWS if row["split"] == "test"]
SAID = {"poor": answers(TEST, right=0), HOSTILE: answers(TEST, right=0.95), "also poor": answers(TEST, right=0, seed=1)}
RATES = [0.001, 0.1]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three outside variants, and one with a grid."""
    with chdir(root := tmp_path_factory.mktemp("study")):
        workspace = Workspace(root).table(ROWS).set(LINEAR | {"evaluate.by": ["shift"], "train.epochs": 1})
        for number, lines in enumerate(SAID.values()):
            write_table(root / f"{number}.csv", lines)
        variants = {name: {"predictions": f"{number}.csv"} for number, name in enumerate(SAID)} | {"ours": {}}
        grid = {"train.learning_rate": RATES}
        return run_in_process(workspace, charts=True, variants=variants, grid=grid, summary=HOSTILE)


@pytest.mark.parametrize("look", LOOKS)
def test_it_is_readable_and_users_text_stays_text(study, open_page, look):
    page = open_page(study / "index.html", **look)
    page.select_option("[name=turns]", "all")
    assert_readable(page)
    assert page.locator("h2").evaluate_all("all => all.map(one => one.id)") == [
        *("better", "where", "cost", "dialogues", "settings")
    ]
    assert not page.locator("img").count() and page.locator(".dialogue td", has_text=HOSTILE).count() == 1


def test_the_verdicts_follow_the_corrected_p(study, open_page):
    page, table = open_page(study / "index.html"), scmm.load(study).table.set_index("variant")
    verdicts = dict(zip(table.index.drop("poor"), page.locator(".verdict").all_inner_texts(), strict=True))
    best = 100 * table.loc[HOSTILE, ["difference", "difference_low", "difference_high"]]
    assert "is better: " in verdicts[HOSTILE]
    assert "{:+.2f} (95% interval {:+.2f} to {:+.2f})".format(*best) in verdicts[HOSTILE]
    assert "does not clearly differ" in verdicts["also poor"] and table.p_holm["also poor"] > 0.05
    assert is_in_view(page, page.locator(".verdict").first)


def test_the_keyboard_finds_where_two_disagree_and_the_address_keeps_it(study, open_page):
    page = open_page(study / "index.html")
    tab_to(page, "[name=second]")
    page.keyboard.press("End")
    tab_to(page, "[name=turns]")
    page.keyboard.press("ArrowDown")
    page.reload()
    pairs = zip(TEST, SAID["poor"], SAID["also poor"], strict=True)
    expected = {
        row["id"]: [row["emotion"], f"{row['emotion']}\xa0✓", f"{other['prediction']}\xa0✗"]
        for row, one, other in pairs
        if one["prediction"] == row["emotion"] != other["prediction"]
    }
    found = page.locator("tr.found").evaluate_all(
        "rows => rows.map(row => [row.querySelector('small'), ...[...row.cells].slice(2)].map(one => one.textContent))"
    )
    assert {name: cells for name, *cells in found} == expected != {}
    assert page.inner_text("#found").startswith(f"{len(expected)} utterances in")
    page.fill("#search", "no such words")
    assert page.is_visible("#filters-nothing")


def test_tables_and_figures_save_as_the_files_beside_it(study, open_page):
    page = open_page(study / "index.html")
    (figure,) = (study / "figures").glob("*dev-against*.csv")
    for file in (study / "per_class.tex", figure.with_suffix(".pdf")):
        with page.expect_download() as download:
            page.click(f'[download="{file.name}"]')
        assert download.value.path().read_bytes() == file.read_bytes()
    dev = [100 * float(run["dev"]) for run in read_csv(study / "runs.csv") if run["variant"] == "ours"]
    assert [tuple(map(float, list(line.values())[1:])) for line in read_csv(figure)] == list(
        zip(RATES, dev, strict=True)
    )
    assert "On dev." in figure.with_suffix(".svg").read_text()


def test_ratings_disagree_where_one_alone_is_an_error_and_a_large_corpus_is_sampled(workspace, open_page, monkeypatch):
    monkeypatch.setattr(dialogues, "_MAX_BYTES", 3_000)
    workspace.table(ROWS).set(KINDS | {"train.tasks": ["feelings", "valence"]})
    sets = [line | {"task": "feelings"} for line in answers(TEST, "feelings")]
    files = {
        name: sets + [{"id": row["id"], "task": "valence", "prediction": row["valence"] + miss} for row in TEST]
        for name, miss in (("exact", 0), ("near", 0.01), ("far", 9))
    }
    page = open_page(outside_study(workspace, files) / "index.html")
    page.select_option("[name=task]", "valence")
    assert page.inner_text("#found").startswith("0 utterances")
    page.select_option("[name=second]", "far")
    count = page.locator("tr.found").count()
    assert 0 < count < len(TEST) and f"a random {count} of its {len(TEST)} utterances" in page.inner_text("body")


def test_a_variant_without_epochs_or_parameters_costs_nothing(study, tmp_path, open_page):
    folder = shutil.copytree(study, tmp_path / "study")
    for file in folder.glob("variants/ours-*/data/model/runs.json"):
        write_json(file, [run | {"history": [], "parameters": 0} for run in read_json(file)])
    with chdir(study.parents[1]), patch("scmm.pipeline.studies.page._drawn", return_value=UNDRAWN):
        standing = Standing.of(plan_study("mine.yaml", load_config()), folder)
        write_study_page(standing, write_further_tables(standing))
    costs = open_page(folder / "index.html").locator("#costs tr", has_text="ours").locator("td").all_inner_texts()
    assert costs[1:] == ["0", "0"]


def test_one_variant_with_a_search_has_its_trials_drawn(workspace, open_page):
    workspace.table(ROWS).set(LINEAR | {"train.epochs": 1})
    ranges = {"train.learning_rate": {"float": RATES, "log": True}, "train.loss": ["focal", "cross_entropy"]}
    folder = run_in_process(workspace, charts=True, variants={"a": {}}, search={"trials": 3, "ranges": ranges})
    assert_readable(open_page(folder / "index.html", 360))
    (figure,) = (folder / "figures").glob("*train-loss.csv")
    drawn = [(line["train.loss"], float(line["Weighted F1 in %"])) for line in read_csv(figure)]
    assert drawn == [
        (one["train.loss"], pytest.approx(100 * float(one["dev"]))) for one in read_csv(folder / "trials.csv")
    ]
