from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyannote.database.util import load_rttm

from scmm import ScmmError
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.rttm import read_rttm, rttm_of

TALK = Path("my talk.mp4")


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.rttm").write_text(text, encoding)
    return [(turn.start, turn.end, turn.speaker) for turn in read_rttm(tmp_path / "a.rttm", TALK)]


def test_pyannote_reads_what_is_written(tmp_path):
    (tmp_path / "a.rttm").write_text(rttm_of(TALK, [Cue(0.5, 2, "", "Speaker 1"), Cue(1.25, 61, "", "Ann")]))
    tracks = load_rttm(tmp_path / "a.rttm")["my_talk"].itertracks(yield_label=True)
    assert [(span.start, span.end, name) for span, _, name in tracks] == [(0.5, 2, "Speaker_1"), (1.25, 61, "Ann")]


@given(
    st.lists(
        st.tuples(st.integers(0, 10**7), st.integers(0, 10**5), st.sampled_from(["a", "关宏宇", "7", "NA"])), min_size=1
    )
)
def test_a_round_trip(tmp_path_factory, turns):
    cues = [Cue(start / 1_000, (start + length) / 1_000, "", name) for start, length, name in sorted(turns)]
    assert read(tmp_path_factory.mktemp("rttm"), rttm_of(TALK, cues)) == [
        (cue.start, cue.end, cue.speaker) for cue in cues
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (";; made by hand\r\n\r\nspeaker\tx\t1\t1,5\t2\t<na>\t<na>\tZoë\r\n", "utf-16"),
        (
            "SPKR-INFO x 1 <NA> <NA> <NA> unknown Zoë <NA>\nSPEAKER my talk 1 0:01.5 2.0 <NA> <NA> Zoë 0.9 <NA>",
            "utf-8-sig",
        ),
        ("SPEAKER other 1 9 1 <NA> <NA> Bob\nSPEAKER clips/My_Talk.wav <NA> 1.5 2 <NA> <NA> Zoë <NA> <NA>", "utf-8"),
    ],
)
def test_as_people_and_other_tools_write_it(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [(1.5, 3.5, "Zoë")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end\n1,2", "has no line such as"),
        ("\nSPEAKER x 1 soon 2 <NA> <NA> a", 'line 2: "soon 2" should be a start and a length'),
        ("SPEAKER x 1 1 -2 <NA> <NA> a", "line 1: .* should be a start"),
        ("SPEAKER x 1 1 2 <NA> <NA> <NA> <NA>", "names no speaker"),
        ("SPEAKER x 1 1 2 <NA> <NA> a\nSPEAKR x 1 3 2 <NA> <NA> a", 'line 2: "SPEAKR" is no kind of record'),
        ("SPEAKER x 1 1", "names no speaker"),
        ("SPEAKER x 1 1 2 <NA> <NA> a\nSPEAKER y 1 1 2 <NA> <NA> a", r"several recordings \(x, y\)"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ScmmError, match=message):
        read(tmp_path, text)


def test_a_name_keeps_its_spaces_and_another_recordings_name_is_mentioned(tmp_path, capsys):
    assert read(tmp_path, "\x1b[1mSPEAKER other 1 1 2 <NA> <NA> Speaker 2") == [(1, 3, "Speaker 2")]
    assert "calls its recording other" in capsys.readouterr().out
