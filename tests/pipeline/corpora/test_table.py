from collections import Counter

import numpy as np
import pytest

from scmm import ScmmError
from scmm.extractors.media.span import Span
from tests.media import tone, write_media
from tests.pipeline.corpora.reading import read_corpus, read_rows
from tests.workspace import read_csv, text_rows


def changed(number, **cells):
    """`text_rows`, with these cells in the row that a spreadsheet numbers so."""
    rows = text_rows()
    rows[number - 2] |= cells
    return rows


def test_a_label_and_a_text_are_enough(tmp_path):
    manifest, notes = read_rows(tmp_path, [{"text": f"t{n}", "emotion": "ab"[n % 2]} for n in range(10)])
    assert [row.text for row in manifest.utterances] == [f"t{n}" for n in range(10)]
    assert len({row.dialogue for row in manifest.utterances}) == 10
    assert manifest.classes == {"emotion": ("a", "b")}
    assert "each row is a dialogue of its own" in notes


@pytest.mark.parametrize("column", ["split", "dialogue", "speaker", "text"])
def test_each_column_is_optional(tmp_path, column):
    rows = [{name: cell for name, cell in row.items() if name != column} for row in text_rows()]
    found = read_rows(tmp_path, rows)[0].utterances
    assert [row.labels["emotion"] for row in found] == [row["emotion"] for row in rows]
    assert len({row.id for row in found}) == len(rows)


def test_turns_order_a_dialogue_and_further_columns_are_kept(tmp_path):
    rows = [row | {"turn": (10, 2, 0, 1)[n % 4]} for n, row in enumerate(text_rows())]
    manifest = read_rows(tmp_path, rows)[0]
    assert [row.id for row in manifest.utterances[:4]] == ["d0_0", "d0_1", "d0_2", "d0_10"]
    assert [row.text for row in manifest.utterances[:4]] == [rows[n]["text"] for n in (2, 3, 1, 0)]
    assert manifest.columns == ("mood",) and manifest.utterances[3].extra == {"mood": "good"}


def test_names_that_restart_in_each_split_are_kept_apart(tmp_path):
    rows = [{"split": split, "dialogue": 1, "emotion": "joy"} for split in ("Training", "val", "TEST")]
    assert [row.id for row in read_rows(tmp_path, rows)[0].utterances] == ["train/1_0", "dev/1_0", "test/1_0"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (changed(5, id="d0_1"), r'row 5: the id "d0_1" is already in utterances.csv, row 3'),
        ([row | {"id": n, "turn": 0} for n, row in enumerate(text_rows())], r'row 3: turn 0 of dialogue "d0" is'),
        (changed(14, emotion="joyful"), r'row 14: emotion is "joyful".*train split.*anger, fear, joy'),
        (changed(4, split="holdout"), r'row 4: split is "holdout". The splits are train, dev and test'),
        (changed(4, dialogue=""), r"row 4: dialogue is empty"),
        (changed(4, start="soon"), r'row 4: start is "soon"'),
        (changed(4, start="0.5", end="1,204"), r'row 4: end is "1,204".*1204'),
        (changed(4, media="https://media.invalid/a.mp4"), r"row 4: media is .*must be a local file"),
        (changed(4, audio="RTSP://media.invalid/a"), r"row 4: audio is .*must be a local file"),
        (changed(4, text="a" * 100_001), r"row 4: the text is past the limit of 100,000"),
        (changed(4, text="a" * 200_000), r"row 4: the text is past the limit of 100,000"),
        (text_rows(3, 4_001)[3_999:8_004], r'Dialogue "d1" has 4,001 turns.*limit is 4,000'),
        ([{"emotion": f"class{n}"} for n in range(1_001)], r"emotion has 1,001 classes, and the limit is 1,000"),
        (
            [{"text": "Hi", "feeling": "joy"}],
            r"(?s)^utterances.csv .*no column emotion.\nThe header has: text, feeling",
        ),
    ],
)
def test_refusals_name_the_place(tmp_path, rows, message):
    with pytest.raises(ScmmError, match=message):
        read_rows(tmp_path, rows)


def test_a_dialogue_of_a_thousand_turns(tmp_path):
    manifest = read_rows(tmp_path, text_rows(4, 1_000))[0]
    assert manifest.dialogues(0, "test") == [list(range(3_000, 4_000))]


def test_a_footer_and_a_lone_time_are_pointed_out(tmp_path):
    rows = [*changed(3, start="NaN", end="2"), {"split": "test", "dialogue": "Total"}]
    notes = read_rows(tmp_path, rows)[1]
    assert "no text, media or label, which still count as turns: utterances.csv, row 50." in notes
    assert "from the file's start or to its end: utterances.csv, row 3." in notes


