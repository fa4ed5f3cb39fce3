"""Checkpoints in half precision, with weights missing, with a prompt, or with code of their own."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.upgrades import _earlier_identities
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.spec import choose_extractor
from scmm.pipeline.storage.entries import entry_folder
from scmm.pipeline.storage.hashing import digest
from tests.extractors import tiny
from tests.extractors.loading import load, vectors

pytestmark = pytest.mark.slow
TEXTS = ["so good", "bad"]


@pytest.fixture
def folder(tmp_path):
    return tiny.bert(tmp_path / "bert", ["so", "good", "bad", "query"])


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def rewrite(folder, dtype="float32", without="no such name"):
    weights = load_file(file := folder / "model.safetensors")
    save_file({name: one.astype(dtype) for name, one in weights.items() if without not in name}, file)
    edit(folder / "config.json", dtype=dtype)


def mean_states(folder, texts):
    from transformers import AutoTokenizer, BertModel

    network, tokenizer = BertModel.from_pretrained(folder).float(), AutoTokenizer.from_pretrained(folder)
    return [network(**tokenizer(text, return_tensors="pt"))[0][0].mean(0).detach().numpy() for text in texts]


def test_a_half_precision_checkpoint_without_a_pooler_runs_in_float32(folder):
    rewrite(folder, "float16", without="pooler")
    found = vectors(load("text", "sbert", weights=folder), TEXTS)
    np.testing.assert_allclose(found, mean_states(folder, TEXTS), atol=1e-5)


@pytest.mark.parametrize("name", ["encoder.layer.1.output.dense.weight", "embeddings.LayerNorm.bias"])
def test_missing_weights_are_refused(folder, name):
    rewrite(folder, without=name)
    with pytest.raises(ScmmError, match=f"it lacks {name}"):
        load("text", "sbert", weights=folder)


@pytest.mark.parametrize(("prompt", "used"), [(None, "query: "), ("", ""), ("so ", "so ")])
def test_a_prompt_replaces_the_models_default(folder, tmp_path, prompt, used):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(str(folder), prompts={"query": "query: "}, default_prompt_name="query").save(
        str(tmp_path / "s")
    )
    found = vectors(load("text", "sbert", weights=tmp_path / "s", prompt=prompt), TEXTS)
    np.testing.assert_allclose(found, mean_states(folder, [used + text for text in TEXTS]), atol=1e-5)


@pytest.mark.parametrize("extractor", ["sbert", "transformer", "wav2vec2"])
def test_a_model_with_remote_code_is_refused_without_a_question(folder, capsys, extractor):
    edit(folder / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    with pytest.raises(ScmmError, match="needs remote code"):
        load("audio" if extractor == "wav2vec2" else "text", extractor, weights=folder)
    assert "[y/N]" not in capsys.readouterr().out


def test_a_tokenizer_with_remote_code_is_refused_without_a_question(tmp_path, capsys):
    from transformers import AutoTokenizer

    from scmm.extractors.pretrained import load_processor

    own = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", None]}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(own))
    with pytest.raises(ScmmError, match="needs remote code"):
        load_processor(AutoTokenizer, tmp_path, "own")
    assert "[y/N]" not in capsys.readouterr().out


def is_adopted(released=True, **options):
    """Whether what the first release cached for these options, less the prompt, is in the entry that is used now."""
    old, new = (
        choose_extractor("text", make_config({"text": {"extractor": "sbert", "sbert": block}}).section("text"))
        for block in (options | {"prompt": None}, options)
    )
    if released:
        _, (identity, _) = _earlier_identities(old)
        key = digest(identity)
        (entry_folder("vectors", key) / "mark").mkdir(parents=True)
    with new.cache_entry("vectors", dict) as entry:
        return (entry / "mark").exists()


@pytest.mark.parametrize(
    ("stored", "stated", "adopted"),
    [
        ("float32", "float32", True),
        ("float16", "float32", True),
        ("float16", "float16", False),
        ("float16", None, False),
        ("float32", "bfloat16", False),
    ],
)
def test_released_vectors_are_adopted_only_if_computed_in_float32(folder, stored, stated, adopted):
    rewrite(folder, stored, without="pooler")
    edit(folder / "config.json", dtype=stated)
    assert is_adopted(weights=folder) == adopted


def test_released_vectors_from_random_weights_are_not_adopted(folder):
    rewrite(folder, without="layer.1")
    with pytest.raises(ScmmError, match=r"it lacks encoder\.layer\.1"):
        is_adopted(weights=folder)


def test_no_model_is_loaded_for_a_pinned_one_or_without_a_released_entry(folder, monkeypatch):
    monkeypatch.delattr("scmm.extractors.text.sbert.Sbert.load")
    assert is_adopted() and not is_adopted(released=False, weights=folder)


def test_vectors_with_a_prompt_have_a_key_of_their_own():
    assert not is_adopted(prompt="query: ")
