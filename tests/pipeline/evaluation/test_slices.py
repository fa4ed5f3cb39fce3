"""`evaluate.by`: which rows a slice has, and that it is scored like the whole."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Clip, Manifest, Utterance
from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.evaluation import slices
from scmm.pipeline.evaluation.metrics import score_all
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.evaluation.slices import check_slices, score_slices, slicing_of, write_slices
from tests.workspace import read_csv, text_rows


def manifest_of(kind="class", **columns):
    """A test row for each cell of the columns. `y` is the label."""
    rows = []
    for number, cells in enumerate(zip(*columns.values(), strict=True)):
        own = dict(zip(columns, cells, strict=True))
        plain = own.pop("dialogue", "d"), 3 * number, own.pop("speaker", ""), own.pop("text", "")
        labels = {"y": label} if (label := own.pop("y", "a")) else {}
        rows.append(Utterance(f"u{number}", "test", *plain, labels=labels, extra={k: v for k, v in own.items() if v}))
    further = tuple(name for name in columns if name not in ("dialogue", "speaker", "text", "y"))
    return Manifest(rows, {"y": () if kind == "continuous" else ("a", "b", "c")}, further, kinds={"y": kind})


def answers(manifest, cells, seed=0):
    task, rows = manifest.task("y"), np.arange(len(manifest.utterances))
    return Predictions.decided("test", task, seed, 0, rows, manifest.labels("y"), task.encode(cells))


def values(name, manifest):
    slicing = slicing_of(name, manifest.task("y"), manifest)
    return [slicing.values[number] if number >= 0 else None for number in slicing.numbers]


def test_the_shifts_scores_are_those_worked_out_by_hand():
    dialogue, speaker, label, answer, expected = zip(
        ("1", "Ann", "a", "c", None),
        ("1", "Bob", "b", "c", None),  # it differs from the turn before, but that is Ann's
        ("1", "ANN", "a", "a", "no shift"),
        ("1", "Bob", "a", "a", "shift"),
        ("1", "Ann", "b", "a", "shift"),
        ("1", "Ann", "", "c", None),
        ("1", "Ann", "c", "a", None),  # her last turn has no label
        ("1", "", "a", "c", None),
        ("1", "", "b", "c", None),  # it may be anyone's
        ("2", "Bob", "c", "a", None),  # another dialogue
        ("2", "Bob", "b", "b", "shift"),
        ("2", "Bob", "b", "c", "no shift"),
        strict=True,
    )
    manifest = manifest_of(dialogue=dialogue, speaker=speaker, y=label)
    assert values("shift", manifest) == list(expected)
    shift, same = (one.scores for one in score_slices([answers(manifest, answer)], manifest, ["shift"]))
    # Shifts: a has 1 row and an F1 of 2·1 / (1 + 2), and b has 2 rows and 2·1 / (2 + 1). The others: 1 and 0.
    assert (shift.support, shift.means["weighted_f1"]) == (3, pytest.approx(2 / 3))
    assert (same.support, same.means["weighted_f1"]) == (2, pytest.approx(1 / 2))


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [
        ("multilabel", ["a; b", "a; b", "a", "none", "none"], [None, "no shift", "shift", "shift", "no shift"]),
        ("continuous", ["1", "1", "1.1", "5", ""], [None, "no shift", "small shift", "large shift", None]),
    ],
)
def test_sets_and_ratings_shift_too(kind, labels, expected):
    manifest = manifest_of(kind, speaker="sssss", y=labels)
    assert values("shift", manifest) == expected
    found = score_slices([answers(manifest, [one or "0" for one in labels])], manifest, ["shift"])
    assert {one.value: one.scores.support for one in found} == {one: expected.count(one) for one in expected if one}


def test_a_slice_has_the_scores_and_intervals_that_its_rows_would_have_alone():
    random = np.random.default_rng(0)
    labels, first, second = random.choice(["a", "b", "c"], (3, 200)).tolist()
    dialogues, rooms = [str(row // 10) for row in range(200)], random.choice(["x", "y"], 200)
    whole = manifest_of(dialogue=dialogues, y=labels, room=rooms.tolist())
    part = manifest_of(dialogue=dialogues, y=np.where(rooms == "x", labels, "").tolist())
    found = score_slices([answers(whole, first), answers(whole, second, 1)], whole, ["room"])
    (found,) = (one.scores for one in found if one.value == "x")
    (alone,) = score_all([answers(part, first), answers(part, second, 1)], part, None)
    assert found.means == alone.means and found.support == (rooms == "x").sum()
    assert found.resampled["macro_f1"].interval == alone.resampled["macro_f1"].interval


def test_positions_count_turns_and_lengths_count_words_in_any_script():
    manifest = manifest_of(dialogue="1" * 7 + "2", y="a" * 8)
    assert values("position", manifest) == ["1", "2", *["3 to 5"] * 3, *["6 to 10"] * 2, "1"]
    texts = {"": "0", "...": "0", "Oh - no !": "1 to 2", "I don't know": "3 to 5", "a " * 21: "21 or more"}
    texts |= {
        "你好，我是关宏宇。": "6 to 10",
        "OKです": "3 to 5",
        "วันนี้อากาศดีมาก": "3 to 5",
        "안녕하세요 여러분": "1 to 2",
    }
    assert values("length", manifest_of(text=list(texts))) == list(texts.values())


def test_few_numbers_go_in_their_order_and_many_into_ranges():
    manifest = manifest_of(season=["10", "2", "2.0", "NA", "", "-1"])
    found = score_slices([answers(manifest, "a" * 6)], manifest, ["season"])
    assert [(one.value, one.scores.support) for one in found] == [("-1", 1), ("2", 2), ("10", 1), ("(empty)", 2)]
    numbers = [str(number) for number in range(1, 101)]
    fifths = [f"{start} to {start + 19}" for start in range(1, 101, 20) for _ in range(20)]
    assert values("age", manifest_of(age=numbers)) == fifths
    assert values("speaker", manifest_of(speaker=numbers)) == numbers


def test_names_go_by_their_count_in_any_case_and_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "_MOST_VALUES", 3)
    manifest = manifest_of(Room=["", "", "=A(1)", "=A(1)", "hall", "Hall", "Hall", "x", "y"])
    write_slices(file := tmp_path / "slices.csv", score_slices([answers(manifest, "a" * 9)], manifest, ["room"]))
    found = {line["value"]: line["rows"] for line in read_csv(file)}
    assert list(found.items()) == [("Hall", "3"), ("(empty)", "2"), ("'=A(1)", "2"), ("(others)", "2")]
    assert "=A(1)" in set(read_result(file, ["value"]).value)


def test_every_column_of_the_manifest_can_be_named():
    manifest = manifest_of(y="ab", length=["long", "short"])
    manifest.utterances[0].clips["audio"] = Clip("a.wav")
    expected = {"y": ["a", "b"], "label.y": ["a", "b"], "turn": ["0", "3"], "id": ["u0", "u1"]}
    expected |= {"column.length": ["long", "short"], "audio.file": ["a.wav", "(empty)"]}
    check_slices(list(expected), manifest)
    assert {name: values(name, manifest) for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Seasn", 'no column "seasn". Did you mean "season".*shift, position, length, speaker'),
        ("shift", "no speaker has two turns"),
        ("SPEAKER", "no row has a speaker"),
        ("length", "no row has a text"),
    ],
)
def test_what_the_corpus_lacks_is_refused(name, message):
    with pytest.raises(ScmmError, match=message):
        check_slices(make_config({"evaluate": {"by": name}}).evaluate.by, manifest_of(season="12"))


def test_a_mistyped_name_is_refused_before_any_extraction(workspace):
    with pytest.raises(ScmmError, match=r'evaluate\.by: the corpus has no column "shfit". Did you mean "shift"'):
        workspace.table(text_rows()).set({"evaluate.by": "shfit"}).run("prepare")


@pytest.mark.slow
def test_with_seeds_and_folds_the_file_has_scikit_learns_scores(workspace):
    rows = [row | {"emotion": "joy"} if number % 5 == 0 else row for number, row in enumerate(text_rows(18, 5))]
    settings = {"train.seeds": [0, 1], "corpus.split.folds": 2, "model.name": "linear", "evaluate.by": ["Shift"]}
    workspace.table(rows).set(settings).run()
    last, shifts = {}, {}
    for row in workspace.manifest.utterances:
        if before := last.get(row.dialogue):
            shifts[row.id] = "no shift" if before == row.labels["emotion"] else "shift"
        last[row.dialogue] = row.labels["emotion"]
    lines = [one for one in read_csv(workspace.folders.results / "slices.csv") if one["measure"] == "weighted_f1"]
    assert list(lines[0]) == ["split", "task", "by", "value", "rows", "measure", "score", "low", "high"]
    assert {one["value"] for one in lines if one["split"] == "test"} == {"shift", "no shift"}
    for line in (one for one in lines if one["split"] == "test"):
        networks = {}
        for one in workspace.predictions:
            if one["split"] == "test" and shifts.get(one["id"]) == line["value"]:
                networks.setdefault(one["seed"], []).append((one["label"], one["prediction"]))
        scores = [metrics.f1_score(*zip(*pairs, strict=True), average="weighted") for pairs in networks.values()]
        assert float(line["low"]) <= float(line["score"]) == pytest.approx(np.mean(scores), abs=1e-9)
        assert int(line["rows"]) == list(shifts.values()).count(line["value"])


@pytest.mark.slow
def test_scoring_imports_no_pytorch():
    code = "import sys, scmm.pipeline.evaluation.results; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
