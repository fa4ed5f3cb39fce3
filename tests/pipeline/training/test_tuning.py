"""Fine-tuning of any modality: sound, LoRA, the cache of frozen layers, and inner folds."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoTokenizer

from scmm import ScmmError
from scmm.extractors.audio.finetuned import FinetunedSound, FinetunedSoundOptions
from scmm.extractors.finetuning.reader import DialogueReader
from scmm.extractors.finetuning.sound_tuner import _Listener
from scmm.extractors.finetuning.text_tuner import TextTuning
from scmm.extractors.finetuning.top_layers import TopLayers
from scmm.extractors.finetuning.tuner import FineTuning
from scmm.extractors.fitted import Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.config.recipes import recipes
from scmm.pipeline.prediction.labeller import Labeller
from scmm.pipeline.stages import STAGES
from scmm.pipeline.training.inner_folds import deal
from tests.extractors import tiny
from tests.media import tone, write_media
from tests.pipeline.extraction.test_faults import crash, on_decoding
from tests.workspace import steps_by_row, text_rows

pytestmark = pytest.mark.slow
TEXT, AUDIO = ("prepare", "extract_text"), ("prepare", "extract_audio")
TURNS = [Turn("s0", "joy word1"), Turn("s1", "fear"), Turn("s0", "anger word2 turn1")]
PITCH = {"joy": 200, "anger": 900, "fear": 3000}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    words = {word for row in text_rows() for word in (row["speaker"], *row["text"].split())}
    return tiny.bert(tmp_path_factory.mktemp("bert"), sorted(words))


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return tiny.whisper(tmp_path_factory.mktemp("whisper"), encoder_layers=3, vocab_size=8, pad_token_id=0)


def text(workspace, bert, **options):
    block = {"weights": str(bert), "epochs": 2, "learning_rate": 0.01, "frozen_layers": 1, "cache_frozen": True}
    return workspace.table(text_rows()).set({"text": {"extractor": "finetuned", "finetuned": block | options}})


def sound(workspace, whisper, **options):
    """Each clip's pitch gives its emotion away."""
    rows = [row | {"audio": f"{n}.wav", "pitch": PITCH[row["emotion"]]} for n, row in enumerate(text_rows(8, 3))]
    for n, row in enumerate(rows):
        write_media(workspace.root / "corpus" / row["audio"], [], tone(row["pitch"] + n, 0.2), audio_codec="pcm_s16le")
    block = {"weights": str(whisper), "frozen_layers": 1, "epochs": 1, "learning_rate": 0.01}
    audio = {"extractor": "finetuned", "finetuned": block | options}
    return workspace.table(rows, {"text.extractor": "none", "video.extractor": "none", "audio": audio})


def count_calls(monkeypatch, kind, method):
    calls, original = [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *given: (calls.append(given[1:]), original(*given))[1])
    return calls


@pytest.mark.parametrize(
    ("kind", "settings", "frozen"),
    [("wav2vec2", {}, 1), ("hubert", {"do_stable_layer_norm": True}, 1), ("wavlm", {}, 1), ("wavlm", {}, 0)],
)
def test_the_two_halves_of_wav2vec2_give_what_transformers_does(tmp_path, kind, settings, frozen):
    folder = tiny.wav2vec2(tmp_path, kind, initializer_range=0.3, **settings)
    extractor = FinetunedSound(FinetunedSoundOptions(weights=folder, frozen_layers=frozen), "cpu")
    item = extractor.preprocess(tone(220, 0.3))
    with torch.no_grad():
        expected = AutoModel.from_pretrained(folder)(torch.from_numpy(item)[None]).last_hidden_state[0]
    np.testing.assert_allclose(extractor.extract([item])[0], expected, atol=0.01)


def test_whisper_without_its_top_layer_gives_what_transformers_does(whisper):
    extractor = FinetunedSound(FinetunedSoundOptions(weights=whisper, frozen_layers=1, layer=2), "cpu")
    item = extractor.preprocess(tone(220, 30))
    with torch.no_grad():
        expected = AutoModel.from_pretrained(whisper, encoder_layers=2).encoder(torch.from_numpy(item)[None])[0][0]
    np.testing.assert_allclose(extractor.extract([item])[0], expected, atol=0.01)


