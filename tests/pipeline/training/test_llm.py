"""The language model in the pipeline: its cache, its adapters, its own answers, and a saved model at work."""

import gc
import json
import shutil
import weakref

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import expit, softmax

import scmm
from scmm import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.llm.network import Network
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.text.llm import Llm
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.corpora.pulled import _has_the_same_files
from tests.extractors import tiny
from tests.pipeline.prediction.conftest import evaluated, recorded, shares  # noqa: F401
from tests.workspace import text_rows, write_table

pytestmark = pytest.mark.slow
TEXT = ("prepare", "extract_text")
KEYS = ("start", "end", "speaker", "text")
PROMPT = "{classes}\n{dialogue}{answer}{task}:"
LORA = {"lora_rank": 4, "frozen_layers": 1, "epochs": 2, "learning_rate": 0.02, "batch_size": 128}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny.language_model(tmp_path_factory.mktemp("llama"))


def settings(llama, **options):
    return {"text": {"extractor": "llm", "llm": {"weights": str(llama), "prompt": PROMPT} | options}}


def run_of(workspace):
    return read_model(workspace.folders.model).runs[0]


def test_frozen_a_turn_is_cached_by_what_it_has_seen_and_no_label_counts(workspace, llama, capsys):
    rows = text_rows()
    before = workspace.table(rows).set(settings(llama)).run(*TEXT).features("text").vectors
    rows[2]["text"], rows[5]["emotion"] = "something else", "joy"
    capsys.readouterr()
    after = workspace.table(rows).set({"text.llm.epochs": 9}).run(*TEXT).features("text").vectors
    assert "46 cached, 2 to compute" in (said := capsys.readouterr().out) and "fitting" not in said
    assert np.flatnonzero(np.abs(after - before).max(1) > 1e-4).tolist() == [2, 3]


def test_zero_shot_scores_the_models_own_answers_and_leaves_the_other_modalities_out(workspace, llama):
    rows = text_rows()
    rows[-1]["text"] = ""
    workspace.table(rows, {}).set(settings(llama) | {"model.name": "passthrough", "train.tasks": ["mood", "emotion"]})
    workspace.run()
    classes = {name: workspace.manifest.classes[name] for name in ("mood", "emotion")}
    direct = Llm(LlmOptions(weights=llama, prompt=PROMPT, classes=classes, answers=True), "cpu")
    (logits,) = direct.extract([[Turn(row["speaker"], row["text"]) for row in rows[-4:-1]]])
    found = evaluated(workspace)[-4:]
    assert found[:3].argmax(1).tolist() == logits[:, 2:].argmax(1).tolist()
    temperature = load_file(workspace.folders.model / "weights/fold0-seed0.safetensors")["temperatures"][1]
    np.testing.assert_allclose(found[:3], softmax(logits[:, 2:] / temperature, 1), atol=1e-3)
    assert (run_of(workspace).history, run_of(workspace).parameters) == ([], 0)
    counts = np.array(
        [sum(row["emotion"] == name for row in rows if row["split"] == "train") for name in classes["emotion"]]
    )
    np.testing.assert_allclose(found[3], softmax(np.log(counts) / temperature), atol=1e-3)


def test_the_fitted_model_is_let_go_before_the_one_that_reads_is_loaded(workspace, llama, monkeypatch):
    """Two copies of 7B do not fit in 24 GB."""
    loaded, alive, load = weakref.WeakSet(), [], Network.__init__

    def counted(self, *given):
        alive.append(len(loaded))
        load(self, *given)
        loaded.update(self.decoder.modules())

    monkeypatch.setattr(Network, "__init__", counted)
    monkeypatch.setattr("scmm.extractors.llm.tuner._SAFE_SHARE", 0)  # so that it takes checkpoints
    gc.disable()
    try:
        workspace.table(text_rows()).set(settings(llama, **LORA | {"epochs": 1})).run(*TEXT)
    finally:
        gc.enable()
    assert alive == [0, 0]


def test_where_folds_cut_a_dialogue_no_split_reads_anothers_turns(workspace, llama):
    rows = [row | {"speaker": f"s{n % 4}"} for n, row in enumerate(text_rows(6, 4))]
    rows = [{key: value for key, value in row.items() if key != "split"} for row in rows]
    workspace.table(rows).set(settings(llama) | {"corpus.split": {"column": "speaker", "by": "speaker"}}).run(*TEXT)
    manifest = workspace.manifest
    direct = Llm(LlmOptions(weights=llama, prompt=PROMPT, classes={"emotion": manifest.classes["emotion"]}), "cpu")
    for fold in range(manifest.fold_count):
        own = manifest.dialogues(fold, "train")[0]
        (expected,) = direct.extract([[Turn(rows[row]["speaker"], rows[row]["text"]) for row in own]])
        np.testing.assert_allclose(workspace.features("text", fold).vectors[own], expected, atol=1e-4)


