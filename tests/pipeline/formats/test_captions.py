"""What a viewer reads: markup, repeats and speakers, as transcription tools write them."""

import contextlib

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.subtitles import read_subtitles


def clock(seconds, mark):
    milliseconds = round(seconds * 1000)
    return f"00:{milliseconds // 60_000:02}:{milliseconds // 1000 % 60:02}{mark}{milliseconds % 1000:03}"


def read(folder, cues, suffix="srt", newline="\n"):
    mark, head = (".", "WEBVTT\n\n") if suffix == "vtt" else (",", "")
    blocks = (f"{n}\n{clock(a, mark)} --> {clock(b, mark)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))
    (folder / f"a.{suffix}").write_text(head + "".join(blocks), "utf-8", newline=newline)
    return read_subtitles(folder / f"a.{suffix}")


def in_turn(texts, start=0, gap=0):
    return [(start + n, start + n + 1 - gap, text) for n, text in enumerate(texts)]


def spoken(folder, texts):
    return [f"{cue.speaker}|{cue.text}" for cue in read(folder, in_turn(texts))]


LINES = [(str(n % 2), f"Line {n}.") for n in range(4)]
CASES = {
    "word-by-word.srt": [("", "That went rather well"), ("", "It did.")],
    "numbered-speakers.srt": [(f"speaker {n}", text) for n, text in LINES],
    "long-names.vtt": [(("Guest", "Host @ Example Trading Co. [Room 2]")[int(n)], text) for n, text in LINES],
    "empty-cue.srt": [("", "First."), ("", "Last.")],
    "hard-space.srt": [("", "Ten pounds, please.")],
    "ruby.vtt": [("", "今日は晴れ")],
}


@pytest.mark.parametrize("name", CASES)
def test_shared_cases(shared, name):
    cues = read_subtitles(shared.parent / "cases" / "transcripts" / name)
    assert [(cue.speaker, cue.text) for cue in cues] == CASES[name]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (r"{\an8}Ten\hpounds,\Nplease,\nsir.", "Ten pounds, please, sir."),
        (r"Open C:\new or D:\home.", r"Open C:\new or D:\home."),
        ("&lt;i&gt; Q&notes &amp;&nbsp;it&#39;s&lrm;", "<i> Q&notes & it's"),
        ("\u202bשלום\u200f\u202c \u2068می\u200cروم\u2069", "שלום می\u200cروم"),
        ("<ruby>今日<rp>(</rp><rt>きょう</rt><rp>)</rp></ruby>は", "今日は"),
        ("<ruby>今<rt.small>きょ</rt>日<rt>う</ruby>は<ruby>晴<RT>は", "今日は晴"),
        (r"{\k20}Ka{\kf30}ra<00:00.500><span a='b'>o</span>{b}ke{/b}", "Karaoke"),
        ("\x1b[32mGreen\x1b[0m", "Green"),
        ("1 < 2 and 8 >> 1 {sic}", "1 < 2 and 8 >> 1 {sic}"),
    ],
)
def test_markup_is_not_read(tmp_path, written, expected):
    assert spoken(tmp_path, [written]) == [f"|{expected}"]


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
@pytest.mark.parametrize("empty", ["", " \t", "<i> </i>", r"{\an8}\h\N", "&nbsp;\u200b", "<v Ann></v>", "Speaker 1:"])
def test_an_empty_cue_is_no_utterance(tmp_path, empty, suffix):
    assert [(cue.start, cue.text) for cue in read(tmp_path, in_turn(["a", empty, "b"]), suffix)] == [(0, "a"), (2, "b")]
    with pytest.raises(ScmmError, match="no text in any cue"):
        read(tmp_path, in_turn([empty]), suffix)


def each_word(template):
    return lambda words, n: " ".join([*words[:n], template.format(words[n]), *words[n + 1 :]])


STYLES = {
    "underline": each_word("<u>{}</u>"),
    "bold": each_word("<b>{}</b>"),
    "italic": each_word("<i>{}</i>"),
    "font": each_word('<font color="#00ff00">{}</font>'),
    "class": each_word("<c.now>{}</c>"),
    "override": each_word(r"{{\c&H00FFFF&}}{}{{\r}}"),
    "karaoke": each_word(r"{{\k50}}{}"),
    "inside italics": lambda words, n: f"<i>{each_word('<b>{}</b>')(words, n)}</i>",
    "filling": lambda words, n: f"<b>{' '.join(words[: n + 1])}</b> {' '.join(words[n + 1 :])}",
    "growing": lambda words, n: " ".join(words[: n + 1]),
    "growing and marked": lambda words, n: each_word("<u>{}</u>")(words[: n + 1], n),
}


