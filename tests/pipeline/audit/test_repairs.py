"""No repair takes another row's speech, and each proposed table is complete."""

from dataclasses import replace

import pytest

from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.judgement import Judgement
from scmm.pipeline.audit.listening import Listener, Source
from scmm.pipeline.audit.proposal import lines_in_use, placed_by_hand, proposed_lines, write_corrections
from scmm.pipeline.audit.verdicts import Judge
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.corpora.corrections import apply_corrections
from scmm.pipeline.speech.words import Word
from tests.media import write_media
from tests.pipeline.audit.conftest import audit, lines_of
from tests.tone_speech import spoken


def words(text):
    """Each lasts 0.4 s, and a dot is a pause as long."""
    return [Word(f" {word}", 0.4 * n, 0.4 * n + 0.4, 1) for n, word in enumerate(text.split()) if word != "."]


class Scripted(Listener):
    """A row's own clip is heard as its hearings say, one after another. A cut one is heard as at first."""

    def __init__(self, hearings):
        super().__init__(None, None)
        self.hearings = hearings
        for name, (first, *_) in hearings.items():
            self.words[Source(name, None)], self.lengths[Source(name, None)] = words(first), 0.4 * len(first.split())

    def hear_around(self, clips, seconds):
        pass

    def hear_again(self, clips, seconds, label, alone=False):
        return [
            [heard.word for heard in self.within(clip)]
            if clip.span.end
            else words(self.hearings[clip.hash][: 3 if alone else 2][-1])
            for clip in clips
        ]


def repairs(*turns, fixed=()):
    """Each turn is a text and its clip's hearings. By row, the pieces of its repair: a row's clip, and two times."""
    listener = Scripted({str(n): hearings for n, (_, *hearings) in enumerate(turns)})
    rows = [
        Utterance(str(n), "train", "", n, text=text, clips={"audio": Clip(str(n), hash=str(n))})
        for n, (text, *_) in enumerate(turns)
    ]
    sounds = [Inspection(seconds=seconds) for seconds in listener.lengths.values()]
    return {
        n: [(int(piece.file), piece.span.start, piece.span.end) for piece in one.repair["audio"].pieces]
        for n, one in enumerate(Judge(rows, sounds, listener, fixed).judge_all())
        if one.repair
    }


@pytest.mark.parametrize(
    "host",
    [
        ("Hey!", "hi .", "hey ."),  # matched on the second hearing
        ("Hey!", ". hi", "hey ."),  # and at another time
        ("Hey!", "hi", "hi"),  # never matched, but there is nothing else in its clip
        ("Hey, good morning Sam!", "and so on hi", "la la", "hey good morning sam"),  # matched when heard alone
    ],
)
def test_no_repair_takes_a_word_that_is_another_rows_misheard(host):
    assert repairs(host, ("Hi!", ".")) == {}


@pytest.mark.parametrize("hearings", [["hey . . hi"], ["may . . hi", "hey . . hi"]])
def test_a_word_beside_another_rows_is_still_found(hearings):
    assert repairs(("Hey!", *hearings), ("Hi!", ".")) == {1: [(0, 1.05, 1.6)]}


def test_a_repair_goes_around_another_rows_words():
    found = repairs(("Really?", "we won really our apartment"), ("We won our apartment.", "."))
    assert found == {1: [(0, 0, 0.8), (0, 1.2, 2)]}


def test_a_word_that_fits_two_rows_goes_to_neither():
    assert repairs(("Yeah.", "."), ("Tickets!", "tickets . yeah"), ("Coffee!", "coffee")) == {0: [(1, 0.65, 1.2)]}
    assert repairs(("Yeah.", "."), ("Tickets!", "tickets . yeah"), ("Yeah!", ".")) == {}


