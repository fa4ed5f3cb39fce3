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
from scmm.pipeline.prediction.scenes import cut_for, cut_into_scenes
from tests.media import clock_frames, clock_sound, write_media
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import TOYS, read_csv, text_rows, write_table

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
    page.locator(".track button").nth(7).click()
    page.wait_for_function("document.querySelector('li.now')?.dataset.start >= 8")  # it seeks, plays and follows
    assert page.evaluate("document.querySelector('video').played.start(0)") > 6.9 and page.is_hidden("#unplayable")
    recorded.recording.unlink()
    open_page(out / "a.html").wait_for_selector("#unplayable")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("corpus/other.webm --transcript talk.srt --output talk.srt", "also the input"),
        ("corpus/other.webm --transcript=~/talk.srt --output talk.srt", "also the input"),
        ("corpus/other.webm --output a.txt", "The choices are: .csv"),
        ("corpus --output a.srt", "Subtitles need one recording"),
        ("corpus --transcript talk.srt", "cannot be the transcript of a folder"),
        ("absent.mp4", "absent.mp4 does not exist"),
        ("corpus/other.webm --model corpus", "has no model.json"),
        ("corpus/other.webm --transcript untimed.csv", "there is no column start, end"),
        ("corpus/other.webm --transcript milliseconds.csv", "1 of the 2 utterances in milliseconds.csv start after"),
        ("corpus/other.webm --output talk.srt/a.csv", "is not a folder that you may write to"),
    ],
)
def test_a_mistake_is_named(recorded, capsys, monkeypatch, arguments, message):
    monkeypatch.setenv("HOME", str(recorded.root))
    write_transcript(recorded.run(*("prepare", "extract_text", "extract_audio", "extract_video", "train")))
    write_table(recorded.root / "untimed.csv", [{"text": "a"}])
    write_table(recorded.root / "milliseconds.csv", [{"start": 0, "end": 900}, {"start": 900, "end": 2_000}])
    assert main(["predict", "--model", "data/model", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("count", [1, 50, 51, 9_000])
def test_a_long_recording_is_cut_into_scenes(count):
    rows = [Utterance("", "test", "", turn) for turn in range(count)]
    cut_into_scenes(rows, 50)
    _, firsts, sizes = np.unique([row.dialogue for row in rows], return_index=True, return_counts=True)
    assert min(count, 12) <= sizes.min() <= sizes.max() <= 50 and (count > 50 or len(sizes) == 1)
    assert all(
        len({row.dialogue for row in rows[one : one + size]}) == 1 for one, size in zip(firsts, sizes, strict=True)
    )


def test_scoring_a_corpus_gives_evaluates_scores(workspace, small_demo):
    workspace.set({"corpus.root": str(small_demo), "train.seeds": [0, 1]}).run()
    assert main(["score", str(small_demo), "--model", "data/model", "--format", "meld", "--output", "other"]) == 0
    assert json.loads((workspace.root / "other/metrics.json").read_text()) == {"test": workspace.metrics["test"]}


def test_scoring_a_corpus_with_other_classes_and_no_split(workspace, capsys):
    workspace.table(text_rows(40)).set({"train": {"tasks": ["emotion", "mood"], "epochs": 15, "learning_rate": 0.02}})
    names = {"joy": "Happy", "anger": "anger", "fear": "calm"}
    rows = [{"text": row["text"], "dialogue": row["dialogue"], "emotion": names[row["emotion"]]} for row in text_rows()]
    write_table(workspace.run().root / "other/utterances.csv", rows)
    command = ["score", "other", "--model", "data/model", "--task", "emotion", "--output", "out"]
    assert (
        main(command) == 1 and 'row 2: emotion is "Happy", which is not a class of the model' in capsys.readouterr().err
    )
    assert main([*command, "--relabel", "happy=joy", "--relabel", "calm="]) == 0
    scores = json.loads((workspace.root / "out/metrics.json").read_text())["test"]["emotion"]
    assert scores["support"] == 32 and scores["accuracy"] > 0.9
