import pytest

from scmm import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.prediction.answers import Ensemble
from scmm.pipeline.prediction.utterances import read_utterances
from tests.media import tone, write_media
from tests.workspace import write_table


def read(folder, *changes):
    (folder / "a.mp4").touch()
    rows = [{"start": n, "end": n + 1, "text": f"t{n}"} | change for n, change in enumerate(changes)]
    write_table(folder / "t.csv", rows)
    return read_utterances(folder / "a.mp4", folder / "t.csv", None)


def test_rows_are_in_order_of_time_and_splits_are_apart(tmp_path):
    assert [row.text for row in read(tmp_path, {}, {"start": 8, "end": 9}, {})] == ["t0", "t2", "t1"]
    rows = read(tmp_path, *({"split": ("train", "test")[n % 2], "dialogue": 0, "turn": n // 2} for n in range(4)))
    assert [row.text for row in rows] == ["t0", "t2", "t1", "t3"] and len({row.dialogue for row in rows}) == 2


def test_other_recordings_rows_are_left_out(tmp_path):
    assert [row.text for row in read(tmp_path, {"media": "b.mp4"}, {"media": "clips\\a.mp4"})] == ["t1"]


def test_folders_tell_recordings_of_one_name_apart(tmp_path):
    rows = read(tmp_path, {"media": "other/a.mp4"}, {"media": "a.mp4"}, {"media": "./a.wav"})
    assert [row.text for row in rows] == ["t1", "t2"]


def test_words_under_another_header_are_not_lost_in_silence(tmp_path, capsys):
    read(tmp_path, {"text": "", "wording": "Hello."})
    assert "no words under the header text" in "".join(capsys.readouterr())


def test_an_answer_names_its_row(tmp_path):
    rows = read(tmp_path, {"start": 8, "end": 9, "id": "late"}, {})
    assert [Ensemble([], "").answer(row, 0, {}).id for row in rows] == ["t.csv, row 3", "late"]


def test_a_row_of_no_length_keeps_its_place(tmp_path):
    found = Ensemble([], "").answer(read(tmp_path, {"start": 2, "end": 2})[0], 0, {})
    assert (found.file, found.start, found.end) == ("a.mp4", 2, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{}, {"end": "n/a"}], "row 3: end is .* needs both its times"),
        ([{"turn": 1}, {"turn": 1}], "row 3: turn 1 of this dialogue is already in t.csv, row 2"),
        ([{"dialogue": "d"}, {}], "row 3: dialogue is empty"),
        ([{"media": "b.mp4"}, {"media": "c.mp4"}], "no row names a.mp4"),
        ([{"media": "one/a.mp4"}, {"media": "two/a.mp4"}], "names a in several folders"),
    ],
)
def test_a_doubtful_row_is_refused(tmp_path, changes, message):
    with pytest.raises(ScmmError, match=message):
        read(tmp_path, *changes)


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize(
    "times", [{"Start Time": (0.5, 2), "End Time": (1.5, 3)}, {"onset_ms": (500, 2_000), "duration": (1, 1)}]
)
def test_times_under_other_headers_cut_the_media(tmp_path, times, is_folder):
    media = write_media(tmp_path / "a.wav", sound=tone(300, 4))
    rows = [{"media": "a.wav", "text": "x"} | {name: pair[n] for name, pair in times.items()} for n in range(2)]
    write_table(tmp_path / "t.csv", rows)
    found = read_utterances(tmp_path if is_folder else media, tmp_path / "t.csv", None)
    assert [row.clips["audio"].span for row in found] == [Span(0.5, 1.5), Span(2, 3)]
