"""The text extractor that reads dialogues and is fine-tuned."""

import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel, AutoTokenizer

from scmm import ScmmError
from scmm.extractors.finetuning.tuner import speed_up_dropout
from scmm.extractors.finetuning.windows import Window, cut_into_windows
from scmm.extractors.fitted import Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from scmm.pipeline.targets.selection import DevScore
from scmm.pipeline.training.loop import Trainer
from tests.extractors import tiny
from tests.workspace import text_rows

TEXT = ("prepare", "extract_text")
TURNS = [Turn("s0", "joy word1"), Turn("s1", "fear"), Turn("s0", "anger word2 turn1"), Turn("", "joy joy")]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    words = {word for row in text_rows(40) for word in (row["speaker"], *row["text"].split())}
    return tiny.bert(tmp_path_factory.mktemp("bert"), sorted(words))


def finetuned(encoder, **options):
    block = {"weights": str(encoder), "epochs": 3, "learning_rate": 0.01, **options}
    return {"text.extractor": "finetuned", "text.finetuned": block}


def vectors(encoder, turns, **options):
    return Finetuned(FinetunedOptions(**options), "cpu", encoder).extract([turns])[0]


def weights(workspace):
    return (workspace.folders.extractor("text") / "fold0/model.safetensors").read_bytes()


def test_a_vector_is_the_mean_of_its_turns_tokens_in_the_whole_dialogue(encoder):
    tokens = AutoTokenizer.from_pretrained(encoder)("s0: joy word1 [SEP] s1: fear", return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(encoder)(tokens["input_ids"]).last_hidden_state[0]
    np.testing.assert_allclose(vectors(encoder, TURNS[:2]), [states[1:6].mean(0), states[6:10].mean(0)], atol=1e-5)


@pytest.mark.parametrize(
    ("context", "changed"), [("all", [True] * 4), ("past", [False, False, True, True]), ("none", [0, 0, 1, 0])]
)
def test_which_turns_see_a_change(encoder, context, changed):
    before, after = (vectors(encoder, one, context=context) for one in (TURNS, [*TURNS[:2], TURNS[1], TURNS[3]]))
    assert (np.abs(before - after).max(1) > 1e-5).tolist() == changed


@pytest.mark.parametrize(("kind", "is_usable"), [("mpnet", True), ("roformer", True), ("convbert", False)])
def test_other_encoders_hide_later_turns_or_are_refused(encoder, tmp_path, kind, is_usable):
    sizes = {"hidden_size": 16, "embedding_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(kind, vocab_size=200, intermediate_size=16, initializer_range=0.5, **sizes)
    AutoModel.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(encoder).save_pretrained(tmp_path)
    if is_usable:
        before, after = (vectors(tmp_path, [TURNS[0], later], context="past") for later in TURNS[1:3])
        np.testing.assert_allclose(before[0], after[0], atol=1e-5)
    else:
        with pytest.raises(ScmmError, match="cannot be kept from later turns"):
            vectors(tmp_path, TURNS, context="past")


@pytest.mark.parametrize("options", [{}, {"frozen_layers": 2, "cache_frozen": True}])
def test_sliding_layers_keep_their_window_beside_the_mask_of_later_turns(encoder, tmp_path, options):
    model = saved_beside_tokenizer(tmp_path, encoder, "modernbert", local_attention=4)
    ids = AutoTokenizer.from_pretrained(encoder)("s0: joy word1 [SEP] s1: fear", return_tensors="pt")["input_ids"]
    places = torch.arange(10)
    past, near = (places[:, None] >= 6) | (places < 6), (places[:, None] - places).abs() <= 2
    for sliding_window, local in [(True, past & near), (False, past)]:
        with torch.no_grad():
            masks = {"full_attention": past[None, None], "sliding_attention": local[None, None]}
            states = model(ids, attention_mask=masks).last_hidden_state[0]
        found = vectors(tmp_path, TURNS[:2], context="past", sliding_window=sliding_window, **options)
        np.testing.assert_allclose(found, [states[1:6].mean(0), states[6:].mean(0)], atol=0.01 if options else 1e-5)


def test_frozen_states_with_and_without_sliding_windows_have_keys_of_their_own(encoder, tmp_path):
    def keys(folder):
        both = (FinetunedOptions(context="past", sliding_window=value) for value in (True, False))
        return {Finetuned(options, "cpu", folder).reader.key_of(Window([[5, 3]])) for options in both}

    saved_beside_tokenizer(tmp_path, encoder, "modernbert")
    assert len(keys(tmp_path)) == 2 and len(keys(encoder)) == 1


@pytest.mark.parametrize("kind", ["albert", "xlm"])
@pytest.mark.parametrize("options", [{"frozen_layers": 1}, {"layer_decay": 0.8}])
def test_layers_that_cannot_learn_apart_are_refused(workspace, encoder, tmp_path, kind, options):
    saved_beside_tokenizer(tmp_path / kind, encoder, kind)
    with pytest.raises(ScmmError, match="all must learn alike"):
        workspace.table(text_rows(8)).set(finetuned(tmp_path / kind, **options)).run(*TEXT)


def saved_beside_tokenizer(folder, encoder, kind, **settings):
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
    config = AutoConfig.for_model(kind, vocab_size=200, pad_token_id=0, initializer_range=0.5, **sizes, **settings)
    torch.manual_seed(0)
    (model := AutoModel.from_config(config).eval()).save_pretrained(folder)
    AutoTokenizer.from_pretrained(encoder).save_pretrained(folder)
    return model


def test_a_long_turn_is_read_in_equal_parts_after_its_speaker_and_moves_no_other_turn(encoder):
    words = ["joy", "fear", "anger"] * 6 + ["word1", "word2"]
    turns = [TURNS[0], Turn("s1", " ".join(words)), TURNS[1]]
    whole, cut = (vectors(encoder, turns, window=16, truncate=truncate) for truncate in (False, True))
    halves = [vectors(encoder, [Turn("s1", " ".join(half))])[0] for half in (words[:10], words[10:])]
    np.testing.assert_allclose(whole[1], np.mean(halves, axis=0), atol=1e-5)
    np.testing.assert_allclose(cut[1], vectors(encoder, [Turn("s1", " ".join(words[:12]))])[0], atol=1e-5)
    np.testing.assert_allclose(whole[::2], cut[::2], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"frozen_layers": 1, "cache_frozen": True}])