def test_a_sound_encoder_with_nothing_to_learn_or_of_another_kind_is_refused(whisper, bert):
    with pytest.raises(ScmmError, match="frozen_layers is 2, which leaves none of the 2"):
        FinetunedSound(FinetunedSoundOptions(weights=whisper, frozen_layers=2, layer=-2), "cpu")
    with pytest.raises(ScmmError, match="a bert model"):
        FinetunedSound(FinetunedSoundOptions(weights=bert), "cpu")


@pytest.mark.parametrize("kind", ["bert", "roberta", "mpnet", "modernbert", "distilbert", "convbert", "albert"])
def test_a_text_encoder_is_cut_without_changing_its_vectors_or_is_refused(bert, tmp_path, kind):
    sizes = {"hidden_size": 16, "embedding_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "hidden_dim": 16, "vocab_size": 99, "pad_token_id": 0, "initializer_range": 0.3}
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model(kind, **sizes)).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(bert).save_pretrained(tmp_path)
    options = FinetunedOptions(frozen_layers=2, cache_frozen=True)
    if kind in ("convbert", "albert"):
        with pytest.raises(ScmmError, match="cannot be run apart"):
            DialogueReader(tmp_path, options, "cpu")
        return
    cut, whole = (DialogueReader(tmp_path, one, "cpu") for one in (options, FinetunedOptions()))
    windows = whole.windows(TURNS) + whole.windows(TURNS[:1])
    torch.testing.assert_close(cut(windows), whole(windows), atol=0.01, rtol=0)


def test_frozen_text_layers_run_once_for_all_epochs_folds_and_settings(workspace, bert, monkeypatch):
    def whole_dialogues():  # the other windows are the probe's
        return sum(len(window.turns) == 4 for (windows,) in calls for window in windows)

    calls = count_calls(monkeypatch, DialogueReader, "run_frozen")
    text(workspace, bert, context="past").set({"corpus.split.folds": 2}).run(*TEXT)
    workspace.set({"text.finetuned.learning_rate": 0.02, "train.tasks": ["mood"]}).run(*TEXT)
    assert whole_dialogues() == 12
    options, saved = workspace.config.text.finetuned, workspace.folders.extractor("text") / "fold1"
    turns = [Turn(row.speaker, row.text) for row in workspace.manifest.utterances[:4]]
    staged = workspace.features("text", 1).vectors[:4]
    np.testing.assert_allclose(Finetuned(options, "cpu", saved).extract([turns])[0], staged, atol=1e-5)
    plain = Finetuned(FinetunedOptions(context="past"), "cpu", saved)
    np.testing.assert_allclose(plain.extract([turns])[0], staged, atol=0.01)
    calls.clear()
    workspace.set({"text.finetuned.context": "all"}).run(*TEXT)
    assert whole_dialogues() == 12


def test_lora_is_merged_into_a_plain_encoder_that_differs_by_its_rank(workspace, bert, monkeypatch):
    before_merging, save = [], FineTuning.save

    def spy(tuning, *given):
        before_merging.append(tuning.reader.eval()(tuning.reader.windows(TURNS)).detach())
        save(tuning, *given)

    monkeypatch.setattr(TextTuning, "save", spy)
    saved = text(workspace, bert, lora_rank=2).run(*TEXT).folders.extractor("text") / "fold0"
    before, after = (load_file(folder / "model.safetensors") for folder in (bert, saved))
    changes = {name: after[name] - before[name] for name in after if not torch.equal(after[name], before[name])}
    assert before.keys() == after.keys() and len(changes) == 6 and all("layer.1." in name for name in changes)
    assert {int(torch.linalg.matrix_rank(change, atol=1e-5)) for change in changes.values()} == {2}
    extractor = Finetuned(workspace.config.text.finetuned, "cpu", saved)
    np.testing.assert_allclose(extractor.extract([TURNS])[0], before_merging[0], atol=1e-4)


def test_a_train_row_gets_logits_that_never_saw_its_label(workspace, bert, monkeypatch):
    monkeypatch.setattr("scmm.pipeline.training.loop.Trainer._beats_best", lambda *_: True)
    text(workspace, bert, inner_folds=2).set({"text.steps": 20}).run(*TEXT)
    before, saved = workspace.features("text"), workspace.folders.extractor("text")
    assert before.vectors.shape == (48, 3) and {path.name for path in saved.glob("*/")} == {"fold0", "files"}
    np.testing.assert_allclose([steps.mean(0) for steps in steps_by_row(before)], before.vectors, atol=0.01)
    workspace.table([row | {"emotion": "joy"} if row["dialogue"] == "d0" else row for row in text_rows()]).run(*TEXT)
    moved = (workspace.features("text").vectors != before.vectors).any(1).reshape(12, 4).all(1)
    splits = np.array([row.split for row in workspace.manifest.utterances[::4]])
    assert not moved[0] and moved[splits == "train"].sum() == 3 and moved[splits != "train"].all()


