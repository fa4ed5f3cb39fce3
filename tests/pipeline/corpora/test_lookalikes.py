"""A column that looks like a field is read or refused, and turns are in order of time."""

import pandas as pd
import pytest
from ruamel.yaml import YAML

from scmm import ScmmError
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.formats.values import parse_time
from tests.pipeline.corpora.reading import read_corpus, read_rows
from tests.pipeline.corpora.test_mapping import lines, save, splits

TEXTS = [f"Line {n}" for n in range(12)]


def advice(root, rows=None, **settings):
    """The settings that end the refusal, which are its indented lines."""
    with pytest.raises(ScmmError) as refusal:
        read_rows(root, rows, **settings) if rows else read_corpus(root, **settings)
    return YAML(typ="safe").load("\n".join(line for line in str(refusal.value).splitlines() if line[0] == " "))


def case(shared, name):
    folder = shared.parent / "cases/corpora" / name
    config = load_config(folder / "params.yaml")
    return {"root": folder / "corpus", "tasks": config.train.tasks, "targets": config.corpus.targets}


def spans(manifest):
    return [(row.clips["audio"].span.start, row.clips["audio"].span.end) for row in manifest.utterances]


def test_the_shared_cases_that_are_read(shared):
    def read(name):
        return read_corpus(**case(shared, name))[0]

    assert [start for start, _ in spans(read("rows-by-tier"))] == [0.1, 1.1, 2.1, 3.1, 4.1, 5.1] * 4
    assert spans(read("pandas-timedelta")) == [(n / 2, round(n / 2 + 0.4, 1)) for n in range(12)]
    assert spans(read("timedelta-other-header")) == [(0.5, 1)] * 12
    turns = [(row.dialogue, row.turn) for row in read("dialogue-id-header").utterances]
    assert turns == [(str(dialogue), turn) for dialogue in range(4) for turn in range(3)]
    assert splits(read("json-lines")) == [6, 3, 3]


def test_the_shared_cases_that_are_refused_load_with_the_refusals_lines(shared):
    def settled(name):
        settings = advice(**case(shared, name))
        return settings, read_corpus(**case(shared, name), **settings)[0]

    settings, manifest = settled("split-named-mode")
    assert settings["columns"]["split"] == "mode" and splits(manifest) == [24, 8, 8]
    assert splits(read_corpus(**case(shared, "split-named-mode"), columns={"split": "mode"})[0]) == [24, 8, 8]
    assert settled("two-test-sets")[0] == {"split": {"names": {"Test1": "test", "Test2": "test"}}}
    settings, manifest = settled("file-header")
    assert settings == {"columns": {"media": "file"}} and len(spans(manifest)) == 12


@pytest.mark.slow
def test_real_tables_are_not_doubted(shared):
    assert splits(read_corpus(shared / "emobank", tasks=("valence",))[0]) == [8_062, 1_000, 1_000]
    assert len(read_corpus(shared / "xed", tasks=("emotions",), targets={"emotions": "multilabel"})[0].utterances) > 1


@pytest.fixture
def root(tmp_path):
    (tmp_path / "clips").mkdir()
    for n in range(12):
        (tmp_path / f"clips/c{n}.wav").write_text(str(n))
    return tmp_path


