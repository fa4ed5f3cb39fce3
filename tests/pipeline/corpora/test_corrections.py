import csv
import shutil

import numpy as np
import pytest

import scmm
from scmm import ScmmError
from scmm.extractors.media.joining import joined_picture, joined_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.corpora.corrections import apply_corrections
from tests.media import GREY_PER_SECOND, clock_frames, clock_sound, pitch, write_media
from tests.workspace import text_rows, write_table

FAIR = "Split,Dialogue ID,Utterance ID,Original Dialogue ID,Original Utterance ID,Start Time,End Time\n"


@pytest.fixture
def corrected(workspace):
    """Each row is the first second of a clock. It takes the table of corrections."""
    clock = write_media(workspace.root / "corpus/clock.mkv", clock_frames(6), clock_sound(6), audio_codec="flac")
    write_media(clock.with_name("other.wav"), sound=clock_sound(4)[48_000:])
    workspace.table([row | {"media": "clock.mkv", "start": 0, "end": 1} for row in text_rows(4)], {})

    def apply(table, name="fix.csv", encoding="utf-8"):
        (workspace.root / name).write_text(table, encoding)
        return workspace.set({"corpus.corrections": name}).run("prepare")

    return apply


def places(clip):
    return [(piece.file, piece.span.start, piece.span.end) for piece in clip.pieces]


@pytest.mark.slow
def test_rows_get_other_media_and_keep_all_else(corrected, workspace):
    before = workspace.run("prepare").manifest
    corrected(
        "id,media,audio,start,end,mask,emotion\nd0_0,,,2,3,,fear\nd0_1,clock.mkv,,4,5.5,,\nd0_1,clock.mkv,,1,1.5,,\n"
        "d0_2,,other.wav,,,,\nd0_3,,,,,video,\nd1_0,,,,,both,\n"
    ).run()
    after = workspace.manifest
    assert [(row.id, row.split, row.text, row.labels) for row in after.utterances] == [
        (row.id, row.split, row.text, row.labels) for row in before.utterances
    ]
    sound, picture = workspace.features("audio"), workspace.features("video")
    np.testing.assert_allclose(sound.vectors[:4, [0, 3]], [(1, 400), (2, 600), (1, 500), (1, 200)], atol=1)
    # Four frames of the two pieces: at 4.25, 4.75, 5.25 and 1.25 s, of which the frames before are on screen.
    np.testing.assert_allclose(picture.vectors[:3, 0] / GREY_PER_SECOND, [2.45, 3.825, 0.45], atol=0.11)
    assert (sound.present[3:5].tolist(), picture.present[3:5].tolist()) == ([True, False], [False, False])
    summary = "5 rows were corrected by fix.csv: 3 have another clip or span, and 2 have media masked."
    assert summary in (workspace.folders.results / "report.html").read_text()
    assert len(workspace.predictions) == 8 and len(scmm.load(workspace.root).table) == 16


def test_the_manifest_changes_with_the_tables_content(corrected, workspace):
    first = corrected("id,start,end\nd0_0,2,3\n").folders.manifest.read_bytes()
    assert corrected("id,start,end\nd0_0,2,3\n").folders.manifest.read_bytes() == first
    assert corrected("id,start,end\nd0_0,2,4\n").folders.manifest.read_bytes() != first
    assert corrected("id,start,end\n").manifest.corrections.moved == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "encoding"),
    [
        (
            "Fixes\n\nID;Media;Start;End;Mask\r\n d0_1 ;clock.mkv;4,0;5,5;\r\n;;;;\r\nd0_1;clock.mkv;1;1,5;Video\r\n",
            "utf-16",
        ),
        ("id\tstart_ms\tend_ms\tmask\nd0_1\t4000\t5500\tNA\nd0_1\t1000\t1500\tVIDEO\n", "utf-8-sig"),
        ('id,start,end,mask\nd0_1,0:04,"00:00:05,500",no\nd0_1,1 s,1500 ms,picture\n', "utf-8"),
    ],
)
def test_a_table_as_people_save_it(corrected, table, encoding):
    clips = corrected(table, encoding=encoding).rows["d0_1"].clips
    assert {name: places(clip) for name, clip in clips.items()} == {
        "audio": [("clock.mkv", 4, 5.5), ("clock.mkv", 1, 1.5)]
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,mask\nd9_9,both\n", 'row 2: id is "d9_9". The corpus has no such row'),
        ("id,mask\nd0_0,text\n", "row 2: mask is .* Write audio, video or both"),
        ("id,media\nd0_0,absent.mp4\n", "row 2: media is .* no such file"),
        ("id,start,end\nd0_0,3,2\n", "row 2: it ends at 2 s"),
        ("id,start,end\nd0_0,soon,2\n", "row 2: start is .soon"),
        ("id,emotion\nd0_0,joy\n", "row 2: it corrects nothing"),
        ("media,start\nclock.mkv,1\n", "there is no column id"),
        ("id,start,end\n" + "".join(f"d0_0,{n / 1e4},6\n" for n in range(201)), "limit of 1200 s"),
        ("id,start,end\nd0_0,1,2\nd0_0,1,2\n", "row 3: an earlier line has this very piece"),
        ("id,file\nd0_0,absent.mp4\n", "row 2: media is .* no such file"),
        (FAIR + "train,0,0,0,0,,1\n", "needs a Start Time"),
        (FAIR.replace("Split,", ""), "there is no column split"),
        (FAIR + "train,0,0,0,0,0,1\n", "the corpus has none of its rows"),
    ],
    ids=range(13),
)
def test_mistakes_are_named(corrected, table, message):
    with pytest.raises(ScmmError, match=message):
        corrected(table)