def test_an_encoder_that_was_cached_without_heads_is_fitted_again_for_inner_folds(workspace, bert, monkeypatch):
    save = FineTuning.save
    with monkeypatch.context() as patch:
        patch.setattr(FineTuning, "save", lambda *given: (save(*given), (given[1] / "heads.safetensors").unlink()))
        text(workspace, bert, epochs=1).run(*TEXT)
    assert workspace.set({"text.finetuned.inner_folds": 2}).run(*TEXT).features("text").vectors.shape == (48, 3)


def test_sound_learns_every_kind_and_a_saved_model_gives_the_stages_vectors(workspace, whisper, monkeypatch, cache):
    monkeypatch.setattr("scmm.extractors.audio.whisper.Whisper.window", 0.15)  # each clip has two
    sound(workspace, whisper, epochs=12, batch_size=4, inner_folds=2, tasks=["emotion", "pitch"])
    workspace.set({"corpus.targets": {"pitch": "continuous"}, "audio.steps": 4, "train.seeds": [0, 1]}).run()
    staged, manifest, model = workspace.features("audio"), workspace.manifest, workspace.folders.model
    unseen = np.array(manifest.splits(0)) != "train"
    assert (staged.vectors[:, :3].argmax(1) == manifest.labels("emotion"))[unseen].all()
    assert np.abs(staged.vectors[:, 3] - manifest.labels("pitch"))[unseen].mean() < 600  # a constant is off by 1,000
    assert "audio extractor was fitted" in (workspace.folders.results / "report.html").read_text()
    labeller, root = Labeller(model), workspace.root / "corpus"
    live = labeller.featurize("audio", Manifest(manifest.utterances[-1:], {}), root, live=True)[0][0]
    np.testing.assert_allclose(live.vectors[0], staged.vectors[-1], rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(live.steps.values, steps_by_row(staged)[-1], rtol=2e-3, atol=2e-3)
    shutil.rmtree(cache)
    predicted = labeller.featurize("audio", manifest, root)[0][0].vectors
    np.testing.assert_allclose(predicted[unseen], staged.vectors[unseen], rtol=1e-3, atol=1e-3)


def test_frozen_sound_layers_run_once_and_a_damaged_clip_costs_only_itself(workspace, whisper, capsys):
    sound(workspace, whisper).set({"corpus.split.folds": 2})
    (workspace.root / "corpus/0.wav").write_bytes(b"RIFF" + bytes(99))
    workspace.run(*AUDIO).set({"audio.finetuned": {"lora_rank": 2, "layer": 2}}).run(*AUDIO)
    lines = [line for line in capsys.readouterr().out.splitlines() if "below layer 2" in line]
    assert 23 <= sum(int(line.split()[-3]) for line in lines) <= 24
    assert workspace.features("audio", 1).present.tolist() == [False] + [True] * 23
    assert not np.allclose(*(workspace.features("audio", fold).vectors for fold in (0, 1)))


def test_an_encoder_that_learned_without_a_stalled_clip_is_not_kept(workspace, whisper, monkeypatch, cache, capsys):
    whole = sound(workspace, whisper).run(*AUDIO).features("audio").vectors
    shutil.rmtree(cache)
    with monkeypatch.context() as patch:
        on_decoding(patch, "corpus/0", crash)
        assert not workspace.run(*AUDIO).features("audio").present[0]
    capsys.readouterr()
    np.testing.assert_allclose(workspace.run(*AUDIO).features("audio").vectors, whole, atol=1e-4)
    assert ": fitting" in capsys.readouterr().out


def test_a_fitted_sound_encoder_is_guarded_beside_text_and_its_cost_is_recorded(workspace, whisper, monkeypatch):
    monkeypatch.setattr("scmm.pipeline.training.jobs.overconfidence", lambda dataset, modality, tasks: 0.5)
    sound(workspace, whisper).set({"text.extractor": "plugin", "model.name": "linear"}).run(*STAGES[:-1])
    assert json.loads((workspace.folders.model / "runs.json").read_text())[0]["swaps"] == {"audio": 0.5}
    guarded = workspace.weights
    monkeypatch.setattr("scmm.pipeline.training.jobs.overconfidence", lambda *_: 0)
    assert workspace.run("train").weights != guarded
    (cost,) = json.loads((workspace.folders.model / "extractors/audio/fits.json").read_text())
    assert cost["seconds"] > 0 and cost["parameters"] >= cost["trained_parameters"] > 4 * 16 * 16


def test_late_fusion_needs_no_swapped_vectors(workspace, whisper, bert):
    text = {"extractor": "transformer", "transformer.weights": str(bert)}
    sound(workspace, whisper).set({"text": text, "model.name": "late_fusion", "train.epochs": 1})
    workspace.run(*AUDIO, "extract_text", "extract_video", "train")
    assert json.loads((workspace.folders.model / "runs.json").read_text())[0]["swaps"] == {}


def test_step_dropout_leaves_steps_out_in_training_alone_and_a_batch_equals_its_clips(whisper):
    random = np.random.default_rng(0)
    frozen = {key: [random.standard_normal((steps, 16), np.float32)] for key, steps in (("a", 20), ("b", 18))}
    frozen["long"] = frozen["a"] + frozen["b"]
    top = TopLayers(whisper, FinetunedSoundOptions(weights=whisper, frozen_layers=1))
    listener, a, b = (
        _Listener(top, frozen, 0.75, "cpu").eval(),
        *(top(torch.tensor(np.array(frozen[key])))[0] for key in "ab"),
    )
    expected = torch.stack([a.mean(0), torch.cat([a, b]).mean(0), b.mean(0)])
    torch.testing.assert_close(listener(["a", "long", "b"]), expected, atol=1e-5, rtol=0)
    seen = []
    top.register_forward_pre_hook(lambda _, given: seen.append(given[0][0].numpy()))
    for _ in range(2):
        listener.train()(["a"])
    places = [[frozen["a"][0].tolist().index(step) for step in steps.tolist()] for steps in seen]
    assert places[0] != places[1] and all(len(some) == 5 and some == sorted(set(some)) for some in places)


def test_fine_tuned_text_has_a_fixed_swap_alone_and_a_measured_one_beside_sound(workspace, bert, whisper, monkeypatch):
    def swaps():
        return json.loads((workspace.run(*STAGES[:-1]).folders.model / "runs.json").read_text())[0]["swaps"]

    monkeypatch.setattr("scmm.pipeline.training.jobs.overconfidence", lambda *_: 0.6)
    block = text(workspace, bert).set({"model.name": "linear"}).settings["text"]
    assert recipes()["meld-roberta"].config.train.text_swap is None and swaps() == {"text": 0.3}
    sound(workspace, whisper).set({"text": block, "audio.extractor": "plugin"})
    assert swaps() == {"text": 0.6}


def test_sound_is_fitted_again_for_other_tasks_but_not_for_another_pooling(workspace, whisper, monkeypatch):
    fits = count_calls(monkeypatch, FineTuning, "save")
    means = sound(workspace, whisper).run(*AUDIO).features("audio").vectors
    both = workspace.set({"audio.pooling": "mean_std"}).run(*AUDIO).features("audio").vectors
    assert len(fits) == 1 and np.array_equal(np.hsplit(both, 2)[0], means)
    workspace.set({"train.tasks": ["mood"]}).run(*AUDIO)
    assert len(fits) == 2


@given(st.lists(st.integers(1, 9), min_size=4, max_size=30), st.integers(2, 4), st.booleans())
def test_inner_folds_share_no_dialogue_and_no_speaker_where_dev_shares_none(sizes, count, has_new_speakers):
    speakers = [f"s{number // 2}" for number, size in enumerate(sizes * 2) for _ in range(size)]
    rows = [Utterance("", "", "", 0, name) for name in (*speakers, "new" if has_new_speakers else "s0")]
    train = [rows.tolist() for rows in np.split(np.arange(len(speakers)), np.cumsum(sizes * 2)[:-1])]
    folds = deal(rows, train, [[len(speakers)]], count, "key")
    assert all(folds) and len(folds) == count and sorted(one for fold in folds for one in fold) == train
    heard = [{speakers[dialogue[0]] for dialogue in fold} for fold in folds]
    totals = [sum(map(len, fold)) for fold in folds]
    assert sum(map(len, heard)) == len(sizes) if has_new_speakers else max(totals) - min(totals) <= max(sizes)