def test_it_learns_from_the_end_of_long_turns(workspace, encoder, options):
    rows = [row | {"text": "turn1 " * 14 + f"{row['text'].split()[0]} " * 8} for row in text_rows(12)]
    block = finetuned(encoder, window=16, epochs=12, learning_rate=0.004, **options)
    workspace.table(rows).set(block).run(*TEXT)
    scores = json.loads((workspace.folders.extractor("text") / "fold0/epochs.json").read_text())["dev_weighted_f1"]
    assert max(scores) > 0.9


@given(st.lists(st.integers(1, 31), min_size=1, max_size=40))
def test_each_turn_is_in_one_window_that_fits_whatever_follows(lengths):
    turns = [[number] * length for number, length in enumerate(lengths)]
    windows = cut_into_windows(turns, 32)
    assert [turn for window in windows for turn in window.turns[window.repeated :]] == turns
    assert all(window.length <= 32 for window in windows)
    longer = cut_into_windows([*turns, [99] * 9], 32)
    assert longer[len(windows) - 1].turns[: len(windows[-1].turns)] == windows[-1].turns


def test_a_bounded_history_gives_the_vectors_of_a_long_dialogue(encoder):
    turns = [*TURNS * 3, Turn("s1", "joy " * 99), *TURNS]
    extractor, kept, live = Finetuned(FinetunedOptions(context="past", window=24), "cpu", encoder), [], []
    for turn in turns:
        live.append(extractor.extract([[*kept, turn]])[0][-1])
        kept = extractor.still_needed([*kept, turn])
        assert len(kept) < 8
    np.testing.assert_allclose(live, extractor.extract([turns])[0], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"context": "past", "precision": "bfloat16"}])
