"""Files that only look like a fault, and must be read as they are."""

import pytest

from scmm.pipeline.formats.subtitles import read_subtitles
from scmm.pipeline.formats.tables import read_table
from scmm.pipeline.formats.time_columns import time_columns
from tests.pipeline.formats.test_tables import saved, workbook

KNOWN = ("id", "dialogue", "speaker", "text")
ROWS = [["emotion", "text", "speaker"], *([emotion, f"t{n}", "Ann"] for n, emotion in enumerate(["joy", "fear"] * 2))]


@pytest.mark.parametrize(
    "other",
    [
        [["joy", 2], ["fear", 2]],
        [["label", "meaning", "example"], ["joy", "glad", "Yes!"], ["fear", "afraid", "No!"]],
        [["speaker", "id", "dialogue"], ["Ann", 1, 1]],
    ],
    ids=["counts", "codebook", "speakers"],
)
def test_a_sheet_about_the_table_is_named_and_left_out(tmp_path, capsys, other):
    assert len(read_table(workbook(tmp_path, ROWS, other), ["emotion"], KNOWN).rows) == 4
    assert 'and not "Sheet2"' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        ("id,text,emotion,emotion2\n1,hi,joy,anger\n2,yo,anger\n", "emotion", ["joy", "anger"]),
        ('id,text,emotion\n1,hi,joy\n2,"Well, fine\n2, 3, go",fear\n', "text", ["hi", "Well, fine\n2, 3, go"]),
    ],
)
def test_a_short_row_or_a_cell_of_two_lines_that_is_meant(tmp_path, content, column, values):
    assert [row[column] for row in read_table(saved(tmp_path, content), ["emotion"], KNOWN).rows] == values


@pytest.mark.parametrize(
    ("lines", "are_times"),
    [("from,to;1,2;2,1", False), ("from,to;1,2;1,2", False), ("to,x;1,a;2,b", False), ("from,to;0,2;2,5", True)],
)
def test_from_and_to_may_be_numbered_people(tmp_path, lines, are_times):
    content = "".join(f"{line},text\n" if not n else f"{line},hi\n" for n, line in enumerate(lines.split(";")))
    assert bool(time_columns(read_table(saved(tmp_path, content), ["text"]))) == are_times


def cues(folder, texts):
    blocks = (f"0:00:{2 * n:02},000 --> 0:00:{2 * n + 1:02},000\n{text}" for n, text in enumerate(texts))
    (folder / "a.srt").write_text("\n\n".join(blocks))
    return [(cue.speaker, cue.text) for cue in read_subtitles(folder / "a.srt")]


@pytest.mark.parametrize(
    "texts",
    [
        ["- [Laughs] That is funny.", "Is it?"],
        ["Hello.", "- [Door Bangs] Who is there?", "Me."],
        ["so", "sorry", "sorry about that"],
        ["Stop.", "Why?", "Because.", "No", "No, no", "No, no, no!", "Fine."],
    ],
)
def test_sounds_are_no_speakers_and_lines_that_start_alike_are_all_said(tmp_path, texts):
    assert cues(tmp_path, texts) == [("", text) for text in texts]


def test_a_label_for_an_unseen_speaker_does_not_pass_to_the_reply(tmp_path):
    texts = ["JOHN: Hello.", "Hi, John.", "Come in.", "MARY: Wait!", "What?", "JOHN: Nothing.", "Good.", "MARY: Go."]
    assert [speaker for speaker, _ in cues(tmp_path, texts)] == ["JOHN", "", "", "MARY", "", "JOHN", "", "MARY"]
