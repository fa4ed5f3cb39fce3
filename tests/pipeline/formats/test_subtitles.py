import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.subtitles import read_subtitles
from scmm.pipeline.prediction.answers import Prediction
from scmm.pipeline.prediction.outputs import write_output

SRT = "1\n00:00:01,000 --> 00:00:03,500\nIt’s <i>fine</i>,\nreally.\n\n2\n00:01:04,250 --> 00:01:05,000\n42\n"
VTT = """WEBVTT - a title

NOTE by hand
over two lines

intro
00:01.000 --> 00:03.500 align:start
<c.loud>It’s</c> fine,<00:02.000> really.

NOTE again

01:04.250 --> 01:05.000
42
"""
CUES = [Cue(1, 3.5, "It’s fine, really."), Cue(64.25, 65, "42")]


def read(folder, content, name="a.srt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_subtitles(folder / name)


@pytest.mark.parametrize(
    "content",
    [
        SRT,
        SRT.replace("\n", "\r\n").encode("utf-8-sig"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n", "\n\n"),
        SRT.encode("utf-16"),
        SRT.replace("\n\n", "\n"),
        SRT.replace(",000", ".000").replace(" --> ", "->").replace("00:0", "0:0"),
        "A title\n\n" + SRT.replace("It’s", "{\\an8}It’s"),
        "\n\n".join(reversed(SRT.split("\n\n"))),
    ],
)
def test_srt_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == CUES


def test_vtt_with_notes_names_and_styles(tmp_path):
    assert read(tmp_path, VTT, "a.VTT") == CUES


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["<v Mary Jo>Hi.</v>", "Look: a bird."], [("Mary Jo", "Hi."), ("", "Look: a bird.")]),
        (["Ann: Hi.", "关宏宇：你好", "At 10:30."], [("Ann", "Hi."), ("关宏宇", "你好"), ("", "At 10:30.")]),
        (
            ["[SPEAKER_00]: Hi.", "Ann Lee (she/her): Hi.", "Lee, Bob: Hi.", "Well, look: no."],
            [("SPEAKER_00", "Hi."), ("Ann Lee (she/her)", "Hi."), ("Lee, Bob", "Hi."), ("", "Well, look: no.")],
        ),
        (["<v Ann>Yes,</v>\n<v Ann>yes!</v>\n<v Bob>No,<br>no,\\Nno."], [("Ann", "Yes, yes!"), ("Bob", "No, no, no.")]),
    ],
)
def test_speakers(tmp_path, texts, expected):
    content = "".join(f"00:0{n}.000 --> 00:0{n}.500\n{text}\n\n" for n, text in enumerate(texts))
    assert [(cue.speaker, cue.text) for cue in read(tmp_path, content, "a.vtt")] == expected


@pytest.mark.parametrize("timing", ["00:01:04,250 --> soon", "00:01:04,250 00:01:05,000", "00:01:74,250 --> 1:05,0"])
def test_mistyped_times_are_refused_with_their_line(tmp_path, timing):
    with pytest.raises(ScmmError, match=r"a\.srt, line 7"):
        read(tmp_path, SRT.replace("00:01:04,250 --> 00:01:05,000", timing))


@given(st.lists(st.tuples(st.integers(0, 10**7), st.text("ab<>&-/ \n:1")), min_size=1, max_size=5))
def test_written_subtitles_read_back(tmp_path_factory, cues):
    folder, cues = tmp_path_factory.mktemp("vtt"), sorted(cues, key=lambda cue: cue[0])
    verdict = {"t": "x"}, {"t": {"x": 1}}, ()
    answers = [Prediction("", "", at / 1e3, at / 1e3 + 1, "", text, *verdict) for at, text in cues]
    write_output(folder / "a.vtt", answers, folder / "a.mp4")
    expected = [(at / 1e3, " ".join(f"[x 100%] {text}".split())) for at, text in cues]
    assert [(cue.start, cue.text) for cue in read_subtitles(folder / "a.vtt")] == expected


def test_text_is_not_taken_for_a_name_or_for_times(tmp_path):
    content = "WEBVTT\n\n00:01.000 --> 00:02.000\n \nhello\n\n00:02.000 --> 00:03.000\n5 -> 10 million.\n"
    assert read(tmp_path, content, "a.vtt") == [Cue(1, 2, "hello"), Cue(2, 3, "5 -> 10 million.")]


def test_rolling_captions_give_each_line_once(tmp_path):
    cues = [
        "00:00.000 --> 00:01.990\n \ni<00:00.500><c> hate</c><00:01.000><c> this</c>",
        "00:01.990 --> 00:02.000\ni hate this\n ",
        "00:02.000 --> 00:03.990\ni hate this\nno<00:02.500><c> no</c>",
        "00:03.990 --> 00:04.000\nno no\n ",
        "00:04.000 --> 00:05.000\nno no\nno<00:04.500><c> no</c>",
        "00:05.000 --> 00:06.000\nno no\nsaid anew",
    ]
    found = read(tmp_path, "\n\n".join(["WEBVTT", *cues]), "a.vtt")
    assert [(cue.start, cue.text) for cue in found] == [
        (0, "i hate this"),
        (2, "no no"),
        (4, "no no"),
        (5, "no no said anew"),
    ]
