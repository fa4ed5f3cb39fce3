import json
import random

import pytest

from scmm import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.cli import main
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.corpora.subtitles import read
from tests.media import clock_sound, write_media
from tests.pipeline.corpora.reading import read_corpus
from tests.pipeline.formats.samples import write_text

CUES = [(1, 0, 2, "One."), (2, 2, 4, "Two."), (3, 6, 8, "Three."), (4, 8, 12, "Four.")]


def write_cues(path, cues=CUES):
    def clock(time):
        return f"{time // 3600:02.0f}:{time // 60 % 60:02.0f}:{time % 60:06.3f}"

    blocks = (f"{name}\n{clock(start)} --> {clock(end)}\n{text}\n\n" for name, start, end, text in cues)
    write_text(path, "WEBVTT\n\n" * (path.suffix == ".vtt") + "".join(blocks))


def joined(root, labels, cues=CUES, name="talk.srt", tasks=("emotion",), **settings):
    write_cues(root / name, cues)
    write_text(root / "labels.csv", labels)
    return read(Source(root, tasks, CorpusSection(format="subtitles", **settings)))


def emotions(corpus):
    return [row.labels["emotion"] for row in corpus.utterances]


def test_numbers_are_those_that_the_file_prints(tmp_path):
    cues = [(7, 6, 8, "Late."), (8, 0, 1, "<i></i>"), (10, 2, 4, "Early."), (11, 9, 10, "Last.")]
    labels = "File,Cue No.,emotion\nTALK.mp4,7.0,joy\ntalk,11,fear\n"
    with pytest.raises(ScmmError, match=r"columns: \{cue: cue no.\}"):
        joined(tmp_path, labels, cues)
    corpus = joined(tmp_path, labels, cues, columns={"cue": "Cue No."})
    assert [(row.id, row.turn, row.text, row.labels["emotion"]) for row in corpus.utterances] == [
        ("talk_10", 0, "Early.", ""),
        ("talk_7", 1, "Late.", "joy"),
        ("talk_11", 2, "Last.", "fear"),
    ]


def test_cues_without_numbers_count_from_one_and_repeats_keep_theirs(tmp_path):
    cues = [("", 0, 1, "<u>Oh</u> no"), ("", 1, 2, "Oh <u>no</u>"), ("intro", 5, 6, "Yes.")]
    corpus = joined(tmp_path, "recording,cue,emotion\ntalk,2,fear\ntalk,3,joy\n", cues, "talk.en-US.vtt")
    assert [(row.id, row.labels["emotion"]) for row in corpus.utterances] == [("talk_1", "fear"), ("talk_3", "joy")]


@pytest.mark.parametrize(
    ("times", "labelled"),
    [("0,4", [0, 1]), ("1.9,4.3", [1]), ("0.9,7.1", [0, 1, 2]), ("0:09,0:10", [3]), ("6,9.9", [2]), (",", range(4))],
)
def test_labels_by_time_or_for_the_whole(tmp_path, times, labelled):
    corpus = joined(tmp_path, f"recording,onset,offset,emotion\ntalk,{times},joy\n")
    assert emotions(corpus) == ["joy" * (place in labelled) for place in range(4)]


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_labels_with_loose_times_find_their_cues(tmp_path, seed):
    draw = random.Random(seed)
    cues = [(n + 1, 3 * n + 1, 3 * n + 1 + draw.uniform(1.5, 3), f"Line {n}.") for n in range(60)]
    rows = [f"talk,{a + draw.uniform(-0.3, 0.3):.2f},{b + draw.uniform(-0.3, 0.3):.2f},c{n}\n" for n, a, b, _ in cues]
    corpus = joined(tmp_path, "recording,start,end,emotion\n" + "".join(draw.sample(rows, 60)), cues)
    assert emotions(corpus) == [f"c{n + 1}" for n in range(60)]


def test_a_label_in_silence_is_named_and_listed(tmp_path):
    corpus = joined(tmp_path, "recording,start,end,emotion\ntalk,0,2,joy\ntalk,5,5.9,fear\n")
    assert emotions(corpus) == ["joy", "", "", ""]
    assert "Labels whose times match no cue, which are left out: labels.csv, row 3." in corpus.notes
    assert "labels.csv, row 3" in dict(corpus.utterances[2].problems)["label"]


def test_a_speaker_chooses_within_a_cue_or_names_it(tmp_path):
    cues = [(1, 0, 2, "<v Ann>Hi.</v>\n<v Bob>Go.</v>"), (2, 3, 4, "<v S2>No.</v>"), (3, 5, 6, "<v Ann>So.</v>")]
    labels = "recording,cue,speaker,emotion\ntalk,1,Bob,anger\ntalk,2,Nan,fear\ntalk,3,NA,joy\n"
    corpus = joined(tmp_path, labels, cues, "talk.vtt")
    assert [(row.id, row.speaker, row.labels["emotion"]) for row in corpus.utterances] == [
        ("talk_1", "Ann", ""),
        ("talk_1.2", "Bob", "anger"),
        ("talk_2", "Nan", "fear"),
        ("talk_3", "Ann", "joy"),
    ]
    assert "gives way to the table's: talk_2." in "".join(corpus.notes)


