import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import scmm
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.cli import main
from scmm.pipeline.formats.subtitles import read_subtitles
from scmm.pipeline.prediction.scenes import cut_for
from tests.media import clock_frames, clock_sound, write_media
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import TOYS, read_csv, write_table

pytestmark = pytest.mark.slow


def write_transcript(workspace, name="talk.srt"):
    path = workspace.root / name
    if path.suffix == ".csv":
        write_table(
            path, [{key.title(): row[key] for key in ("start", "end", "speaker", "text")} for row in workspace.turns]
        )
    else:
        cues = (
            f"0:00:{one['start']:02},000 --> 0:00:{one['start']:02},900\n{one['speaker']}: {one['text']}"
            for one in workspace.turns
        )
        path.write_text("\n\n".join(cues))
    return path


@pytest.mark.parametrize(
    ("transcript", "changes"),
    [
        ("talk.srt", {"train.seeds": [0, 1], "model.scmm.speakers": 3, "video": {"fps": 4, "pooling": "mean_std"}}),
        ("talk.csv", {"text.extractor": "bilstm", "train": {"tasks": ["emotion", "mood"], "multitask": "stl"}}),
    ],
)
def test_a_copied_model_gives_what_evaluate_gave(recorded, cache, tmp_path_factory, monkeypatch, transcript, changes):
    plugin = shutil.copy(TOYS, recorded.root / "mine.py")
    expected = evaluated(recorded.set({"audio.plugin.file": "mine.py", **changes}).run())
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    shutil.move(recorded.folders.model, "model"), shutil.move(recorded.recording, "talk.webm"), plugin.unlink()
    for folder in (cache, recorded.root / "data", recorded.root / "corpus"):
        shutil.rmtree(folder)
    found = scmm.Predictor("model").predict("talk.webm", write_transcript(recorded, transcript))
    np.testing.assert_allclose(shares(found), expected, atol=1e-5)
    assert (found[2].start, found[2].end, found[2].text) == (2, 2.9, recorded.turns[2]["text"])
    assert found[2].modalities == ("text", "audio", "video")


def test_a_folder_of_clips_with_melds_table(workspace, small_demo):
    workspace.set({"corpus.root": str(small_demo)}).run()
    clips, table = small_demo / "output_repeated_splits_test", small_demo / "test_sent_emo.csv"
    found = scmm.Predictor(workspace.folders.model).predict(clips, table)
    np.testing.assert_allclose(shares(found), evaluated(workspace), atol=1e-5)


def test_a_folder_of_clips_needs_no_transcript_for_a_model_without_text(workspace, small_demo):
    workspace.set({"corpus.root": str(small_demo), "text.extractor": "none"}).run()
    found = scmm.Predictor(workspace.folders.model).predict(small_demo / "output_repeated_splits_test")
    np.testing.assert_allclose(shares(found), evaluated(workspace), atol=1e-5)


@pytest.mark.parametrize(("name", "left"), [("mute.mp4", "video"), ("blind.wav", "audio")])
def test_a_recording_without_sound_or_picture_gets_an_answer(recorded, capsys, name, left):
    streams = {"frames": clock_frames(12)} if left == "video" else {"sound": clock_sound(12)}
    media = write_media(recorded.root / name, **streams)
    found = scmm.Predictor(recorded.run().folders.model).predict(media, write_transcript(recorded))
    assert {one.modalities for one in found} == {("text", left)} and np.allclose(shares(found).sum(1), 1)
    assert ("the file has no sound" in capsys.readouterr().err) == (left == "video")


def test_text_in_a_column_of_another_name_is_pointed_out(recorded, capsys):
    write_table(recorded.root / "t.csv", [{"start": 0, "end": 1, "Transcript": "joy"}])
    scmm.Predictor(recorded.run().folders.model).predict(recorded.recording, "t.csv")
    assert (
        'No text for 1 of the utterances. A table gives it in the column "text", and not in transcript'
        in capsys.readouterr().err
    )


def test_clips_without_dialogues_stand_alone_as_in_a_corpus(recorded):
    rows = [{key: row[key] for key in ("media", "start", "end", "text")} for row in recorded.turns]
    predictor = scmm.Predictor(recorded.run().folders.model)
    write_table(recorded.root / "all.csv", rows), write_table(recorded.root / "one.csv", rows[5:6])
    among, alone = (shares(predictor.predict("corpus", name)) for name in ("all.csv", "one.csv"))
    np.testing.assert_allclose(among[5:6], alone, atol=1e-5)


@pytest.mark.parametrize(
    ("longest", "causal", "sizes"), [(1, False, [1] * 4_001), (1, True, [1] * 4_001), (9, True, [4_000, 1])]
)
def test_a_model_gets_no_context_that_it_cannot_use(longest, causal, sizes):
    rows = [Utterance("", "test", "", turn) for turn in range(4_001)]
    cut_for(SimpleNamespace(longest_dialogue=longest, settings=SimpleNamespace(causal=causal)), rows)
    assert list(Counter(row.dialogue for row in rows).values()) == sizes


def test_every_kind_of_output(recorded, open_page):
    recorded.turns[1]["text"] = text = "=1 < 2 & <script>document.title = 1</script> 你好"
    command = ["predict", str(recorded.recording), "--model", str(recorded.run().folders.model)]
    command += ["--transcript", str(write_transcript(recorded, "talk.csv")), "--output"]
    assert [main([*command, f"out/a.{suffix}"]) for suffix in ("json", "csv", "srt", "vtt", "html")] == [0] * 5
    out = recorded.root / "out"
    whole, line = json.loads((out / "a.json").read_text())[1], read_csv(out / "a.csv")[1]
    label = whole["labels"]["emotion"]
    assert (whole["text"], line["text"], line["prediction.emotion"], line["end"]) == (text, f"'{text}", label, "1.9")
    assert float(line["p.emotion.joy"]) == pytest.approx(whole["probabilities"]["emotion"]["joy"], abs=1e-6)
    for suffix, ending in (("srt", "‹/script› 你好"), ("vtt", text)):
        cue = read_subtitles(out / f"a.{suffix}")[1]
        assert (cue.start, cue.end) == (1, 1.9) and cue.text.startswith(f"[{label} ") and cue.text.endswith(ending)

    page = open_page(out / "a.html")
    assert page.title() == "a b#1.webm" and text in page.locator("li").nth(1).inner_text()
    page.locator(".mark[title]").last.click()
    page.wait_for_function("document.querySelector('video').played.length && document.querySelector('li.now')")
    assert page.is_hidden("#unplayable")

    for suffix in ("csv", "srt", "vtt"):  # each can be corrected, and passed back as the transcript
        again = scmm.Predictor("data/model").predict(recorded.recording, out / f"a.{suffix}")[2:]
        assert [(one.start, one.speaker, one.text) for one in again] == [
            (row["start"], row["speaker"], row["text"]) for row in recorded.turns[2:]
        ]
