"""The tables after the main one, and how all are set."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from scipy.stats import ttest_rel
from sklearn.metrics import f1_score

import scmm
from scmm import ScmmError
from scmm.pipeline.studies.typesetting import Sheet, latex, markdown
from tests.pipeline.studies.studying import (
    HOSTILE,
    KINDS,
    LINEAR,
    answers,
    outside_study,
    rows_of_every_kind,
    run_in_process,
)
from tests.workspace import NO_MEDIA, read_csv, write_table

ROWS = [row | {"id": f"u{number}"} for number, row in enumerate(rows_of_every_kind(48))]
TEST = [row for row in ROWS if row["split"] == "test"]
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def cells_of(text):
    """Of each table, as a Markdown renderer reads them. Any markup in a cell or a caption fails the test."""
    tables, is_in_table = [], False
    for token in MarkdownIt("js-default", {"html": True}).parse(text):
        if token.type == "table_open":
            tables.append([])
        elif token.type == "tr_open":
            tables[-1].append([])
        is_in_table = {"table_open": True, "table_close": False}.get(token.type, is_in_table)
        assert re.fullmatch("inline|(t(able|head|body|[rhd])|paragraph)_(open|close)", token.type)
        assert {child.type for child in token.children or ()} <= {"text"}
        if token.type == "inline" and is_in_table:
            tables[-1][-1].append("".join(child.content for child in token.children))
    return tables


def compiled(folder, *files):
    """The log of a paper that has these tables and no package but booktabs."""
    inputs = "".join(f"\\input{{{file}}}\\clearpage" for file in files)
    preamble = r"\documentclass{article}\usepackage{booktabs}\setlength{\textwidth}{16cm}"
    (folder / "paper.tex").write_text(f"{preamble}\\begin{{document}}Text{inputs}\\end{{document}}")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=folder, capture_output=True, input=b"")
    assert done.returncode == 0, done.stdout[-1_500:]
    return done.stdout.decode(errors="replace")


def test_a_class_has_a_column_and_the_weighted_mean_comes_last(workspace):
    by_seed = [answers(TEST, seed=seed) for seed in (0, 1)]
    lines = [line | {"seed": seed} for seed, own in enumerate(by_seed) for line in own]
    folder = outside_study(workspace.table(ROWS), {"a": lines})
    labels, said = [row["emotion"] for row in TEST], [[line["prediction"] for line in own] for own in by_seed]
    expected = np.mean([[*f1_score(labels, o, average=None), f1_score(labels, o, average="weighted")] for o in said], 0)
    ((header, row),) = cells_of((folder / "per_class.md").read_text())
    assert header == ["Variant", "anger", "fear", "joy", "Weighted F1"]
    assert row == ["a (outside)", *(f"{100 * score:.1f}" for score in expected)]
    assert scmm.load(folder).per_class.iloc[0, -4:].tolist() == pytest.approx(expected, abs=1e-9)


def test_a_slice_has_its_count_its_score_and_a_paired_interval(workspace):
    moods = np.random.default_rng(0).choice(["joy", "anger"], len(ROWS))
    rows = [row | {"emotion": mood} for row, mood in zip(ROWS, moods, strict=True)]
    workspace.table(rows).set({"evaluate.by": ["shift", "position"], "train.select_by": "accuracy"})
    turns = pd.DataFrame(rows).query("split == 'test'")
    for name, right in (("a", 0.2), ("b", 0.9)):
        is_right = np.random.default_rng(1).random(len(turns)) < right
        turns[name] = turns.emotion.where(is_right, turns.emotion.map({"joy": "anger", "anger": "joy"}))
    files = {name: turns[["id"]].assign(prediction=turns[name]).to_dict("records") for name in "ab"}
    folder = outside_study(workspace, files)
    slices = scmm.load(folder).slices.set_index(["variant", "by", "value"])
    before = turns.groupby(["dialogue", "speaker"]).emotion.shift()
    shifts, found = turns[before.notna() & (before != turns.emotion)], slices.loc["b", "shift", "shift"]
    assert (found.rows, found.score) == (len(shifts), pytest.approx((shifts.b == shifts.emotion).mean()))
    # A dialogue has one first turn, so there the jackknife is the paired t-test, or a little wider.
    firsts, found = turns.groupby("dialogue").head(1), slices.loc["b", "position", "1"]
    expected = ttest_rel(*(1.0 * (firsts[name] == firsts.emotion) for name in "ba")).confidence_interval()
    assert found.difference == pytest.approx(np.mean(expected))
    assert found.difference_low == pytest.approx(expected.low, abs=0.03)
    (header, first, second), _ = cells_of((folder / "slices.md").read_text())
    assert header[1] == f"shift (n = {len(shifts)})" and "*" in second[1] and "*" not in first[1]

    outside_study(workspace.set({"evaluate.by": []}), files)
    assert not list(folder.glob("slices.*"))


def test_the_case_is_where_two_disagree_most_or_the_one_that_is_named(workspace):
    right = answers(TEST, right=1)
    spoilt = {"u12": "fear", "u28": "joy", "u29": "joy"}  # one of d3, and two of d7
    files = {"a": [line | {"prediction": spoilt.get(line["id"], line["prediction"])} for line in right], "b": right}
    folder = outside_study(workspace.table(ROWS), files)
    ((header, *rows),) = cells_of((folder / "case_study.md").read_text())
    assert header == ["Turn", "Utterance", "Label", "a (outside)", "b (outside)"] and len(rows) == 4
    assert rows[1] == ["2 s1", "fear word7 turn1", "fear", "joy", "fear ✓"]
    outside_study(workspace, files, case="d11")
    assert {line["dialogue"] for line in read_csv(folder / "case_study.csv")} == {"d11"}
    with pytest.raises(ScmmError, match='"d0", is no dialogue of test'):
        outside_study(workspace, files, case="d0")


@pytest.mark.slow
def test_a_variant_that_lacks_a_task_or_a_class_keeps_the_columns_in_line(workspace):
    train = {"tasks": ["emotion", "mood", "valence"], "epochs": 1, "seeds": [0]}
    workspace.table(ROWS).set(LINEAR | KINDS | {"train": train, "evaluate.by": ["position"]})
    write_table(
        workspace.root / "other/utterances.csv", [row | {"emotion": ""} if row in TEST else row for row in ROWS]
    )
    variants = {
        "lacks a task": {"corpus.root": str(workspace.root / "other")},
        "whole": {},
        "lacks a class": {"corpus.relabel": {"emotion": {"anger": "fear"}}},
    }
    folder = run_in_process(workspace, variants=variants, reference="whole", settings={"train.seeds": [0]})

    def first_table(name):
        header, *rows = cells_of((folder / f"{name}.md").read_text())[0]
        return pd.DataFrame(rows, columns=header).set_index("Variant")

    main, scores = first_table("table"), scmm.load(folder).table.set_index("variant")
    assert main.emotion["lacks a task"] == main["Δ"]["lacks a task"] == "n/a"
    assert main.mood.to_dict() == scores["test.mood.weighted_f1"].map(lambda score: f"{100 * score:.1f}").to_dict()
    by_class = first_table("per_class")
    assert by_class.anger["lacks a class"] == "n/a" and "lacks a task" not in by_class.index
    assert by_class["Weighted F1"].to_dict() == main.emotion.drop("lacks a task").to_dict()
    assert scmm.load(folder).slices.difference.isna().all()  # neither was scored on the reference's labels


@pytest.mark.slow
def test_missing_rates_are_the_runs_own_and_start_from_the_main_score(workspace):
    vectors = np.random.default_rng(0).normal(size=(len(ROWS), 3))
    np.savez(workspace.root / "sound.npz", ids=[row["id"] for row in ROWS], features=vectors)
    sound = {"audio": {"extractor": "precomputed", "precomputed": {"file": str(workspace.root / "sound.npz")}}}
    workspace.table(ROWS, NO_MEDIA).set(LINEAR).set(sound)
    workspace.set({"train.screen_modalities": False, "evaluate.missing": [0.25, 0.9]})
    write_table(workspace.root / "a.csv", answers(TEST))
    variants = {"both": {}, "text": {"audio.extractor": "none"}, "theirs": {"predictions": "a.csv"}}
    folder = run_in_process(workspace, variants=variants)
    study = scmm.load(folder)
    curves = study.robustness.pivot(index="missing", columns="variant", values="score")
    own = pd.read_csv(folder / "variants/both/results/robustness.csv").query(
        "split == 'test' & measure == 'weighted_f1'"
    )
    main = study.table.set_index("variant").test
    assert curves.both.tolist() == pytest.approx([main["both"], *own.score]) and curves.both[0.9] < curves.both[0]
    assert curves.text.tolist() == pytest.approx([main["text"]] * 3) and "theirs" not in curves
    caption = (folder / "robustness.md").read_text()
    assert "cannot reach 0.9" in caption and 'No modality was withheld from "theirs"' in caption
    assert "evaluate.missing" not in (folder / "table.md").read_text()
    errors = pd.read_csv(folder / "variants/both/results/calibration.csv").set_index("split").score
    assert study.calibration.set_index("variant").score["both"] == pytest.approx(errors["test"], abs=1e-6)


@given(st.text(st.sampled_from("\\`*_{}[]()<>#+-.!|&;~$:\"' \n1aé"), min_size=1).filter(str.strip))
def test_any_text_stays_text_in_markdown(text):
    shown = " ".join(text.split())
    assert cells_of(markdown([Sheet([text, "x"], [["y", text]], text)])) == [[[shown, "x"], ["y", shown]]]


@needs_latex
@pytest.mark.slow
def test_every_table_of_a_study_compiles_whatever_its_text(workspace):
    rows = [row | {"text": HOSTILE + row["text"], "speaker": HOSTILE + row["speaker"]} for row in ROWS]
    workspace.table(rows).set({"evaluate.by": ["speaker"]})
    sure = [line | {"p.anger": 0.2, "p.fear": 0.3, "p.joy": 0.5} for line in answers(TEST)]
    folder = outside_study(workspace, {HOSTILE: sure, "[b]*": answers(TEST, seed=1)}, summary=HOSTILE * 30)
    files = sorted(file.stem for file in folder.glob("*.tex"))
    assert files == ["calibration", "case_study", "per_class", "slices", "table"]
    assert "Output written" in compiled(folder, *files)
    assert all(cells_of((folder / f"{name}.md").read_text()) for name in files)


@needs_latex
@pytest.mark.slow
def test_any_letter_and_any_number_of_columns_and_tables_compile_and_fit_the_page(tmp_path):
    letters = "".join(map(chr, [*range(0x250), *range(0x370, 0x460), *range(0x2000, 0x2130), 0x4E2D, 0x1F600, 0xFEFF]))
    prose = [["a", " ".join(letters[start : start + 40]), "b"] for start in range(0, len(letters), 40)]
    wide = Sheet([f"column {n}" for n in range(30)], [["45.2* [41.0, 49.3]"] * 30], "Wide.")
    sheets = [*(Sheet("xyz", [row], row[1], has_prose=True) for row in prose), *[wide] * 60]
    (tmp_path / "all.tex").write_text(latex(sheets), encoding="utf-8")
    assert "Overfull \\hbox" not in compiled(tmp_path, "all")
