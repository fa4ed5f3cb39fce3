"""Labels of which params.yaml says little: what is plain is read, and what is ambiguous is refused."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.corpora.labels import settle_labels
from scmm.pipeline.targets.class_names import bare_name
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel
from tests.workspace import text_rows

MULTI, CLASS = {"targets": {"y": "multilabel"}}, {"targets": {"y": "class"}}
RATINGS = [f"{number / 10}" for number in range(10, 50)]


def settled(cells, tested=(), **settings):
    rows = [
        Utterance(f"{n}", "train" if n < len(cells) else "test", "", n, labels={"y": text}, origin=f"row {n + 2}")
        for n, text in enumerate([*cells, *tested])
    ]
    corpus = Corpus(rows, {"y": None})
    settle_labels(corpus, CorpusSection(**settings), ("y",))
    return corpus


def read(cells, tested=(), **settings):
    return [row.labels.get("y") for row in settled(cells, tested, **settings).utterances]


@pytest.mark.parametrize("settings", [{}, CLASS, MULTI, {"classes": {"y": ["joy", "fear"]}}])
def test_stray_punctuation_makes_no_class(settings):
    cells = ["joy.", "Joy ,", "joy;", "joy...", '"joy"', "'joy", "“joy”.", "(joy)", "['joy']", "joy]", "joy。", "<joy>"]
    assert read([*cells, "fear", "<NA>"], ["fear."], **settings) == ["joy"] * len(cells) + ["fear", None, "fear"]


@pytest.mark.parametrize("settings", [{}, MULTI])
@pytest.mark.parametrize(
    "classes",
    [
        ["very happy", "happy", "not happy", "happy and calm", "anger", "anger (cold)", "self-pity"],
        ["+", "++", "--", "+/-", "?", "!", ":)", ":(", ":d", "😀"],
        ["-1", "0", "1", "2", "<5", ">5", "5+"],
        ["c", "c++", "c#", "a", "a+", "a-", "joy 1", "joy -1"],
        [str(number) for number in range(20)],
        ["anger", "danger", *["sad", "level1", "happy"] * 10, "mad", "level2", "unhappy"],
    ],
)
def test_real_classes_stay_as_they_are(classes, settings):
    assert read(classes, **settings) == classes and not settled(classes, **settings).notes


def test_what_was_tidied_is_said():
    assert settled(["joy", "joy.", "FEAR"]).notes == ['In y, these labels were tidied: "joy." as "joy".']


def test_a_name_that_params_yaml_gives_keeps_its_punctuation():
    assert read(["joy", "joy.", "neg", "'neg.'"], classes={"y": ["joy", "joy.", "neg."]}) == [
        *("joy", "joy.", "neg.", "neg.")
    ]
    assert read(["joy", "joy.", "glee."], relabel={"y": {"joy.": None, "glee": "joy"}}) == ["joy", None, "joy"]


def test_an_older_models_odd_classes_are_scored_and_a_renaming_ignores_stray_punctuation():
    classes = ("joy", "joy.", "joy fear", "fear", "['fear']", "2.5", "a; b")
    assert read(classes, classes={"y": classes}) == list(classes)
    assert read(["joy fear; joy."], classes={"y": classes[:4]}, **MULTI) == ["joy.; joy fear"]
    assert SingleLabel("y", classes).renamed("Happy.", {"happy": "joy"}) == "joy"
    assert SingleLabel("y", classes).renamed("joy.", {"joy": "fear"}) == "joy."
    assert MultiLabel("y", classes[:4]).renamed("happy., fear", {"happy": "joy"}) == "joy; fear"


@pytest.mark.parametrize("settings", [MULTI, MULTI | {"classes": {"y": ["fear", "joy", "very sad"]}}])
def test_a_multi_label_cell_is_split_between_known_classes(settings):
    cells = ["joy fear", "joy+fear", "fear / joy", "joy and fear.", "joy\nfear", '"joy, fear"', "[joy], [fear]"]
    found = read(["joy", "fear", "very sad", "None.", *cells], ["very sad joy fear"], **settings)
    assert found == ["joy", "fear", "very sad", "none", *["fear; joy"] * len(cells), "fear; joy; very sad"]


@pytest.mark.parametrize("mark", ".,")
def test_many_decimal_numbers_are_ratings(mark):
    corpus = settled([*(one.replace(".", mark) for one in RATINGS), "NA", "-99"], relabel={"y": {"-99": None}})
    assert corpus.kinds == {"y": "continuous"} and "read as continuous" in corpus.notes[0]
    assert [row.labels.get("y") for row in corpus.utterances] == [*RATINGS, None, None]


def test_a_word_among_ratings_is_named():
    with pytest.raises(ScmmError, match='row 42: y is "high"'):
        read([*RATINGS, "high"])


def test_undeclared_ratings_train_as_continuous(workspace):
    workspace.table([row | {"y": number / 7} for number, row in enumerate(text_rows())]).set({"train.tasks": ["y"]})
    assert "pearson" in workspace.run().metrics["test"]["y"]


@pytest.mark.parametrize(
    ("cells", "settings", "row", "ways_out"),
    [
        (["1", "1.5", "2"], {}, 3, ["continuous", "class"]),
        (["1,5", "2,5"], {}, 2, ["continuous", "multilabel", "class"]),
        ([f"{number},{number + 1}" for number in range(28)], {}, 2, ["continuous", "multilabel", "class"]),
        ([str(number) for number in range(21)], {}, 2, ["continuous", "class"]),
        *(
            (["joy", "fear", cell], {}, 4, ["multilabel", "class"])
            for cell in ("joy; fear", "joy, awe", "['joy', 'fear']", "['joy' 'fear']", "[]")
        ),
        *(
            (["joy", "very sad", cell], {}, 4, ["relabel", "multilabel", "class"])
            for cell in ("joy very sad", "very sad/joy", "joy + very sad", "joy joy")
        ),
        *((["joy", "fear", cell], {}, 4, ["relabel", "class"]) for cell in ("joy?", "joy!", "*joy*", "- joy")),
        *((["joy", "fear", cell], {}, 4, ["relabel", "class"]) for cell in ("joy or fear", "joy-fear", "joy. fear")),
        (["very sad", "very sad", "very_sad"], {}, 4, ["relabel", "class"]),
        ([*["disgust"] * 10, "digust"], {}, 12, ["relabel", "class"]),
        (["1", "2", "+1"], {}, 4, ["relabel", "class"]),
        (["joy", "fear", "fear; joy?"], MULTI, 4, ["relabel", "classes"]),
        (["joy", "fear", "joy or fear"], MULTI, 4, ["relabel", "classes"]),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_row_and_lines_that_settle_it(cells, settings, row, ways_out):
    with pytest.raises(ScmmError, match=f"^row {row}: y ") as refusal:
        read(cells, **settings)
    lines = [yaml.safe_load(line) for line in str(refusal.value).splitlines()[1:]]
    assert [line["targets"]["y"] if "targets" in line else next(iter(line)) for line in lines] == ways_out
    for line in lines:
        assert all(read(cells, **settings | line))


def test_ratings_with_a_unit_are_refused():
    with pytest.raises(ScmmError, match=r'row 2: y is "1.0/5", one of 40 different numbers before "/5"'):
        read([f"{one}/5" for one in RATINGS])


@pytest.mark.parametrize("cell", ["#REF!", "Total"])
def test_a_spreadsheets_error_or_total_is_no_class(cell):
    with pytest.raises(ScmmError, match=f'row 3: y is "{cell}"'):
        read(["joy", cell])


def test_a_number_in_round_brackets_may_be_negative_and_is_kept_apart():
    assert read(["1", "(1)"]) == ["1", "(1)"]


def test_numbers_that_relabel_names_are_classes():
    assert read(["1.5", "2.5"], relabel={"y": {1.5: "low", 2.5: "high"}}) == ["low", "high"]


@given(st.text("ab1 ,.()[]<>'+-", max_size=10))
def test_a_bare_name_loses_no_letter_digit_or_sign(name):
    assert [sign for sign in bare_name(name) if sign in "ab1+-"] == [sign for sign in name if sign in "ab1+-"]