@pytest.mark.slow
def test_a_piece_past_its_files_end_leaves_the_row_and_is_listed(corrected):
    workspace = corrected("id,start,end\nd0_0,1,2\nd0_0,7,8\n")
    assert places(workspace.rows["d0_0"].clips["audio"]) == [("clock.mkv", 0, 1)]
    assert any("row 2: clock.mkv ends at 6.00 s" in problem.cause for problem in workspace.problems("corpus"))


def test_times_without_a_file_are_refused_where_sound_and_picture_have_different_clocks(corrected, workspace):
    sound, picture = Clip("other.wav"), Clip("clock.mkv", Span(3, 4))
    (workspace.root / "fix.csv").write_text("id,start,end\nx,0.2,0.8\n")
    corpus = Corpus([Utterance("x", "", "", 0, clips={"audio": sound, "video": picture})], {})
    with pytest.raises(ScmmError, match=r"row 2: other.wav and clock.mkv have different clocks"):
        apply_corrections(corpus, workspace.root / "fix.csv", workspace.root / "corpus")


def test_a_piece_just_past_the_end_of_the_sound_or_the_picture_costs_the_others_nothing(tmp_path):
    short_picture = write_media(tmp_path / "a.mkv", clock_frames(1.6), clock_sound(2), audio_codec="flac")
    frames = joined_picture([(short_picture, Span(1.8, 2)), (short_picture, Span(0, 0.2))], 5)
    np.testing.assert_allclose([frame.mean() / GREY_PER_SECOND for frame in frames], [1.5, 0.1], atol=0.11)
    short_sound = write_media(tmp_path / "b.mkv", clock_frames(2), clock_sound(1), audio_codec="flac")
    silence, tone = np.split(joined_sound([(short_sound, Span(1.5, 2)), (short_sound, Span(0, 0.5))], 16_000), 2)
    assert not silence.any() and pitch(tone) == 200


def test_pieces_are_decoded_in_their_order(tmp_path):
    clock = write_media(tmp_path / "a.mkv", clock_frames(6), clock_sound(6), audio_codec="flac")
    excerpts = [(clock, Span(4, 5)), (clock, Span(0.9, 1)), (clock, Span(1, 1.9))]
    sound = joined_sound(excerpts, 16_000)
    assert [round(pitch(part), -1) for part in np.split(sound, [16_000, 17_600])] == [600, 200, 300]
    times = [frame.mean() / GREY_PER_SECOND for frame in joined_picture(excerpts, 2)]
    np.testing.assert_allclose(times, [4.2, 4.7, 1.1, 1.6], atol=0.11)  # the short piece is between two frames


def test_meld_fair_times_are_of_the_plain_clip_and_not_its_twin(workspace):
    for split, folder in {
        "train": "train_splits",
        "dev": "dev_splits_complete",
        "test": "output_repeated_splits_test",
    }.items():
        rows = [
            {"Utterance": "Hi", "Speaker": "A", "Emotion": emotion, "Sentiment": "neutral"}
            | {"Dialogue_ID": 0, "Utterance_ID": turn}
            for turn, emotion in enumerate(("joy", "fear"))
        ]
        write_table(workspace.root / f"meld/{split}_sent_emo.csv", rows)
        plain = write_media(workspace.root / "meld" / folder / "dia0_utt0.mp4", clock_frames(2), clock_sound(2))
    shutil.copy(plain, plain.with_name("final_videos_testdia0_utt0.mp4"))
    (workspace.root / "fair.csv").write_text(FAIR + "test,0,1,0,0,1.0,1.5\ndev,0,0,0,1,0,1\ndev,7,0,7,0,0,1\n")
    rows = workspace.set({"corpus": {"root": "meld", "corrections": "fair.csv"}}).run("prepare").rows
    assert "final_videos" in rows["test/dia0_utt0"].clips["video"].file
    assert places(rows["test/dia0_utt1"].clips["video"]) == [("output_repeated_splits_test/dia0_utt0.mp4", 1, 1.5)]
    assert places(rows["dev/dia0_utt0"].clips["audio"]) == [("dev_splits_complete/dia0_utt0.mp4", None, None)]
    assert {problem.id for problem in workspace.problems("corpus") if problem.modality == "video"} == {
        "train/dia0_utt1",
        "dev/dia0_utt1",
    }


@pytest.mark.slow
def test_meld_fairs_table_of_the_official_splits_is_refused_on_a_resplit(workspace, shared):
    corpus = {"root": str(shared / "meld-sample"), "corrections": str(shared / "meld-labels/realignment.csv")}
    with pytest.raises(ScmmError, match=r"this table's dev split is not the corpus's\. It has only \d+ of those 82"):
        workspace.set({"corpus": corpus}).run("prepare")


@pytest.mark.slow
def test_meld_fairs_own_table_on_the_sample(workspace, shared):
    table, expected = shared / "meld-labels/realignment-of-sample.csv", {}
    with table.open() as file:
        for split, dialogue, turn, other, source, start, end in list(csv.reader(file))[1:]:
            piece = f"dia{other}_utt{source}.mp4", float(start), float(end)
            expected.setdefault(f"{split}/dia{dialogue}_utt{turn}", []).append(piece)
    rows = (
        workspace.set({"corpus": {"root": str(shared / "meld-sample"), "corrections": str(table)}}).run("prepare").rows
    )
    del expected["train/dia125_utt3"], expected["dev/dia110_utt7"]  # the sample lacks the clips of their pieces
    found = {
        name: [(file.partition("/")[2], *times) for file, *times in places(rows[name].clips["video"])]
        for name in expected
    }
    assert found == expected and (len(rows), workspace.manifest.corrections.moved) == (606, 600)
