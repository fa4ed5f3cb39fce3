import json

import pytest
import yaml

from scmm import ScmmError
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel
from tests.pipeline.corpora.reading import read_corpus
from tests.pipeline.targets.test_undeclared import CLASS, MULTI, read, settled

RATED = {"targets": {"y": "continuous"}}


def region(*labels, start=0):
    return {"start": start, "end": start + 1, "labels": list(labels)}


@pytest.mark.parametrize("write", [json.dumps, repr])
@pytest.mark.parametrize(
    ("answer", "settings", "label"),
    [
        ({"choices": ["Joy"]}, {}, "joy"),
        ({"choices": ["joy", "colère"]}, MULTI, "colère; joy"),
        ([{"choices": []}], MULTI, "none"),
        ([region("joy") | {"text": "so, glad"}, region("joy", start=2)], {}, "joy"),
        ([region("joy", "fear")], MULTI, "fear; joy"),
        ([{"ranges": [{"start": 1}], "timelinelabels": ["joy"]}], CLASS, "joy"),
        ([{"taxonomy": [["good", "joy"], ["bad", "fear"]]}], MULTI, "fear; joy"),
        ([{"rating": 4}], RATED, "4.0"),
        ([{"number": -0.5}], RATED, "-0.5"),
        ({"joy": 2, "fear": 1, "awe": None}, CLASS, "joy"),
        ({"joy": 0.4, "fear": 0.4, "awe": 0.2}, CLASS, None),
        (["none", "joy", "none"], CLASS, "none"),
        (["colère", "joy", "Colère"], CLASS, "colère"),
    ],
)
def test_what_is_plain_is_read(answer, settings, label, write):
    assert read([write(answer)], **settings) == [label]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["A", "N", "A:N", "A:D:N", ":)"], ["a", "n", None, None, ":)"]),
        (["joy;joy;fear", "joy, fear", "fear|fear|NA", "awe"], ["joy", None, "fear", "awe"]),
        (["joy: 2; fear: 1", "joy=1 fear=1", "very sad:3"], ["joy", None, "very sad"]),
        (["bad:anger", "good:joy", "[0, 5]"], ["bad:anger", "good:joy", "[0, 5]"]),
    ],
)
def test_votes_in_a_task_of_classes(cells, labels):
    assert read(cells, **CLASS) == labels


def test_votes_are_pooled_by_relabel_even_for_a_class_that_never_wins():
    cells = ["fear;fear;happy;happy;glad", "fear;fear;other", "other;other;fear"]
    relabel = {"y": {"glad": "joy", "happy": "joy", "other": None}}
    assert read(cells, relabel=relabel, **CLASS) == ["joy", "fear", None]


def test_listed_classes_make_a_tie_unlabelled_unless_it_is_one_of_them():
    corpus = settled(["A", "A:N"], classes={"y": ["A", "N"]}, relabel={"y": {"A": "anger"}})
    assert [row.labels for row in corpus.utterances] == [{"y": "anger"}, {}] and "have none: 1." in corpus.notes[0]
    assert read(["A", "N", "A:N"], classes={"y": ["A", "N", "A:N"]}) == ["a", "n", "a:n"]


@pytest.mark.parametrize(
    ("cell", "settings", "why"),
    [
        (json.dumps([region("joy"), region("fear", start=2)]), MULTI, "differ in their labels"),
        ('{"choices": ["joy", "fear"]}', CLASS, "several labels"),
        ('{"choices": ["joy", "fear"]}', {}, "several labels"),
        ('{"text": ["joy"]}', MULTI, "no plain answer"),
        ('{"choices": ["joy"', MULTI, "no plain answer"),
        ('{"taxonomy": [["a", "other"], ["b", "other"]]}', MULTI, "also under a"),
        ('{"joy": 2, "fear": 0}', MULTI, "a number for each class"),
        ("joy:2;fear:1", MULTI, "a number for each class"),
        ("joy:2 fear:1", {}, "a number for each class"),
        ("[0, 3, 0]", CLASS, "votes, counts or flags"),
        ("3;3;4", CLASS, "votes, counts or flags"),
        ('[["joy", 0], ["fear", 1]]', MULTI, "a list of lists"),
        ("joy:fear", {}, "a tie"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cell(cell, settings, why):
    with pytest.raises(ScmmError, match=f"^row 4: y is .*{why}") as refusal:
        read(["joy", "fear", cell], **settings)
    assert cell[:80] in str(refusal.value)


def test_another_corpus_is_renamed_inside_its_cells():
    classes, renamings = ("joy", "fear"), {"h": "joy", "f": "fear"}
    assert MultiLabel("y", classes).renamed('{"choices": ["H", "F"]}', renamings) == "joy; fear"
    assert SingleLabel("y", classes).renamed('{"choices": ["H"]}', renamings) == "joy"
    assert SingleLabel("y", classes).renamed("H:F", renamings) == "joy:fear"


@pytest.mark.parametrize("case", ["choices-object", "regions-object"])
def test_label_studios_cells_in_a_corpus(shared, case):
    manifest, _ = read_corpus(
        shared.parent / "cases/corpora" / case / "corpus", tasks=("emotions",), targets={"emotions": "multilabel"}
    )
    assert manifest.classes == {"emotions": ("anger", "fear", "joy")}
    assert [row.labels["emotions"] for row in manifest.utterances[:2]] == ["joy", "anger; fear"]


def test_tied_votes_are_refused_with_the_line_that_leaves_them_unlabelled(shared):
    root = shared.parent / "cases/corpora/tied-votes/corpus"
    with pytest.raises(ScmmError, match='row 5: voicevote is "A:N"') as refusal:
        read_corpus(root, tasks=("voicevote",))
    manifest, _ = read_corpus(root, tasks=("voicevote",), **yaml.safe_load(str(refusal.value).splitlines()[-1]))
    assert manifest.classes == {"voicevote": ("a", "h", "n")}
    assert sum(not row.labels for row in manifest.utterances) == 6
