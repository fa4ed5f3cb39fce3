"""Ratings and lists of labels, as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.targets.task import Cell
from tests.workspace import text_rows


def prepared(workspace, cells, kind, settings=()):
    rows = [row | {"y": cells[number % len(cells)]} for number, row in enumerate(text_rows(4 * len(cells), 1))]
    rows = [row | {"split": ("train", "dev", "test", "train")[number // len(cells)]} for number, row in enumerate(rows)]
    workspace.table(rows).set({"train.tasks": ["y"], "corpus.targets": {"y": kind} if kind else {}, **dict(settings)})
    return [row.labels.get("y") for row in workspace.run("prepare").manifest.utterances[: len(cells)]]


def test_ratings_in_any_spelling(workspace):
    cells = ["3", "2,5", " −1.5 ", "1e-1", "+.5", "４", "", "NA", "-"]
    assert prepared(workspace, cells, "continuous") == ["3.0", "2.5", "-1.5", "0.1", "0.5", "4.0", None, None, None]


def test_relabel_gives_words_their_numbers_and_drops_a_code(workspace):
    relabel = {"corpus.relabel": {"y": {"low": 1, "high": 3, -99: None}}}
    assert prepared(workspace, ["Low", "2", "HIGH", "-99.0"], "continuous", relabel) == ["1.0", "2.0", "3.0", None]


def test_a_code_is_dropped_however_it_is_spelt(workspace):
    relabel = {"corpus.relabel": {"y": {-99.0: None, 9.5: None}}}
    assert prepared(workspace, ["-99", "9,50", "1", "2"], "continuous", relabel) == [None, None, "1.0", "2.0"]


@pytest.mark.parametrize(
    ("cells", "kind", "settings", "message"),
    [
        (["1", "high"], "continuous", {}, r'row 3: y is "high", but a continuous task needs a number'),
        (["1", "-99"], "continuous", {"corpus.relabel": {"y": {-9: None}}}, 'corpus.relabel.y: no row has "-9"'),
        (["1", "inf"], "continuous", {}, 'y is "inf"'),
        (["1.5", "1,234"], "continuous", {}, "other rows have a decimal point"),
        (["950", "1,050"], "continuous", {}, 'row 3: y is "1,050", .* in the hundreds'),
        (["2", "2.0"], "continuous", {}, "y is 2 in every train row"),
        (["[0, 1, 0]", "[1, 1, 0]", ""], "multilabel", {}, "row 2: .* a yes or no for each class"),
        (["[0. 1.]", "[1. 0.]"], "multilabel", {}, "a yes or no for each class"),
        (["a;b", "b;a"], "multilabel", {}, "the same labels in every train row"),
        (["a", "b;c"], "multilabel", {"corpus.classes": {"y": ["a", "b"]}}, 'row 3: y has "c", which is not a class'),
        (["1", "2"], "continuous", {"corpus.targets.z": "continuous"}, 'corpus.targets: the corpus has no task "z"'),
        (["1", "2"], "class", {"train.select_by": "pearson"}, "no task would be selected by pearson"),
        (["1", "2"], "continuous", {"train.loss": "focal"}, "every task is continuous"),
        (["1", "2"], "continuous", {"train": {"tasks": ["y", "mood"], "select_by": "mae"}}, "cannot be averaged"),
    ],
)
def test_mistakes_are_named(workspace, cells, kind, settings, message):
    with pytest.raises(ScmmError, match=message):
        prepared(workspace, cells, kind, settings)


def test_lists_in_any_spelling(workspace):
    cells = [
        "Joy, fear",
        "fear;joy;",
        "joy | FEAR | joy",
        "['joy', 'fear']",
        "['joy' 'fear']",
        "joy，fear",
        "[joy, fear]",
    ]
    found = prepared(workspace, [*cells, "joy", "None", "[]", "", "NA"], "multilabel")
    assert found == ["fear; joy"] * len(cells) + ["joy", "none", "none", None, None]
    assert workspace.manifest.classes["y"] == ("fear", "joy")


def test_lists_of_numbers_and_of_escaped_names(workspace):
    cells = ["[0 1]", "[np.int64(0), np.int64(1)]", "1", r'["caf\u00e9", "0"]', "café"]
    assert prepared(workspace, cells, "multilabel") == ["0; 1", "0; 1", "1", "0; café", "café"]


def test_relabel_merges_and_drops_within_a_list(workspace):
    relabel = {"corpus.relabel": {"y": {"glee": "joy", "neutral": None}}}
    assert prepared(workspace, ["glee;joy", "neutral", "fear;glee"], "multilabel", relabel) == [
        "joy",
        "none",
        "fear; joy",
    ]


@given(st.lists(st.text("ab1 ,;|[]'\".-", max_size=8), min_size=1, max_size=6))
def test_any_cell_is_spelt_so_that_it_reads_back(texts):
    task, cells = MultiLabel.settle("y", [Cell(text, "", True) for text in texts], None, {})
    for cell, label in zip(cells, task.encode(cells), strict=True):
        assert cell is None or task.text(label) == cell


@pytest.mark.parametrize("asked", [("macro_f1", "micro_f1"), ("micro_f1", "macro_f1")])
def test_the_order_of_select_by_does_not_matter(asked):
    assert [kind("y").selection_measure(asked) for kind in (SingleLabel, MultiLabel)] == ["macro_f1", "micro_f1"]
