"""Recordings as labs have them, through the stages."""

import numpy as np
import pytest

from tests.media import tone, write_media
from tests.workspace import text_rows

pytestmark = pytest.mark.slow


def with_media(rows, **columns):
    return [row | columns for row in rows]


def test_channel_and_crop_pick_one_speaker_of_a_recording_with_any_name(workspace):
    frame = np.zeros((48, 64, 3), np.uint8)
    frame[:, :32, 0] = frame[:, 32:, 2] = 250
    name = "录像 1, take two/a:b %d.mkv"
    frames = [(step / 10, frame) for step in range(20)]
    write_media(workspace.root / "corpus" / name, frames, [tone(300, 2), tone(700, 2)], audio_codec="flac")
    rows = with_media(text_rows(4, 2), media=name, start="0,5", end="1,5")
    for number, row in enumerate(rows):
        row["channel"] = row["crop"] = ("left", "right")[number % 2]
    workspace.table(rows, {}).run("prepare", "extract_audio", "extract_video")
    np.testing.assert_allclose(workspace.features("audio").vectors[:2, [0, 3]], [[1, 300], [1, 700]])
    np.testing.assert_allclose(workspace.features("video").vectors[:2, :3], [[250, 0, 0], [0, 0, 250]], atol=12)


@pytest.mark.parametrize(("has", "lacks", "cause"), [("audio", "video", "no picture"), ("video", "audio", "no sound")])
def test_a_video_without_one_stream_keeps_the_other(workspace, has, lacks, cause):
    frames, sound = [(0, np.zeros((48, 64, 3), np.uint8))], tone(300, 1)
    write_media(workspace.root / "corpus/whole.mov", frames, sound)
    write_media(workspace.root / "corpus/half.mov", *((frames, None) if has == "video" else (None, sound)))
    rows = with_media(text_rows(4, 2), media="whole.mov")
    rows[0]["media"] = "half.mov"
    workspace.table(rows, {}).run()
    assert workspace.features(has).present.all() and workspace.features(lacks).present.sum() == 7
    assert cause in (workspace.folders.results / "problems.csv").read_text()


def test_a_dialogue_of_a_thousand_turns_is_trained_on_and_scored(workspace):
    workspace.table(text_rows(4, 1_000)).set({"train.epochs": 1}).run()
    assert workspace.metrics["test"]["emotion"]["support"] == 1_000


def test_text_that_looks_like_a_value_or_a_formula_stays_text(workspace):
    rows = text_rows(4, 3)
    for row, text in zip(rows[-3:], ("NA", "None", "=1+1"), strict=True):
        row["text"] = text
    workspace.table(rows).run()
    assert [line["text"] for line in workspace.predictions if line["split"] == "test"] == ["NA", "None", "'=1+1"]
