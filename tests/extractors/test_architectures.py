"""Tiny random models of many architectures: each gives its library's own vectors, or a clear refusal."""

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoModel

from scmm import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from tests.extractors import tiny
from tests.extractors.loading import load

pytestmark = pytest.mark.slow

POSITIONS = 32
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
COMMON = {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "initializer_range": 0.3}
USUAL = SIZES | COMMON | {"max_position_embeddings": POSITIONS}
DECODER = USUAL | {"num_key_value_heads": 1, "head_dim": 8}
T5 = COMMON | {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2}
PICTURES = SIZES | {"image_size": 8, "patch_size": 4}
ARCHITECTURES = {
    **dict.fromkeys(["bert", "deberta-v2", "mpnet", "fnet", "camembert"], USUAL),
    **dict.fromkeys(["albert", "convbert"], USUAL | {"embedding_size": 16}),
    "llama": DECODER,
    "roberta": USUAL | {"pad_token_id": 3},
    "distilbert": USUAL | {"hidden_dim": 16},
    "longformer": USUAL | {"attention_window": 4},
    "modernbert": USUAL | {"local_attention": 4},
    "gpt2": USUAL,
    "bart": USUAL | {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16},
    "xlnet": COMMON | {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 16},
    "t5": T5,
    "t5 encoder": T5,
    "gemma3": {"text_config": DECODER | {"sliding_window": 4}, "vision_config": PICTURES, "mm_tokens_per_image": 4},
    "vit": PICTURES,
}
UNLIMITED = ("xlnet", "t5", "t5 encoder")  # their tokenizers state the limit
WORDS = [f"w{number}" for number in range(40)]
SHORT = ["w1", "w5 w4 w3 w2 w1 w9 w8 w7 w6"]
HALVES = [" ".join(WORDS[:20]), " ".join(WORDS[20:])]
TEXTS, PARTS = [*SHORT, " ".join(WORDS)], [[SHORT[0]], [SHORT[1]], HALVES]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def saved(request, tmp_path_factory):
    """The architecture's name, its folder, the model and its tokenizer."""
    name, folder = request.param, tmp_path_factory.mktemp("model")
    config = AutoConfig.for_model(name.split()[0], **ARCHITECTURES[name])
    torch.manual_seed(0)
    model = transformers.T5EncoderModel(config) if name == "t5 encoder" else AutoModel.from_config(config)
    model.eval().save_pretrained(folder)
    tokenizer = tiny.tokenizer(WORDS, **{"model_max_length": POSITIONS} if name in UNLIMITED else {})
    if name == "gemma3":
        marks = {f"{mark}_token": f"<{mark}>" for mark in ("image", "boi", "eoi")}
        tokenizer = tiny.tokenizer(WORDS, extra_special_tokens=marks, bos_token="[CLS]")
        transformers.Gemma3Processor(transformers.Gemma3ImageProcessor(), tokenizer).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return name, folder, model, tokenizer


@torch.no_grad()
def states(model, tokenizer, text):
    return model(input_ids=tokenizer(text, return_tensors="pt")["input_ids"]).last_hidden_state[0].numpy()


def test_transformer(saved):
    name, folder, model, tokenizer = saved
    if name == "vit":
        with pytest.raises(ScmmError, match="cannot read a plain text"):
            load("text", "transformer", weights=folder)
        return
    extractor = load("text", "transformer", weights=folder)
    encoder = model.get_encoder() if name in ("t5", "bart") else model
    expected = [np.vstack([states(encoder, tokenizer, part) for part in parts]) for parts in PARTS]
    vectors, tokens = zip(*extractor.extract_with_tokens(TEXTS), strict=True)
    np.testing.assert_allclose(vectors, [own.mean(0) for own in expected], atol=1e-4)
    np.testing.assert_allclose(np.vstack(tokens), np.vstack(expected), atol=1e-4)
    assert_the_limit_is_real(extractor)


def test_sbert(saved):
    name, folder, _, _ = saved
    if name == "vit":
        with pytest.raises(ScmmError, match="cannot"):
            load("text", "sbert", weights=folder)
        return
    extractor, library = load("text", "sbert", weights=folder), SentenceTransformer(str(folder), device="cpu")
    expected = [np.mean([library.encode(part) for part in parts], axis=0) for parts in PARTS]
    np.testing.assert_allclose(extractor.extract(TEXTS), expected, atol=1e-4)
    assert_the_limit_is_real(extractor)


def assert_the_limit_is_real(extractor):
    texts = [" ".join(WORDS[:count]) for count in range(25, 33)]
    assert np.isfinite(extractor.extract(texts)).all()
    counts = extractor.count_tokens(extractor.options, texts, [""] * len(texts))
    in_one_part = [
        len(tokens) == count + 2 for count, (_, tokens) in enumerate(extractor.extract_with_tokens(texts), 25)
    ]
    assert [count.fits for count in counts] == in_one_part and counts[0].fits and not counts[-1].fits


@pytest.mark.parametrize("context", ["none", "past"])
def test_finetuned(saved, context):
    name, folder, model, tokenizer = saved
    options = FinetunedOptions(context=context)
    unmaskable = ("deberta-v2", "fnet", "convbert", "longformer", "xlnet", "gpt2", "llama")
    if name in ("vit", "gemma3", "t5", "t5 encoder") or (context == "past" and name in unmaskable):
        with pytest.raises(ScmmError, match=r"cannot|not the kind"):
            Finetuned(options, "cpu", folder)
        return
    found = Finetuned(options, "cpu", folder).extract([[Turn("", text)] for text in TEXTS])
    expected = [np.vstack([states(model, tokenizer, part)[1:] for part in parts]).mean(0) for parts in PARTS]
    np.testing.assert_allclose(np.vstack(found), expected, atol=1e-4)