def test_rows_add_up_and_context_follows_its_neighbours(tmp_path):
    labels = (
        "recording,cue,split,dialogue,emotion,mood,room,rater\n"
        "talk,2,Training,a,joy,NA,hall,x\ntalk,2,,,Joy,good,hall,y\ntalk,4,val,b,fear,,hall,x\n"
    )
    corpus = joined(tmp_path, labels, tasks=("emotion", "mood"))
    assert [(row.split, row.dialogue) for row in corpus.utterances] == [("train", "talk/a")] * 3 + [("dev", "talk/b")]
    assert corpus.utterances[1].labels == {"emotion": "joy", "mood": "good"}
    assert [(row.extra["room"], row.extra["rater"]) for row in corpus.utterances] == [("hall", "")] * 3 + [
        ("hall", "x")
    ]
    assert "differ in them: rater." in "".join(corpus.notes)


def test_context_with_no_speaker_is_split_with_its_neighbour(tmp_path):
    for name in "abc":
        write_cues(tmp_path / f"{name}.srt")
    write_text(tmp_path / "labels.csv", "recording,cue,speaker,emotion\na,2,A,joy\nb,2,B,joy\nc,2,C,fear\n")
    rows = read_corpus(tmp_path, "subtitles", split={"column": "speaker", "by": "speaker"})[0].utterances
    assert [row.folds.index("test") for row in rows] == [0] * 4 + [1] * 4 + [2] * 4


def test_files_are_paired_by_name_across_folders(tmp_path):
    for name in ("s1/a.srt", "s2/a.mp4.srt", "subs/b.v2.de.srt", "subs/b.v2.en.srt", "spare.srt"):
        write_cues(tmp_path / name, CUES[1:2])
    for name in ("talk.MP4", "talk.wav", "s1/a.wav", "s2/a.mp4", "films/b.v2.mkv", "mute.mp4"):
        write_text(tmp_path / name, name)
    labels = "recording,emotion,crop\ntalk,joy,left\nC:\\data\\s1\\a.wav,joy,\ns2/a,joy,\nb.v2.en.srt,joy,\n"
    corpus = joined(tmp_path, labels, CUES[1:2])
    assert {row.id: [clip.file for clip in row.clips.values()] for row in corpus.utterances} == {
        "talk_2": ["talk.wav", "talk.MP4"],
        "s1/a_2": ["s1/a.wav"],
        "s2/a_2": ["s2/a.mp4"] * 2,
        "b.v2_2": ["films/b.v2.mkv"] * 2,
    }
    assert corpus.utterances[0].clips["video"].span == Span(2, 4, crop=(0, 0, 0.5, 1))
    assert "no row, which are left out: spare. Recordings with no subtitles, which are left out: mute.mp4." in " ".join(
        corpus.notes
    )
    for cell, message in (("a", "s1/a, s2/a: add its folder"), ("b.v2", "several subtitles"), ("mute", "no subtitles")):
        with pytest.raises(ScmmError, match=message):
            joined(tmp_path, f"recording,emotion\n{cell},joy\n")


@pytest.mark.slow
def test_a_recording_past_the_limit_is_cut_at_its_pause(tmp_path):
    cues = [(n + 1, n + 30 * (n >= 1_500), n + 30 * (n >= 1_500) + 0.9, f"Line {n}.") for n in range(4_001)]
    write_text(tmp_path / "talk.wav", "")
    rows = joined(tmp_path, "recording,emotion\ntalk,joy\n", cues).utterances
    assert [row.dialogue for row in rows] == ["talk/1"] * 1_500 + ["talk/2"] * 2_501
    assert rows[-1].id == "talk_4001"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("talk,0,,,,joy", 'row 2: cue is "0". talk.srt has no text under that number. Its cues run from 1 to 4'),
        ("talk,4,,,,joy", "has that number more than once"),
        ("talk,1,2,4,,joy", "it runs from 0 to 2 s, but the row from 2 to 4 s"),
        ("talk,2,,,,joy\ntalk,,0,4,,fear", 'row 3: emotion is "fear" for cue 2 of talk.srt, but .*row 2 has "joy"'),
        ("talk,,,,,joy\ntalk,3,,,,fear", "is of its whole recording"),
        ("talk,1,,,train,joy\ntalk,,,,test,", 'split is "test" for cue 1'),
        ("talk,1,,,,joy", "row 2: split is empty"),
        ("talk,,3,,,joy", "row 2: end is empty"),
        ("talk,,3,1,,joy", "must be after the start"),
        ("talk,,2000,4000,train,joy", "Most labels with times match no cue"),
        ("tallk,1,,,,joy", 'row 2: recording is "tallk".*Did you mean "talk"'),
        (",1,,,,joy", "row 2: recording is empty"),
    ],
)
def test_labels_that_cannot_be_joined(tmp_path, rows, message):
    with pytest.raises(ScmmError, match=message):
        joined(tmp_path, f"recording,cue,start,end,split,emotion\n{rows}\n", [*CUES, (4, 20, 21, "Again.")])


@pytest.mark.slow
def test_a_run_and_a_score_on_recordings(workspace):
    root, labels = workspace.root / "corpus", "recording,cue,split,emotion\n"
    for split in ("train", "dev", "test"):
        write_media(root / f"{split}.wav", sound=clock_sound(12))
        write_cues(root / f"{split}.en.srt")
        labels += f"{split},1,{split},joy\n{split},3,{split},fear\n"
    write_text(root / "labels.csv", labels)
    workspace.set({"corpus.format": "subtitles", "corpus.root": str(root), "video.extractor": "none"}).run()
    assert workspace.features("audio").present.all()
    assert main(["score", "corpus", "--format", "subtitles", "--model", "data/model", "--output", "out"]) == 0
    assert json.loads((workspace.root / "out/metrics.json").read_text()) == {"test": workspace.metrics["test"]}
