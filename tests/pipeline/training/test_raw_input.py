"""A model that reads text, waveforms and frames, from the corpus's files to its answers."""

import shutil
import wave
from contextlib import chdir

import av
import numpy as np
import pytest
import soxr
import torch
from PIL import Image

import scmm
from scmm.errors import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.storage.entries import list_entries, remove_entry
from tests.media import tone, write_media
from tests.raw_corpus import NO_EXTRACTOR, PLUGINS, write_sound
from tests.raw_models import Witness
from tests.workspace import QUICK, Workspace, read_csv, text_rows

pytestmark = pytest.mark.slow

FIELDS = {"text": "text", "audio": "waveforms", "video": "frames"}
PITCHES = {"joy": 300, "anger": 900, "fear": 1_800}
NO_TEXT, DAMAGED, NO_PICTURE = 1, 2, 5  # rows
TO_TRAIN = ("configure", "prepare", "extract_text", "extract_audio", "extract_video", "train")


def corpus_in(workspace, name="Witness", **settings):
    """Dialogues of two and three turns. The left half of a picture has its row's grey, and the right half is white."""
    rows = [row for number, row in enumerate(text_rows(8, 3)) if number % 9 != 8]
    (folder := workspace.root / "corpus").mkdir()
    for number, row in enumerate(rows):
        write_sound(folder / f"{number}.wav", tone(PITCHES[row["emotion"]] + number, 0.1 + number / 100))
        row |= {"id": f"r{number}", "audio": f"{number}.wav"}
        if name == "Witness" and number != NO_PICTURE:
            frame = np.full((48, 96, 3), 255, np.uint8)
            frame[:, :48] = 8 * number
            write_media(folder / f"{number}.mp4", [(time / 10, frame) for time in range(10)])
            row["video"] = f"{number}.mp4"
    rows[NO_TEXT]["text"] = ""
    (folder / f"{DAMAGED}.wav").write_bytes(b"not a sound" * 50)
    model = {"model.name": "plugin", "model.plugin": {"file": str(PLUGINS), "name": name}}
    return workspace.table(rows, NO_EXTRACTOR | model | settings)


def seen(*kinds):
    """Since the last call."""
    found = [content for kind, content in Witness.seen if kind in kinds]
    Witness.seen.clear()
    return found


def turns(batches):
    for batch in batches:
        for dialogue, turn in np.ndindex(*batch.valid.shape):
            present = {name: bool(mask[dialogue, turn]) for name, mask in batch.present.items()}
            values = {name: getattr(batch, field)[dialogue][turn] for name, field in FIELDS.items()}
            yield int(batch.rows[dialogue, turn]), bool(batch.valid[dialogue, turn]), present, values


