import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.agreement import interval_alpha, multi_label_alpha, nominal_alpha
from scmm.pipeline.corpora.annotators import one_row_an_utterance
from scmm.pipeline.formats.tables import Row, Table, read_table
from tests.pipeline.corpora.reading import read_corpus, read_rows

MAPPED = {"columns": {"annotator": "annotator"}}
# Krippendorff 2011, "Computing Krippendorff's alpha-reliability": four observers, twelve units, some values missing.
PUBLISHED = [[*map(int, str(unit))] for unit in (111, 2232, 3333, 3333, 2222, 1234, 4444, 1121, 2222, 555, 11, 3)]


def merged(rows, **settings):
    columns = tuple(dict.fromkeys(name for row in rows for name in row))
    rows = [
        Row(f"row {n}", {name: str(cell) for name, cell in row.items() if cell != ""}) for n, row in enumerate(rows, 2)
    ]
    table, notes = one_row_an_utterance(Table(columns, rows), ("y",), CorpusSection(format="table", **settings))
    return table.rows, "\n".join(notes)


def verdicts(*utterances, **settings):
    rows = [
        {"id": n, "annotator": who, "y": vote} for n, votes in enumerate(utterances) for who, vote in enumerate(votes)
    ]
    rows, notes = merged(rows, **MAPPED, **settings)
    return [row["y"] for row in rows], notes