@pytest.mark.parametrize("gap", [0, 0.04, 0.5])
@pytest.mark.parametrize("style", STYLES)
def test_a_line_shown_word_by_word_counts_once_for_each_saying(tmp_path, style, gap):
    texts = [STYLES[style](["no", "no", "never"], n) for n in range(3)]
    expected = [Cue(0, 3 - gap, "no no never"), Cue(3, 6 - gap, "no no never")]
    assert read(tmp_path, in_turn(texts * 2, gap=gap)) == expected


@pytest.mark.parametrize("pause", ["[SPEAKER_00]: Oh no", "Oh no"])
def test_whisperx_marks_nothing_between_two_words(tmp_path, pause):
    cues = [(0, 1, "[SPEAKER_00]: <u>Oh</u> no"), (1, 1.01, pause), (1.01, 2, "[SPEAKER_00]: Oh <u>no</u>")]
    assert read(tmp_path, cues) == [Cue(0, 2, "Oh no", "SPEAKER_00")]


@pytest.mark.parametrize(
    "texts",
    [
        ["No.", "No.", "No."],
        ["<u>No.</u>", "<u>No.</u>"],
        ["<i>Come here.</i>", "Come here.", "<b>Come here.</b>"],
        ["<i>I</i> hate you", "I hate <i>you</i>"],
        ["Oh<00:00.500> no", "Oh<00:01.500> no"],
        ["<v Ann><u>Oh</u> no", "<v Bob>Oh <u>no</u>"],
        ["Wait", "Wait for me"],
        ["Go\nNow", "Now\nPlease", "Why"],
    ],
)
def test_words_that_are_said_again_are_kept(tmp_path, texts):
    cues = read(tmp_path, in_turn(texts))
    assert [(cue.start, cue.end) for cue in cues] == [(n, n + 1) for n in range(len(texts))]
    assert len(cues[1].text) >= len(cues[0].text)


@pytest.mark.parametrize("rows", [2, 3, 4])
def test_roll_up_captions(tmp_path, rows):
    lines = ["one", "two", "again", "again", "three", "four", "five"]
    texts = ["\n".join(lines[: n + 1][-rows:]) for n in range(len(lines))]
    assert read(tmp_path, in_turn(texts)) == [Cue(*cue) for cue in in_turn(lines)]


def test_roll_up_captions_that_grow(tmp_path):
    texts = ["a", "a b", "a b c", "a b c\nd", "a b c\nd e", "d e\nf", "d e\nf g", "d e\nf g h"]
    assert read(tmp_path, in_turn(texts)) == [Cue(0, 3, "a b c"), Cue(3, 5, "d e"), Cue(5, 8, "f g h")]


LABELS = {
    "Speaker {}: ": "Speaker {}",
    "Speaker {}:": "Speaker {}",
    "Speaker {}\n": "Speaker {}",
    "Speaker {} (00:03): ": "Speaker {}",
    "Speaker {} - ": "Speaker {}",
    "[SPEAKER_0{}] ": "SPEAKER_0{}",
    "[SPEAKER_0{}]: ": "SPEAKER_0{}",
    "(Speaker {}) ": "Speaker {}",
    "[speaker {}]\n": "speaker {}",
    "spk_{}: ": "spk_{}",
    "S{}: ": "S{}",
    "{}: ": "{}",
    "说话人{}：": "说话人{}",
    ">> Guest {}: ": "Guest {}",
    "<b>Guest {}:</b> ": "Guest {}",
    "Invité {} : ": "Invité {}",
    "<v Lee, Ann (Site {})>": "Lee, Ann (Site {})",
}
NAMES = [
    "Dr. Ann van der Berg, Department of Psychology, University of Somewhere",
    "Ann Lee | Smith & Sons, Inc.",
    "Ann Lee - head of sales",
    "Ann (Acme: Sales) [she/her]",
    "Ann from the BBC",
    "ann.lee@example.org",
    "ann lee",
    "Ann’s iPhone",
    "He Wei",
    "I",
    "THE PRESIDENT",
    "First Officer",
    "1555****567",
    "王伟（示例公司）",
]


@pytest.mark.parametrize("label", LABELS)
def test_numbered_speakers(tmp_path, label):
    found = spoken(tmp_path, [label.format(n) + text for n, text in LINES])
    assert found == [f"{LABELS[label].format(n)}|{text}" for n, text in LINES]