def check_turns(batches, workspace, first_row=0):
    """Each turn has its own row's input, read here without scmm, or a blank. Returns what was blank, by row."""
    table, blanks = read_csv(workspace.root / "corpus/utterances.csv"), set()
    assert batches
    for row, is_valid, present, values in turns(batches):
        assert (row >= first_row) if is_valid else (row == -1 and not any(present.values()))
        row -= first_row
        assert values["text"] == (table[row]["text"] if present["text"] else "")
        assert [values[name] is not None for name in ("audio", "video")] == [present["audio"], present["video"]]
        if present["audio"]:
            with wave.open(str(workspace.root / f"corpus/{row}.wav")) as file:
                samples = np.frombuffer(file.readframes(10**6), "<i2") / 32_768
            assert values["audio"].dtype == torch.float32
            np.testing.assert_allclose(values["audio"], soxr.resample(samples, 16_000, 8_000), atol=1e-4)
        if present["video"]:
            assert (values["video"].shape, values["video"].dtype) == ((2, 32, 32, 3), torch.uint8)
            np.testing.assert_allclose(values["video"][:, :, :14], 8 * row, atol=3)
            np.testing.assert_allclose(values["video"][:, :, 18:], 255, atol=3)
        blanks |= {(row, name) for name in FIELDS if is_valid and not present[name]}
    return blanks


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Causal, so that every batch has been through the windows too. With what the model saw in each stage."""
    with pytest.MonkeyPatch.context() as patch, chdir(root := tmp_path_factory.mktemp("raw")):
        patch.setenv("SCMM_CACHE", str(root / "cache"))
        train = {"causal": True, "history": 1, "modality_dropout": 0.4, "batch_size": 4}
        workspace = corpus_in(Workspace(root), train=train, evaluate={"missing": [0.5]})
        Witness.seen.clear()
        workspace.run(*TO_TRAIN)
        workspace.seen = {"train": list(Witness.seen)}
        Witness.seen.clear()
        workspace.run("evaluate")
        workspace.seen["evaluate"] = list(Witness.seen)
        Witness.seen.clear()
    return workspace


def of(workspace, stage, kind):
    return [content for own, content in workspace.seen[stage] if own == kind]


def test_a_model_gets_each_rows_own_input_and_blanks_where_it_is_dropped(trained):
    lacking = {(NO_TEXT, "text"), (DAMAGED, "audio"), (NO_PICTURE, "video")}
    assert check_turns(of(trained, "train", "training"), trained) > lacking
    assert check_turns(of(trained, "train", "loss"), trained) > lacking
    assert not check_turns(of(trained, "train", "answering"), trained)
    assert not any(batch.features for batch in of(trained, "train", "training"))
    problems = read_csv(trained.folders.results / "problems.csv")
    assert {(f"r{DAMAGED}", "audio"), (f"r{NO_TEXT}", "text")} <= {(one["id"], one["modality"]) for one in problems}


def test_a_causal_window_has_the_rows_of_a_turn_and_of_the_one_before(trained):
    rows = trained.manifest.utterances
    windows = {tuple(line) for batch in of(trained, "train", "training") for line in batch.rows.tolist()}
    train = [number for number, row in enumerate(rows) if row.split == "train"]
    assert windows == {(number - 1, number) if rows[number].turn else (number, -1) for number in train}


def test_withheld_input_is_blank(trained):
    scored = {number for number, row in enumerate(trained.manifest.utterances) if row.split != "train"}
    assert check_turns(of(trained, "evaluate", "answering"), trained) == {
        (row, name) for row in scored for name in FIELDS
    }
    assert {line["withheld"] for line in read_csv(trained.folders.results / "withheld.csv")} == FIELDS.keys()
    assert {line["missing"] for line in read_csv(trained.folders.results / "robustness.csv")} == {"0.5"}
    assert "sample_rate" in (trained.folders.results / "report.html").read_text()


def test_a_plugin_sees_no_label_of_dev_or_test(trained):
    splits = np.array(trained.manifest.splits(0))
    for batch in of(trained, "train", "loss"):
        assert batch.labels and set(splits[batch.rows[batch.valid]]) == {"train"}
    answered = of(trained, "train", "answering") + of(trained, "evaluate", "answering")
    assert not any(batch.labels for batch in answered) and not of(trained, "evaluate", "loss")
    assert {split for batch in of(trained, "train", "answering") for split in splits[batch.rows[batch.valid]]} == {
        "dev"
    }


def test_the_classes_are_known_while_a_model_is_built(trained):
    for stage in ("train", "evaluate"):  # the latter builds it from its folder
        assert of(trained, stage, "classes")
        assert all(classes == {"emotion": ("anger", "fear", "joy")} for classes in of(trained, stage, "classes"))


def expected_answers(workspace):
    lines = (line for line in workspace.predictions if line["split"] == "test")
    return {line["id"]: {name: float(line[f"p.{name}"]) for name in PITCHES} for line in lines}


def test_predict_and_score_answer_as_evaluate_does_and_number_new_rows_past_any_table(trained, tmp_path):
    Witness.seen.clear()
    answers = {
        one.id: one for one in scmm.Predictor(trained.folders.model).predict(trained.root / "corpus/utterances.csv")
    }
    check_turns(seen("answering"), trained, first_row=10**9)
    assert answers[f"r{DAMAGED}"].modalities == ("text", "video")
    for name, expected in expected_answers(trained).items():
        assert answers[name].probabilities["emotion"] == pytest.approx(expected, abs=1e-5)
    assert not main(
        ["score", str(trained.root / "corpus"), "--model", str(trained.folders.model), "--output", str(tmp_path)]
    )
    scored = [float(line["p.joy"]) for line in read_csv(tmp_path / "predictions.csv")]
    assert scored == pytest.approx([one["joy"] for one in expected_answers(trained).values()], abs=1e-5)


def test_a_live_conversation_answers_as_evaluate_does(trained):
    conversation, expected = scmm.Predictor(trained.folders.model).online(), expected_answers(trained)
    Witness.seen.clear()
    for row in (row for row in trained.manifest.utterances if row.dialogue.endswith("d3")):
        with wave.open(str(trained.root / "corpus" / row.clips["audio"].file)) as file:
            waveform = np.frombuffer(file.readframes(10**6), "<i2") / 32_768
        with av.open(trained.root / "corpus" / row.clips["video"].file) as file:
            frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)][::5]
        answer = conversation.add(row.text, row.speaker, waveform=waveform, frames=frames)
        assert answer.probabilities["emotion"] == pytest.approx(expected[row.id], abs=1e-3)
    assert conversation.add("words alone").modalities == ("text",)
    assert (seen("answering")[-1].rows[-1] - 10**9).tolist() == [2, 3]


def test_a_loader_has_the_raw_input_even_with_an_empty_cache(trained):
    loaded = scmm.load(trained.root)
    batches = [batch.to("cpu") for batch in loaded.loader("train", batch_size=3, num_workers=1)]
    assert check_turns(batches, trained) == {(NO_TEXT, "text"), (DAMAGED, "audio"), (NO_PICTURE, "video")}
    assert np.flatnonzero(~loaded.present("audio")).tolist() == [DAMAGED]


def test_raw_input_stands_beside_features_in_every_fold(workspace):
    split = {"corpus.split": {"folds": 2, "by": "dialogue"}, "video": {"fps": 2}, "train.modality_dropout": 0}
    corpus_in(workspace, audio=QUICK["audio"] | {"steps": 3}, **split).set({"audio.extractor": "plugin"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCMM_WORKERS", "1")  # so that the witness is in this process
        Witness.seen.clear()
        workspace.run()
    batches = seen("training", "answering")
    assert {(DAMAGED, "audio")} <= check_turns(batches, workspace)
    assert all(list(batch.features) == list(batch.steps) == ["audio"] for batch in batches)
    assert {line["fold"] for line in workspace.predictions} == {"0", "1"}


def test_the_cache_follows_the_clips_of_train_and_dev_and_is_filled_again(workspace, capsys):
    def trains_again():
        capsys.readouterr()
        workspace.run(*TO_TRAIN)
        return "Found in the cache" not in capsys.readouterr().out

    corpus_in(workspace, "Listener")
    assert trains_again() and not trains_again()
    rows = {row.split: number for number, row in enumerate(workspace.manifest.utterances)}
    for split, number in rows.items():
        write_sound(workspace.root / f"corpus/{number}.wav", tone(2_500 + number, 0.1))
        assert trains_again() == (split != "test")
    for split, number in rows.items():
        table = read_csv(workspace.root / "corpus/utterances.csv")
        table[number]["text"] += " indeed"
        workspace.table(table, {})
        assert trains_again() == (split != "test")
    weights = workspace.weights
    for stage in ("train", "evaluate"):
        shutil.rmtree(list_entries()[0].folder.parents[1])
        workspace.run(stage)
        assert "audio raw: 0 cached, 21 to compute" in capsys.readouterr().out
    assert workspace.weights == weights
    for folder in (list_entries()[0].folder.parents[1], workspace.root / "corpus"):  # as in a clone after `dvc pull`
        shutil.rmtree(folder)
    with pytest.raises(ScmmError, match="reads raw clips, which are neither in the cache nor at"):
        workspace.run("train")


def test_clips_in_use_are_not_pruned_and_a_loader_says_when_they_were(workspace, monkeypatch):
    def prune():
        return [remove_entry(entry) for entry in list_entries() if entry.kind == "clips"]

    pruned = []
    monkeypatch.setattr("scmm.pipeline.training.runs._calibrate", lambda *_: pruned.extend(prune()))
    loader = scmm.load(corpus_in(workspace, "Listener").run(*TO_TRAIN).root).loader("dev")
    assert (pruned, prune()) == ([False], [True])
    with pytest.raises(ScmmError, match="Decoded clips vanished"):
        list(loader)


def with_plugin(workspace, body):
    source = PLUGINS.read_text() + f"\n\nclass Mine(Listener):\n    {body}\n"
    (workspace.root / "mine.py").write_text(source)
    return workspace.set({"model.plugin": {"file": "mine.py", "name": "Mine"}})


def test_dvc_sees_a_change_to_what_a_model_reads_and_train_refuses_stale_input(workspace):
    def fingerprints(body):
        with_plugin(workspace, body).run("configure")
        return [(workspace.folders.fingerprints / f"extract_{name}.json").read_text() for name in ("text", "audio")]

    corpus_in(workspace, "Listener").run(*TO_TRAIN[:-1])
    text, audio = fingerprints("pass")
    assert fingerprints("uses_context = True") == [text, audio]
    for body in ('reads = "text"', "sample_rate = 8_000"):
        assert [one == other for one, other in zip(fingerprints(body), [text, audio], strict=True)] == [True, False]
    with pytest.raises(ScmmError, match=r"audio\.safetensors was made for a model that reads other raw input"):
        workspace.run("train")


@pytest.mark.parametrize(
    ("body", "settings", "message"),
    [
        ("reads = ()", {}, "all have the extractor none.*reads"),
        ('reads = ("sound",)', {}, r"Mine\.reads is \('sound',\)"),
        ("sample_rate = 16e3", {}, "sample_rate is 16000.0. Give a whole number"),
        ('reads = ("video",)', {}, "No utterance has usable video.*Take video out of the model's `reads`"),
        ("pass", {"audio.max_unusable": 0}, r"audio\.max_unusable"),
        ("pass", {"train.centre_by": "speaker"}, "centres features, and this model has none"),
        ("def __init__(self, *given): super().__init__(*given); self.sample_rate = 1", {}, "sets `sample_rate` in"),
    ],
)
def test_a_mistake_is_explained(workspace, body, settings, message):
    with pytest.raises(ScmmError, match=message):
        with_plugin(corpus_in(workspace, "Listener", **settings), body).run()


def test_a_plugin_trains_again_when_its_rows_have_other_numbers(workspace, capsys):
    """It may have joined data by them, though only a test row has gone."""
    table = read_csv(corpus_in(workspace, "Listener").run(*TO_TRAIN).root / "corpus/utterances.csv")
    first_of_test = [row["split"] for row in table].index("test")
    for gone, is_cached in ((len(table) - 1, True), (first_of_test, False)):
        workspace.table(table[:gone] + table[gone + 1 :], {}).run(*TO_TRAIN)
        assert ("Found in the cache" in capsys.readouterr().out) == is_cached


def first_frame(workspace, **video):
    with_plugin(workspace, 'reads, frame_size = ("video",), 96').set({"video": video}).run("prepare", *TO_TRAIN[2:5])
    return next(iter(scmm.load(workspace.root).loader("train"))).frames[0][0][0].numpy()


def test_frames_follow_the_fit_and_the_faces_of_the_video_section(workspace, shared, yunet):
    clip = min((shared / "meld-sample/dev_splits_complete").glob("dia*.mp4"))
    rows = [row | {"video": "clip.mp4", "start": "0", "end": "0.4"} for row in text_rows(4, 3)]
    workspace.table(rows, NO_EXTRACTOR | {"model.name": "plugin"})
    shutil.copy(clip, workspace.root / "corpus/clip.mp4")
    whole, centre = first_frame(workspace, fit="whole"), first_frame(workspace, fit="centre")
    middle = Image.fromarray(whole).resize((96, 96), box=(21, 0, 75, 96))  # a square of a picture of 16:9
    assert np.abs(centre - np.float32(middle)).mean() < 5 < np.abs(centre - np.float32(whole)).mean()
    face = first_frame(workspace, fit="whole", faces={"detector": "yunet", "weights": str(yunet)})
    assert min(np.abs(face - np.float32(other)).mean() for other in (whole, centre)) > 5
    assert len([entry for entry in list_entries() if entry.kind == "clips"]) == 3  # the loader's are the stage's
    assert not workspace.config.modalities