CLIPS = [f"clips/c{n}.wav" for n in range(12)]
THREES = [n // 3 for n in range(12)]


@pytest.mark.parametrize(
    ("cells", "columns"),
    [
        ({"split": None, "Teil": ["TRAIN", "train", "val", "test"]}, {"split": "teil"}),
        ({"split": None, "usage": ["Training", "PublicTest"]}, {"split": "usage"}),
        ({"split": None, "is_test": [0, 1]}, {"split": "is_test"}),
        ({"Scene": [1, 1, 2, 2], "Season": [n // 4 for n in range(12)]}, {"dialogue": ["scene", "season"]}),
        ({"split": None, "video_id": THREES}, {"dialogue": "video_id"}),
        ({"dialogue": THREES, "xmin": [2, 0, 1], "xmax": [3, 1, 2]}, {"start": "xmin", "end": "xmax"}),
        ({"media": CLIPS[0], "timestamp": list(range(12))}, {"start": "timestamp", "end": "COLUMN"}),
        ({"conv_id": [1, 2, 3]}, {"dialogue": "conv_id"}),
        ({"Gespräch": THREES, "speaker": ["A", "B"]}, {"dialogue": "gespräch"}),
        ({"block": THREES, "turn": [0, 1, 2]}, {"dialogue": "block"}),
        ({"dialogue": THREES, "Utterance_ID": [2, 0, 1]}, {"turn": "utterance_id"}),
        ({"Datei": CLIPS}, {"media": "datei"}),
        ({"key": [f"c{n}" for n in range(12)]}, {"media": "clips/{key}.wav"}),
        ({"video": "a.mp4", "text": TEXTS, "Ton": CLIPS}, {"audio": "ton"}),
        ({"media": CLIPS, "von": "0:01", "bis": "0:02"}, {"start": "von", "end": "bis"}),
        ({"media": CLIPS, "t0": 0.5, "t1": 1}, {"start": "t0", "end": "t1"}),
        ({"media": CLIPS[0], "bis": list(range(1, 13)), "von": list(range(12))}, {"start": "von", "end": "bis"}),
        ({"media": CLIPS[0], "start_ms": 500, "bis": list(range(1, 13))}, {"end": "bis"}),
    ],
)
def test_a_lookalike_is_refused_with_its_line_and_null_settles_it(root, cells, columns):
    rows = lines(12, **{"text": TEXTS} | cells)
    assert advice(root, rows)["columns"] == columns
    if "turn" not in cells:
        assert len(read_rows(root, rows, columns=dict.fromkeys(columns))[0].utterances) == 12


@pytest.mark.parametrize(
    "cells",
    [
        {"split": None, "mode": ["read", "acted"], "check": ["valid", "invalid"], "fold": THREES},
        {"split": None, "topic": ["the train to Rome", "work", "a test of wills"]},
        {"speaker": ["A", "B", "C", "D"], "gender": ["f"] * 6 + ["m"] * 6, "conversation_id": list(range(12))},
        {"media": CLIPS, "valence": 1, "arousal": 2, "duration": 3, "recorded": "12:30"},
        {"media": CLIPS, "episode_start": "0:10:01", "episode_end": "0:10:02"},
        {"media": CLIPS[:2], "rating": [1, 2, 3], "age": 30, "reaction_time": 2, "session": THREES},
        {"source": "elsewhere.mp4", "id": [f"c{n}" for n in range(12)]},
    ],
)
def test_other_columns_are_left_alone(root, cells):
    assert len(read_rows(root, lines(12, text=TEXTS, **cells))[0].utterances) == 12


def test_one_refusal_names_everything_and_keeps_what_was_set(root):
    cells = {
        "Utterance": TEXTS,
        "Label": "joy",
        "Set": ["train", "Test2"],
        "Scene_ID": THREES,
        "wav": CLIPS,
        "Who": "A",
    }
    rows = lines(12, split=None, emotion=None, **cells, t0=0, t1=1)
    columns = {"emotion": "COLUMN", "split": "set", "dialogue": "scene_id", "media": "wav", "start": "t0", "end": "t1"}
    assert advice(root, rows, columns={"speaker": "Who"}, split={"seed": 3}) == {
        "columns": columns | {"speaker": "Who", "text": "utterance"},
        "split": {"seed": 3, "names": {"Test2": "test"}},
    }


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        ({"media": "a.wav"}, [0, 2, 1, 3]),
        ({}, [0, 2, 1, 3]),
        ({"start": None, "end": None, "onset": [0, 4, 2, 6], "offset": [1, 5, 3, 7]}, [0, 2, 1, 3]),
        (
            {"start": None, "end": None, "media": CLIPS, "episode_start": [0, 4, 2, 6], "episode_end": [1, 5, 3, 7]},
            [0, 2, 1, 3],
        ),
        ({"media": ["ann.wav", "ann.wav", "bob.wav", "bob.wav"]}, [0, 2, 1, 3]),
        ({"media": "a.wav", "start": [4, "", 2, 2], "end": [5, "", 9, 3]}, [2, 1, 3, 0]),
        ({"media": "a.wav", "turn": [0, 1, 2, 3]}, [0, 1, 2, 3]),
        # Each part of a recording, and each clip, has a clock of its own.
        (
            {
                "media": ["1.wav", "1.wav", "2.wav", "2.wav"],
                "speaker": ["A", "B"],
                "start": [4, 0, 2, 6],
                "end": [5, 1, 3, 7],
            },
            [1, 0, 2, 3],
        ),
        ({"media": CLIPS, "start": [0.3, 0.1, 0.2, 0], "end": 2}, [0, 1, 2, 3]),
        ({"start": [0.3, 0.1, 0.2, 0], "end": 2}, [0, 1, 2, 3]),
    ],
)
def test_turns_are_in_order_of_time_on_one_clock(tmp_path, cells, order):
    timed = {"dialogue": "d", "speaker": list("AABB"), "start": [0, 4, 2, 6], "end": [1, 5, 3, 7], "text": TEXTS}
    rows = lines(**timed | cells)
    found = read_rows(tmp_path, [*rows, rows[0] | {"split": "dev", "dialogue": "e"}])[0].utterances[:4]
    assert [(row.id, row.text) for row in found] == [(f"d_{turn}", TEXTS[n]) for turn, n in enumerate(order)]


@pytest.mark.parametrize("seconds", [0, 0.4, 83.000001, 90_061.5, 200_000])
def test_timedeltas_are_times(seconds):
    delta = pd.Timedelta(seconds=seconds).round("us")
    for written in (str(delta), delta.isoformat(), str(delta.to_pytimedelta())):
        assert parse_time(written) == pytest.approx(seconds, abs=1e-7)
    assert parse_time(str(-delta - pd.Timedelta(seconds=1))) is None


@pytest.mark.parametrize(
    "values",
    [
        ["tr", "va", "te"],
        ["trn", "devel", "tst"],
        ["Training", "PublicDev", "PrivateTest"],
        ["training data set", "dev data set", "test data set"],
    ],
)
def test_other_names_of_the_splits_are_asked_about(tmp_path, values):
    rows = lines(12, split=None, text=TEXTS, part=values)
    manifest = read_rows(tmp_path, rows, **advice(tmp_path, rows))[0]
    assert [row.split for row in manifest.utterances] == ["train", "dev", "test"] * 4


def test_names_of_corpora_languages_and_groups_are_no_split(tmp_path):
    rows = lines(12, split=None, text=TEXTS, dataset=["meld", "iemocap"], language=["en", "tr", "te"], set=THREES)
    assert len(read_rows(tmp_path, rows, split={"by": "set"})[0].utterances) == 12


def test_the_one_table_called_train_may_hold_a_split(tmp_path):
    save(tmp_path, "train.csv", mode=["train", "train", "dev", "test"])
    assert splits(read_corpus(tmp_path, **advice(tmp_path))[0]) == [2, 1, 1]
    assert splits(read_corpus(tmp_path, columns={"split": None})[0]) == [3, 1, 0]


def test_names_of_splits_need_a_split(tmp_path):
    split = {"names": {"A": "train", "B": "test"}}
    assert advice(tmp_path, lines(split=None, g=["A", "B"]), split=split) == {"columns": {"split": "g"}}
    assert advice(tmp_path, lines(split=None), split=split) == {"columns": {"split": "COLUMN"}}


def test_a_dialogue_under_a_short_header_or_shown_by_unmapped_speakers(tmp_path):
    assert [row.turn for row in read_rows(tmp_path, lines(12, text=TEXTS, dlg_id=THREES))[0].utterances] == [
        0,
        1,
        2,
    ] * 4
    rows = lines(12, text=TEXTS, group=THREES, Speaker_ID=["A", "B"])
    assert advice(tmp_path, rows)["columns"] == {"dialogue": "group", "speaker": "speaker_id"}


def test_the_advice_gives_each_split_its_own_files(tmp_path):
    for split in ("train", "dev", "test"):
        save(tmp_path, f"{split}/metadata.csv", file_name=[f"{n}.wav" for n in range(4)])
        for n in range(4):
            (tmp_path / f"{split}/{n}.wav").write_text(f"{split} {n}")
    rows = read_corpus(tmp_path, **advice(tmp_path))[0].utterances
    assert [row.clips["audio"].file for row in rows] == [f"{row.split}/{row.text[-1]}.wav" for row in rows]


@pytest.mark.parametrize(
    "cells",
    [
        {"span": [f"{n}.0-{n}.5" for n in range(12)]},
        {"timestamp": [f"[{n}, {n}.5]" for n in range(12)]},
        {"cue": [f"00:00:{n:02},000 --> 00:00:{n:02},500" for n in range(12)]},
        {"start": list(range(12)), "length": 0.5},
    ],
)
def test_a_range_or_a_length_in_a_shared_file_is_asked_about(root, cells):
    rows = lines(12, text=TEXTS, media=CLIPS[0], age="18-25", reaction_time="1,25", **cells)
    assert spans(read_rows(root, rows, **advice(root, rows))[0]) == [(n, n + 0.5) for n in range(12)]


def test_a_clip_with_several_labels_is_a_repeat_though_no_column_names_the_raters(root):
    rows = lines(12, split=None, media=[CLIPS[n] for n in THREES])
    with pytest.raises(ScmmError, match=r"add one that numbers.*corpus\.columns\.annotator"):
        read_rows(root, rows)
    assert len(read_rows(root, rows, columns={"annotator": None})[0].utterances) == 12