@pytest.mark.parametrize("name", NAMES)
def test_names_as_people_sign_in(tmp_path, name):
    found = spoken(tmp_path, [f"{name}: Note: hi.", "Bob: Hi.", "Bob: So.", "The thing is: no."])
    assert found == [f"{name}|Note: hi.", "Bob|Hi.", "Bob|So.", "|The thing is: no."]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Speaker 1: a", "b", "c", "Speaker 2: d", "e"], [f"Speaker {n}" for n in "11122"]),
        (["Ann: a", "b", "c", "Bob: d", "e", "Ann: f", "g"], ["Ann"] * 3 + ["Bob"] * 2 + ["Ann"] * 2),
        (["S1: a", "S1: b", "c", "S2: d"], ["S1", "S1", "", "S2"]),
        (["(speaker 0) a", "(speaker ?) b"], ["speaker 0", ""]),
        ([">> ANN: a", "b", ">> c", "d"], ["ANN", "ANN", "", ""]),
        (["- [Ann] a", "b", "- c"], ["Ann", "Ann", ""]),
    ],
)
def test_a_label_lasts_where_only_changes_are_labelled(tmp_path, texts, expected):
    assert [cue.speaker for cue in read(tmp_path, in_turn(texts))] == expected


def test_two_speakers_in_a_cue(tmp_path):
    assert spoken(tmp_path, ["- Ann: Hi.\n- Bob: Hi\nthere.", "Ann: So."]) == ["Ann|Hi.", "Bob|Hi there.", "Ann|So."]
    assert spoken(tmp_path, [">> Hi. >> Hello\nthere.", "&gt;&gt;So."]) == ["|Hi.", "|Hello there.", "|So."]


@pytest.mark.parametrize(
    "texts",
    [
        ["10:30 is fine.", "At 10:45: lunch.", "我们10：30见"],
        ["He said: no.", "He said: yes.", "I told John: go."],
        ["Step 1: mix.", "Step 2: bake.", "Note: hot."],
        ["Paris: a city.", "Yes.", "Rome: another.", "No.", "Well."],
        ["Speaker 1 is broken.", "(laughs) Yes.", "[Music]", "他说：不"],
    ],
)
def test_speech_is_not_taken_for_a_speaker(tmp_path, texts):
    assert spoken(tmp_path, texts) == [f"|{text}" for text in texts]


WORDS = st.lists(st.sampled_from(["no", "Yes,", "10:30", "café", "晴れ", "it’s", "42"]), min_size=3, max_size=5)


@seed(0)
@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 3), WORDS), min_size=1, max_size=4),
    st.sampled_from(sorted(STYLES)),
    st.sampled_from(["", "Speaker {}: ", "[SPEAKER_0{}] ", "(Speaker {}) ", "S{}: ", "<v Lee, Ann (Site {})>"]),
    st.sampled_from([0, 0.001, 0.1]),
    st.sampled_from(["srt", "vtt"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_sayings_in_any_style_read_back(tmp_path_factory, sayings, style, label, gap, suffix, newline):
    cues, expected = [], []
    for speaker, words in sayings:
        start = len(cues)
        cues += in_turn([label.format(speaker) + STYLES[style](words, n) for n in range(len(words))], start, gap)
        expected.append(Cue(start, round(len(cues) - gap, 3), " ".join(words), LABELS.get(label, "").format(speaker)))
    assert read(tmp_path_factory.mktemp("cues"), cues, suffix, newline) == expected


SCRAPS = ["\n", "\n\n", "\n0:01,0 --> 0:02,0\n", "\n0:02,0 --> 0:02,01\n", "-->", "9" * 400, "&#", ";", ": ", ">> "]
SCRAPS += ["<v ", ">", "<u>", "<rt>", "{\\", "\\N", "NOTE", "Speaker 1", "Ann", "(", ")", "- ", " ", "1"]


@pytest.mark.slow
@seed(0)
@settings(max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(SCRAPS) | st.text(max_size=2), max_size=30).map("".join),
    st.just(b"") | st.binary(max_size=4),
    st.sampled_from(["a.srt", "a.vtt"]),
)
def test_any_input_gives_cues_or_a_message(tmp_path_factory, text, tail, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(f"0:00,0 --> 0:01,0\n{text}".encode() + tail)
    with contextlib.suppress(ScmmError):
        cues = read_subtitles(path)
        assert cues and all(cue.text and cue.text == cue.text.strip() for cue in cues)
        assert [cue.start for cue in cues] == sorted(cue.start for cue in cues)