def test_lora_learns_every_kind_of_task_once_and_its_folder_has_no_base(workspace, llama, monkeypatch, capsys):
    rows = [
        row
        | {"tags": "joy;good" if row["emotion"] == "joy" else "bad", "level": 100 + 30 * len(row["emotion"]) + n % 2}
        for n, row in enumerate(text_rows(16))
    ]
    base = shutil.copytree(llama, workspace.root / "base")
    tasks = {
        "train.tasks": ["emotion", "tags", "level"],
        "corpus.targets": {"tags": "multilabel", "level": "continuous"},
    }
    lower, original = [], Network._lower
    monkeypatch.setattr(Network, "_lower", lambda self, inputs: (lower.append(inputs), original(self, inputs))[1])
    workspace.table(rows).set(settings(base, **LORA | {"epochs": 8}) | tasks | {"model.name": "passthrough"}).run()
    header = len("<user\nanger, fear or joy\nbad, good or joy\na number\n")
    once = sum(len(f"{row['speaker']}: {row['text']}\n") + 3 * len("<<assistant\n") + 19 for row in rows)
    assert sum(inputs["input_ids"].numel() for inputs in lower) < 1.1 * (once + header * len(lower))

    answers = workspace.features("text").vectors[[row["split"] == "test" for row in rows]]
    lines = {
        task: [one for one in workspace.predictions if (one["split"], one["task"]) == ("test", task)]
        for task in tasks["train.tasks"]
    }
    assert np.mean([one["label"] == one["prediction"] for one in lines["emotion"]]) > 0.8
    np.testing.assert_allclose([float(one["prediction"]) for one in lines["level"]], answers[:, -1], rtol=1e-4)
    assert np.corrcoef([float(one["p.good"]) for one in lines["tags"]], expit(answers[:, 4]))[0, 1] > 0.8

    capsys.readouterr()
    workspace.set({"model.name": "linear"}).run(*TEXT, "train")
    assert "fitting" not in capsys.readouterr().out
    files = {file.name for file in (workspace.folders.model / "extractors").rglob("*.safetensors")}
    assert files == {"adapters.safetensors", "heads.safetensors"}
    moved = base.rename(workspace.root / "elsewhere")
    with pytest.raises(ScmmError, match=r"has no copy of them.*data/base"):
        scmm.Predictor(workspace.folders.model)
    moved.rename(workspace.folders.model.parent / "base")
    assert scmm.Predictor(workspace.folders.model)


@pytest.mark.parametrize("options", [{"describe": ["sound"]}, LORA], ids=["frozen", "lora"])
def test_a_recording_and_a_live_conversation_get_the_probabilities_of_evaluate(recorded, llama, options):  # noqa: F811
    """Joined with an encoder whose window is another, so that each needs its own context."""
    words = sorted({word for row in recorded.turns for word in row["text"].split()} | set("abc"))
    bert = {"weights": str(tiny.bert(recorded.root / "bert", words)), "context": "past", "window": 32, "epochs": 1}
    recorded.set(settings(llama, window=150, **options) | {"audio.extractor": "none", "video.extractor": "none"})
    recorded.set({"text": {"extractor": ["llm", "finetuned"], "finetuned": bert}, "train.causal": True}).run()
    predictor, expected = scmm.Predictor(recorded.folders.model), evaluated(recorded)
    conversation = predictor.online()
    live = [
        conversation.add(row["text"], row["speaker"], media=recorded.recording, start=row["start"], end=row["end"])
        for row in recorded.turns
    ]
    np.testing.assert_allclose(shares(live), expected, atol=1e-3 if "lora_rank" in options else 1e-4)
    write_table(table := recorded.root / "turns.csv", [{key: row[key] for key in KEYS} for row in recorded.turns])
    np.testing.assert_allclose(shares(predictor.predict(recorded.recording, transcript=table)), expected, atol=1e-4)


def test_pulled_answers_are_never_taken_for_pulled_states():
    def is_same(model, answers):
        section = make_config({"text": {"extractor": "llm"}, "model": {"name": model}}).section("text")
        about = {"options": {"tasks": ["emotion"], "answers": answers}, "files": {}}
        return _has_the_same_files(section.model_dump(mode="json"), about)

    assert is_same("passthrough", True) and is_same("scmm", False)
    assert not is_same("passthrough", False) and not is_same("scmm", True)


def test_passthrough_gives_a_finetuned_encoders_own_dev_score(workspace):
    words = sorted({word for row in text_rows() for word in (row["speaker"], *row["text"].split())})
    block = {"weights": str(tiny.bert(workspace.root / "bert", words)), "epochs": 2, "learning_rate": 0.002}
    block["class_weighting"] = 1
    workspace.table(text_rows()).set({"text": {"extractor": "finetuned", "finetuned": block}})
    workspace.set({"model.name": "passthrough"}).run(charts=True)
    counts = np.unique([row["emotion"] for row in text_rows() if row["split"] == "train"], return_counts=True)[1]
    np.testing.assert_allclose(run_of(workspace).class_weights["emotion"], counts.sum() / counts, rtol=1e-6)
    epochs = json.loads((workspace.folders.extractor("text") / "fold0/epochs.json").read_text())
    assert run_of(workspace).dev_score == pytest.approx(max(epochs["dev_weighted_f1"]))
    assert workspace.metrics["dev"]["emotion"]["weighted_f1"] == pytest.approx(run_of(workspace).dev_score, abs=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": {}}, "Only llm and finetuned have any"),
        ({"text": {"extractor": "llm", "llm": {"tasks": ["mood"]}}}, r"that extractor's tasks, \[mood\]"),
        ({"text": {"extractor": "llm"}, "train": {"centre_by": "speaker"}}, "centre_by to null"),
    ],
)
def test_passthrough_is_refused_without_answers_to_pass_on(given, message):
    with pytest.raises(ScmmError, match=message):
        make_config(given | {"model": {"name": "passthrough"}})