def test_which_file_gives_which_modality(tmp_path):
    for name in ("a.mp4", "a.wav"):
        (tmp_path / name).write_text(name)
    cases = [
        ({"media": "a.mp4"}, {"audio": "a.mp4", "video": "a.mp4"}, []),
        ({"media": "a.wav"}, {"audio": "a.wav"}, []),
        ({"media": "a.mp4", "audio": "a.wav"}, {"audio": "a.wav", "video": "a.mp4"}, []),
        ({"video": "a.mp4", "audio": "NA"}, {"video": "a.mp4"}, []),
        ({"media": "gone.mp4"}, {}, ["audio", "video"]),
        ({"media": "a.wav", "start": 2, "end": 2}, {}, ["audio"]),
    ]
    found = read_rows(tmp_path, [{"split": "train", "emotion": "joy", **cells} for cells, _, _ in cases])[0].utterances
    for row, (_, files, problems) in zip(found, cases, strict=True):
        assert {modality: clip.file for modality, clip in row.clips.items()} == files
        assert [modality for modality, _ in row.problems] == problems


def test_paths_with_spaces_commas_or_chinese_are_decoded(workspace):
    names = ["take 1/a b.wav", "Smith, J/one,two.wav", "录音/第一段.wav", "from\\windows.wav"]
    for number, name in enumerate(names):
        write_media(workspace.root / "corpus" / name.replace("\\", "/"), sound=tone(300 + 100 * number, 0.5))
    rows = [row | {"media": names[n % 4]} for n, row in enumerate(text_rows(4))]
    workspace.table(rows, {"video.extractor": "none"}).run("prepare", "extract_audio")
    assert workspace.features("audio").vectors[:, 3].tolist() == [300, 400, 500, 600] * 4


@pytest.mark.slow
def test_channel_and_crop_pick_one_speaker(workspace):
    frame = np.zeros((48, 64, 3), np.uint8)
    frame[:, :32, 0] = frame[:, 32:, 2] = 200  # red on the left, blue on the right
    frames, sound = [(n / 10, frame) for n in range(10)], [tone(300, 1), tone(700, 1)]
    write_media(workspace.root / "corpus/lab.mkv", frames, sound, audio_codec="pcm_s16le")
    seats = [("left", "left"), ("right", "right"), ("0", "0 0 0.5 1"), ("1", "32 0 32 48")]
    rows = [
        row | {"media": "lab.mkv", "start": "0.25", "end": "0:00.75", "channel": channel, "crop": crop}
        for row, (channel, crop) in zip(text_rows(4), seats * 4, strict=True)
    ]
    workspace.table(rows, {}).run("prepare", "extract_audio", "extract_video")
    assert workspace.rows["d0_1"].clips["audio"].span == Span(0.25, 0.75, channel=1)
    assert workspace.features("audio").vectors[:4, 3] == pytest.approx([300, 700, 300, 700], abs=2)
    seen = workspace.features("video").vectors[:4]
    assert seen[:, :3] == pytest.approx(np.array([[200, 0, 0], [0, 0, 200]] * 2), abs=8)
    assert seen[:, 3:5].tolist() == [[48, 32]] * 4


def test_prepare_counts_each_split(workspace, capsys):
    rows = [row | {"emotion": {"joy": "007", "anger": "1e5", "fear": ""}[row["emotion"]]} for row in text_rows(4, 600)]
    workspace.table(rows).run("prepare")
    header, *printed = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:])
    assert [header, *printed[:2]] == ["train dev test", "dialogues 2 1 1", "utterances 1,200 600 600"]
    assert printed[5:8] == [f"emotion: {name} 400 200 200" for name in ("007", "1e5", "(unlabelled)")]


def test_media_and_speakers_shared_between_splits_are_reported(workspace, capsys):
    rows = [row | {"speaker": row["dialogue"]} for row in text_rows(4)]
    workspace.table(rows).run("prepare")
    assert "more than one split" not in capsys.readouterr().out
    for number, speaker, file in ((0, "Ann", "a.wav"), (-1, "ann", "copy.wav")):
        (workspace.root / "corpus" / file).write_bytes(b"the same")
        rows[number] |= {"speaker": speaker, "media": file}
    workspace.table(rows).run("prepare")
    printed = capsys.readouterr().out
    assert "Speakers in more than one split: ann." in printed
    assert "Media in more than one split, by content: copy.wav." in printed


def test_ravdess(shared):
    expected = read_csv(shared / "ravdess/utterances.csv")
    found = read_corpus(shared / "ravdess")[0].utterances
    assert len(found) == 1_440
    assert Counter(
        (row.split, row.speaker, row.labels["emotion"], row.clips["audio"].file) for row in found
    ) == Counter((row["split"], row["speaker"], row["emotion"], row["media"]) for row in expected)