def test_two_repairs_do_not_overlap_and_the_longer_text_chooses_first():
    host = ("Tickets!", "tickets no we won it oh")
    assert repairs(("No, we won it.", "."), host, ("Oh!", ".")) == {0: [(1, 0.4, 2)], 2: [(1, 2, 2.4)]}
    assert repairs(("We!", "."), host, ("No, we won it, oh.", ".")) == {2: [(1, 0.4, 2.4)]}


def test_rows_that_are_one_clip_late_are_all_repaired():
    turns = ("We won our apartment.", "."), ("Oh!", "we won our apartment"), ("Tickets, please.", "oh")
    assert repairs(*turns) == {0: [(1, 0, 1.6)], 1: [(2, 0, 0.4)]}
    assert repairs(*turns, fixed=["1"]) == {}


@pytest.mark.slow
def test_the_second_table_keeps_the_first_round_and_what_a_person_wrote(clips, capsys):
    (clips.root / "mine.csv").write_text(
        "ID;File;start_ms;end_ms;mask;checked by\ngood;;0;1900;;Ann\nother;;;;video;\ncut;;;;video;Bob\n"
    )
    clips.set({"corpus.corrections": "mine.csv"})
    before = {row.id: row.clips for row in clips.run("prepare").manifest.utterances}
    audit()
    assert "for 1 rows, and keeps the other corrections of mine.csv" in capsys.readouterr().out
    lines = lines_of(clips, "corrections.csv")
    assert (lines["good"]["checked by"], lines["cut"]["checked by"]) == ("Ann", "Bob")
    clips.set({"corpus.corrections": "audit/corrections.csv"})
    after = {row.id: row.clips for row in clips.run("prepare").manifest.utterances}
    assert [name for name in before if before[name] != after[name]] == ["cut"]
    assert list(after["cut"]) == ["audio"] and len(after["cut"]["audio"].pieces) == 2


FAIR = "Split,Dialogue ID,Utterance ID,Original Dialogue ID,Original Utterance ID,Start Time,End Time\n"
OURS = "id,media,audio,video,start,end,mask,note\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "by_hand"),
    [
        (FAIR + "train,0,0,0,0,0,0.25\ntrain,0,0,0,1,0.125,0.5\ntrain,0,1,0,2,0.5,1\ntrain,9,9,9,9,0,1\n", set()),
        (
            OURS + "train/dia0_utt0,2.mp4,,,0:00.5,,,\ntrain/dia0_utt1,2.mp4,,,0,1,,model-labelled\n",
            {"train/dia0_utt0"},
        ),
        (OURS + "train/dia0_utt1,2.mp4,,,0,1,video,model-labelled\ntrain/dia0_utt2,,,,,,both,\n", set()),
        (OURS + "train/dia0_utt1,,,2.mp4,0,1,,\n", set()),
    ],
)
def test_a_further_repair_changes_nothing_else(tmp_path, table, by_hand):
    def corrected(path):
        clips = [dict.fromkeys(("audio", "video"), Clip(f"{n}.mp4")) for n in range(3)]
        rows = [Utterance(f"train/dia0_utt{n}", "train", "", n, clips=own) for n, own in enumerate(clips)]
        apply_corrections(Corpus(rows, {}), path, tmp_path)
        return rows

    for number in range(3):
        write_media(tmp_path / f"{number}.mp4", sound=spoken("oh no we"))
    (first := tmp_path / "first.csv").write_text(table)
    rows, repair = corrected(first), {"audio": Clip("0.mp4", Span(0.5, 1))}
    in_use = lines_in_use(first, rows)
    second = write_corrections(
        tmp_path, proposed_lines(in_use, rows, [Judgement(), Judgement(repair=repair), Judgement()]), first
    )
    expected = [rows[0], replace(rows[1], clips=rows[1].clips | repair), rows[2]]
    assert [row.clips for row in corrected(second)] == [row.clips for row in expected]
    assert placed_by_hand(in_use) == placed_by_hand(lines_in_use(second, corrected(second))) == by_hand