def rated(rater="annotator", **columns):
    """Six utterances by three raters, rater by rater. In a cell, n is the utterance and r the rater."""
    return [
        {rater: r, "y": "ab"[(n + r // 2) % 2]}
        | {name: cell.format(n=n, r=r, half=n // 2) for name, cell in columns.items()}
        for r in range(3)
        for n in range(6)
    ]


def test_alpha_is_as_published():
    assert nominal_alpha(PUBLISHED) == pytest.approx(0.743, abs=5e-4)
    assert interval_alpha(PUBLISHED) == pytest.approx(0.849, abs=5e-4)
    assert nominal_alpha([["a"], ["b"]]) is interval_alpha([[0.1] * 3]) is multi_label_alpha([["a", "a"]]) is None


@given(st.lists(st.lists(st.integers(0, 1), min_size=2, max_size=4), max_size=5))
def test_alpha_of_yes_or_no_is_the_same_in_every_kind(units):
    units = [[0, 1], *units]
    pooled = [vote for unit in units for vote in unit]
    observed = sum(a != b and 1 / (len(unit) - 1) for unit in units for a, b in permutations(unit, 2))
    alpha = pytest.approx(1 - observed * (len(pooled) - 1) / sum(a != b for a, b in permutations(pooled, 2)))
    assert nominal_alpha(units) == alpha and interval_alpha(units) == alpha
    assert multi_label_alpha([[["joy"] * vote for vote in unit] for unit in units]) == alpha


def test_the_class_with_most_votes_wins():
    labels, notes = verdicts(["Joy", "joy.", "fear"], ["joy", "fear"], ["", "NA", "fear"], ["", ""], [*"aabc"])
    assert labels == ["joy", "", "fear", "", "a"] and "have no label: 1." in notes
    assert "alpha is 0.743" in verdicts(*PUBLISHED)[1]


def test_relabel_pools_votes_and_a_dropped_class_that_wins_leaves_no_label():
    votes = ["joy", "glee", "awe", "fear", "fear"], ["other", "other", "joy"], ["other", "joy", "joy"]
    assert verdicts(*votes, relabel={"y": {"glee": "joy", "awe": "joy", "other": None}})[0] == ["joy", "", "joy"]


def test_ratings_are_averaged():
    settings = {"targets": {"y": "continuous"}}
    labels, _ = verdicts([1, "2,5", -99], ["high", 2], [""], relabel={"y": {-99: None, "high": 5}}, **settings)
    assert labels == ["1.75", "3.5", ""]
    assert "alpha is 0.849" in verdicts(*PUBLISHED, **settings)[1]


def test_each_class_of_a_multi_label_task_needs_a_majority():
    votes = ["a; b", "a", "b, c"], ["a", "b", "none"], ["a; b", "a"], ["a", ""]
    labels, notes = verdicts(*votes, targets={"y": "multilabel"})
    assert labels == ["a; b", "none", "", "a"] and "have no label: 1." in notes


def test_a_slip_in_an_outvoted_label_is_still_refused():
    with pytest.raises(ScmmError, match='row 12: y has "digust"'):
        verdicts([*["disgust"] * 10, "digust"])


UTTERANCES = [
    {"id": "u{n}", "text": "Yes."},
    {"dialogue": "d", "turn": "{n}", "text": "Yes."},
    {"media": "{n}.wav", "text": "Yes."},
    {"media": "all.wav", "start": "{n}"},
    {"media": "all.wav", "start_time": "{n}"},
    {"text": "Line {n}."},
    {"text": "Line {half}.", "comment_id": "c{n}"},
    {"text": "Line {half}.", "post": "c{n}"},
]


@pytest.mark.parametrize("columns", UTTERANCES)
def test_an_utterance_is_told_by_what_the_table_has(columns):
    rows, notes = merged(rated(annotation_id="{r}-{n}", lead_time="{r}", topic="t", **columns), **MAPPED)
    assert [row["y"] for row in rows] == list("ababab") and "18 rows by 3 annotators are 6 utterances" in notes
    assert (rows[0]["topic"], rows[0]["lead_time"], rows[0]["annotator"]) == ("t", "", "")


@pytest.mark.parametrize("rater", ["annotator", "workerid", "who"])
@pytest.mark.parametrize("columns", UTTERANCES)
def test_without_the_mapping_repeats_are_refused(columns, rater):
    rows = rated(rater, split="train", annotation_id="{r}-{n}", **columns)
    with pytest.raises(ScmmError, match=f'(?s)corpus.columns.annotator.*annotator: "{rater}"'):
        merged(rows)
    assert len(merged(rows, columns={"annotator": None})[0]) == 18


def test_repeats_are_refused_where_few_rows_have_them_or_nobody_is_named():
    with pytest.raises(ScmmError, match="row 8: this repeats the utterance of row 2"):
        merged(rated(media="{n}.wav")[:7])
    with pytest.raises(ScmmError, match=r"corpus\.columns\.annotator"):
        merged([{name: row[name] for name in list(row)[1:]} for row in rated(text="Line {n}.", post_id="{n}")])


@pytest.mark.parametrize(
    "rows",
    [
        rated("speaker", text="Line {n}."),
        rated(text="Line {n}.", media="{r}-{n}.wav"),
        rated("actor", text="Line {n}.", id="{r}-{n}"),
        rated(id="{r}-{n}", video_id="{n}"),
        [{"text": "Yes." if n < 2 else f"Line {n}.", "annotator": n, "y": n} for n in range(9)],
        [{"text": "Yes.", "y": n % 2} for n in range(9)],
    ],
)
def test_equal_text_alone_is_no_repeat(rows):
    assert len(merged(rows)[0]) == len(rows)


def test_names_may_restart_in_each_split():
    rows = [row for split in ("train", "test") for row in rated(split=split, id="{n}", text="Yes.")]
    assert [row["split"] for row in merged(rows, **MAPPED)[0]] == ["train"] * 6 + ["test"] * 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"split": "test"}, 'row 8: split is "test". The same utterance has "train" in row 2'),
        ({"text": "Other."}, 'row 8: text is "Other.". The same utterance has "Line 0." in row 2'),
        ({"annotator": 0}, "row 8: annotator is .* rated this utterance in row 2 too"),
    ],
)
def test_raters_rows_that_do_not_fit_are_refused(change, message):
    rows = rated(split="train", id="{n}", text="Line {n}.")
    rows[6] |= change
    with pytest.raises(ScmmError, match=message):
        merged(rows, **MAPPED)


def test_an_id_of_the_rating_is_not_taken_for_the_utterances():
    with pytest.raises(ScmmError, match=r"corpus\.columns\.id"):
        merged(rated(id="{r}-{n}", media="{n}.wav"), **MAPPED)


@pytest.mark.parametrize(("corpus", "task"), [("xed", "emotions"), ("emobank", "valence"), ("ravdess", "emotion")])
def test_real_corpora_with_equal_texts_have_no_repeats(shared, corpus, task):
    table = read_table(shared / corpus / "utterances.csv", [task])
    assert one_row_an_utterance(table, [task], CorpusSection(format="table")) == (table, [])


def test_a_corpus_with_a_row_an_annotator(shared):
    root = shared.parent / "cases/corpora/row-an-annotator/corpus"
    with pytest.raises(ScmmError, match=r"corpus\.columns\.annotator"):
        read_corpus(root)
    manifest, notes = read_corpus(root, **MAPPED)
    assert len(manifest.utterances) == len({row.text for row in manifest.utterances}) == 20
    assert [row.labels["emotion"] for row in manifest.utterances[:3]] == ["joy", "anger", "sadness"]
    assert "Krippendorff's alpha is 0." in notes


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"relabel": {"y": {1: 2, 2: 1, 9: None}}}, ["2", "1"]),
        ({"relabel": {"y": {1: 2, 2: 1, 9: None}}, "classes": {"y": [1, 2, 9]}}, ["2", "1"]),
        ({"relabel": {"y": {1: 2, 2: 1, 9: None}}, "targets": {"y": "continuous"}}, ["2.0", "1.0"]),
    ],
)
def test_relabel_is_applied_once(tmp_path, settings, labels):
    rows = [{"id": n, "rater": r, "y": 9 if r == 2 else 1 + n % 2} for n in range(12) for r in range(3)]
    manifest, _ = read_rows(tmp_path, rows, tasks=("y",), columns={"annotator": "rater"}, **settings)
    assert [row.labels["y"] for row in manifest.utterances] == labels * 6


def test_label_studios_json_export_is_a_corpus(tmp_path):
    def annotations(*votes):
        results = ([{"from_name": "emotion", "value": {"choices": [vote]}}] for vote in votes)
        return [{"completed_by": who, "result": result} for who, result in enumerate(results)]

    tasks = [{"id": n, "data": {"text": f"t{n}"}, "annotations": annotations("a", "b", "ab"[n % 2])} for n in range(12)]
    (tmp_path / "utterances.json").write_text(json.dumps(tasks))
    assert [row.labels["emotion"] for row in read_corpus(tmp_path, **MAPPED)[0].utterances] == list("ab" * 6)