def test_it_learns_and_is_saved_with_the_model(workspace, encoder, options):
    workspace.table(text_rows(40)).set(finetuned(encoder, epochs=25, learning_rate=0.004, **options))
    workspace.set({"train.epochs": 10, "train.learning_rate": 0.02}).run()
    saved = workspace.folders.model / "extractors/text/fold0"
    scores = json.loads((saved / "epochs.json").read_text())["dev_weighted_f1"]
    assert scores[0] < 0.9 < max(scores) and workspace.metrics["test"]["emotion"]["accuracy"] > 0.9
    turns = [Turn(row.speaker, row.text) for row in workspace.manifest.utterances[:4]]
    np.testing.assert_allclose(vectors(saved, turns, **options), workspace.features("text").vectors[:4], atol=1e-6)


def test_the_epoch_is_chosen_on_dev(workspace, encoder, monkeypatch):
    scores, seen = iter([0.2, 0.9, 0.5]), []

    def score_dev(trainer):
        seen.append(trainer.trainable.reader.encoder.embeddings.LayerNorm.bias.detach().clone())
        return DevScore("accuracy", next(scores), 0)

    monkeypatch.setattr(Trainer, "score_dev", score_dev)
    workspace.table(text_rows()).set(finetuned(encoder)).run(*TEXT)
    saved = AutoModel.from_pretrained(workspace.folders.extractor("text") / "fold0").embeddings.LayerNorm.bias
    assert [torch.equal(saved, bias) for bias in seen] == [False, True, False]


@pytest.mark.parametrize(("device", "has_dropout"), [("cpu", False), ("cuda", True), ("cuda:1", True)])
def test_attention_loses_its_dropout_on_the_cpu_alone(encoder, device, has_dropout):
    torch.manual_seed(0)
    network, ids = AutoModel.from_pretrained(encoder, hidden_dropout_prob=0).train(), torch.arange(12)[None]
    speed_up_dropout(network, device)
    assert torch.equal(network(ids).last_hidden_state, network(ids).last_hidden_state) != has_dropout


def test_the_cpus_dropout_drops_its_share_and_keeps_the_mean(encoder):
    torch.manual_seed(0)
    speed_up_dropout(network := AutoModel.from_pretrained(encoder).train(), "cpu")
    dropped = network.embeddings.dropout(torch.ones(100_001))
    assert [(dropped == 0).float().mean().item(), dropped.mean().item()] == pytest.approx([0.1, 1], abs=0.005)


def test_frozen_layers_stay_as_they_are_and_the_rest_learn(workspace, encoder):
    workspace.table(text_rows()).set(finetuned(encoder, frozen_layers=1)).run(*TEXT)
    before, after = (AutoModel.from_pretrained(one) for one in (encoder, workspace.folders.extractor("text") / "fold0"))
    changed = [name for name, weight in after.named_parameters() if not torch.equal(weight, before.get_parameter(name))]
    assert {".".join(name.split(".")[:3]) for name in changed if "pooler" not in name} == {"encoder.layer.1"}
    with pytest.raises(ScmmError, match="leaves none of the 2 to learn"):
        workspace.set({"text.finetuned.frozen_layers": 2}).run(*TEXT)


def test_an_interrupted_fit_resumes_to_the_same_weights_and_test_changes_none(
    workspace, encoder, cache, monkeypatch, capsys
):
    monkeypatch.setattr(Trainer, "score_dev", lambda trainer: DevScore("rising", len(trainer.history), 0))
    whole = weights(workspace.table(text_rows()).set(finetuned(encoder)).run(*TEXT))
    shutil.rmtree(cache)
    workspace.table(
        [row | {"emotion": "joy", "text": "fear"} if row["split"] == "test" else row for row in text_rows()]
    )
    train_epoch = Trainer.train_epoch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "train_epoch", lambda trainer, epoch: 1 / 0 if epoch == 3 else train_epoch(trainer, epoch)
        )
        workspace.run(*TEXT)
    assert weights(workspace.run(*TEXT)) == whole and "Resuming after epoch 2" in capsys.readouterr().out
    assert "fitting" not in (workspace.run(*TEXT), capsys.readouterr().out)[1]


def test_a_causal_model_refuses_an_extractor_that_reads_ahead(workspace, encoder):
    with pytest.raises(ScmmError, match=r"Set text\.finetuned\.context to past"):
        workspace.set({**finetuned(encoder), "train.causal": True})
