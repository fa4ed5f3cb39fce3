"""A text past its model's limit is read in parts, and its tokens are counted."""

import json

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from scmm import ScmmError
from scmm.extractors.catalog import built_in
from scmm.extractors.contract import TokenCount
from scmm.extractors.text.parts import TextLimit
from scmm.extractors.text.tokens import Vocabulary
from tests.extractors import tiny
from tests.extractors.loading import load

pytestmark = pytest.mark.slow
WORDS = [f"w{number}" for number in range(30)]
LONG, THIRDS = " ".join(WORDS), [" ".join(WORDS[first : first + 10]) for first in (0, 10, 20)]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """It reads 16 tokens."""
    folder = tiny.bert(tmp_path_factory.mktemp("bert"), WORDS)
    settings = json.loads((file := folder / "tokenizer_config.json").read_text())
    file.write_text(json.dumps(settings | {"model_max_length": 16}))
    return folder


def count(name, texts, speaker="", **options):
    kind = built_in("text")[name]
    return kind.count_tokens(kind.pin(kind.Options(**options)), texts, [speaker] * len(texts))


def run_case(shared, workspace, case):
    source = shared.parent / "cases/corpora" / case
    for folder in source.glob("*/"):
        (workspace.root / folder.name).symlink_to(folder)
    workspace.settings = yaml.safe_load((source / "params.yaml").read_text())
    return workspace.run("prepare", "extract_text")


def saved(folder, *modules):
    from sentence_transformers import SentenceTransformer

    (model := SentenceTransformer(modules=modules, device="cpu")).save(str(folder), create_model_card=False)
    return model


@pytest.mark.parametrize("layer", [-1, "all"])
@pytest.mark.parametrize("pooling", ["mean", "max", "first", "last"])
def test_the_parts_are_pooled_together(bert, pooling, layer):
    extractor = load("text", "transformer", weights=bert, pooling=pooling, layer=layer)
    vectors, tokens = zip(*extractor.extract_with_tokens(THIRDS), strict=True)
    _, (vector, steps), _ = extractor.extract_with_tokens(["w1", LONG, "w2 w3"])
    np.testing.assert_allclose(vector, (np.max if pooling == "max" else np.mean)(vectors, axis=0), atol=1e-5)
    np.testing.assert_allclose(steps, np.vstack(tokens), atol=1e-5)


@pytest.mark.parametrize("name", ["sbert", "transformer"])
def test_an_older_model_still_cuts(bert, name):
    found = load("text", name, weights=bert, truncate=True).extract([LONG])
    np.testing.assert_array_equal(found, load("text", name, weights=bert).extract([" ".join(WORDS[:14])]))


@pytest.mark.parametrize("wrapping", ["plain", "router", "chat", "stated"])
def test_each_part_has_the_prompt_and_the_vector_stays_of_length_one(bert, tmp_path, wrapping):
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Router, Transformer

    chat = {"chat_template": "[CLS] {% for message in messages %}{{ message.content }} {% endfor %}[SEP]"}
    settings = {
        "chat": {"processor_kwargs": chat},
        "stated": {"max_seq_length": 99, "processing_kwargs": {"text": {"max_length": 16}}},
    }
    modules = [Transformer(str(bert), **settings.get(wrapping, {})), Pooling(32), Normalize()]
    if wrapping == "router":
        modules = [Router.for_query_document([Transformer(str(bert), max_seq_length=99), Pooling(32)], modules)]
    mean = saved(tmp_path, *modules).encode(THIRDS, prompt="w7 : ").mean(0)
    found = load("text", "sbert", weights=tmp_path, prompt="w7 : ").extract([LONG])
    np.testing.assert_allclose(found[0], mean / np.linalg.norm(mean), atol=1e-5)
    counts = count("sbert", [" ".join(WORDS[:12]), " ".join(WORDS[:13])], weights=tmp_path, prompt="w7 : ")
    assert counts == [TokenCount(12, 0, True), TokenCount(13, 0, False)]


def test_a_prompt_that_leaves_no_room_is_refused(bert):
    with pytest.raises(ScmmError, match="Shorten the prompt"):
        load("text", "sbert", weights=bert, prompt="w1 " * 14).extract(["w2"])


def test_a_static_model_averages_the_whole_text(tmp_path):
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer, table = tiny.tokenizer(WORDS).backend_tokenizer, torch.arange(72.0).view(36, 2)
    tokenizer.enable_truncation(8)
    saved(tmp_path, StaticEmbedding(tokenizer, table))
    assert not (tmp_path / "config.json").exists()
    for truncate, rows in [(False, table[6:]), (True, table[6:14])]:
        np.testing.assert_allclose(
            load("text", "sbert", weights=tmp_path, truncate=truncate).extract([LONG])[0], rows.mean(0)
        )
    assert count("sbert", [LONG, "w1 开心"], weights=tmp_path) == [TokenCount(30, 0, False), TokenCount(2, 1, True)]


def test_word_vectors_count_the_words_that_they_drop_but_not_stop_words(tmp_path):
    from sentence_transformers.sentence_transformer.modules import Pooling, WordEmbeddings
    from sentence_transformers.sentence_transformer.modules.tokenizer import WhitespaceTokenizer

    table = torch.arange(60.0).view(30, 2)
    saved(tmp_path, WordEmbeddings(WhitespaceTokenizer(WORDS, ["the"]), table, max_seq_length=12), Pooling(2))
    np.testing.assert_allclose(load("text", "sbert", weights=tmp_path).extract([LONG])[0], table.mean(0))
    assert count("sbert", ["The w1, 开心 !"], weights=tmp_path) == [TokenCount(2, 1, True)]


@pytest.mark.parametrize("truncate", [False, True])
def test_the_bilstm_reads_past_512_words(truncate):
    from scmm.extractors.finetuning.word_lstm import WordLstm
    from scmm.extractors.text.bilstm import BiLstmOptions

    network = WordLstm(BiLstmOptions(embedding=4, hidden=4, truncate=truncate), WORDS).eval()
    parts = ["w1 " * 512] if truncate else ["w1 " * 300, "w1 " * 299 + "w2"]
    torch.testing.assert_close(network(["w3", "w1 " * 599 + "w2"])[1], network(parts).amax(0))


@given(st.text("ab 开😀,", max_size=80), st.integers(8, 20))
def test_parts_fit_and_lose_nothing(text, longest):
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    limit = TextLimit(PreTrainedTokenizerFast(tokenizer_object=backend), longest, lambda part: len(part.encode()) + 2)
    parts = limit.parts(text)
    assert "".join(parts) == text and all(map(limit.fits, parts)) and (len(parts) == 1) == limit.fits(text)


def test_a_speakers_name_takes_room_but_is_not_counted(bert):
    texts = [" ".join(WORDS[:12]), " ".join(WORDS[:13]), "w1 开心"]
    expected = [TokenCount(12, 0, True), TokenCount(13, 0, False), TokenCount(3, 2, True)]
    assert count("finetuned", texts, "张", weights=bert) == expected
    assert count("bilstm", [*texts[:1], "a " * 513]) == [(12, 0, True), (513, 0, False)]


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        (models.BPE({"a": 0, "b": 1}, []), "ab 开心\u200b", (4, 2)),  # which drops what it does not know
        (models.Unigram([("<unk>", 0), ("▁", -1), ("!", -1), ("▁a", -1)], 0), "a 我很开心!", (6, 4)),  # which joins it
    ],
)
def test_unknown_characters_count_however_they_are_lost(model, text, expected):
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    assert Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend)).count(text) == expected


def test_a_byte_level_tokenizer_knows_everything():
    assert [one.unknown for one in count("transformer", ["开心 😀", "<unk>"])] == [0, 0]


def test_the_case_of_an_unknown_script_is_refused(shared, workspace):
    with pytest.raises(ScmmError, match=r"20 of 24 tokens are unknown.*multilingual"):
        run_case(shared, workspace, "unknown-script")


@pytest.mark.parametrize("case", ["long-text-sbert", "long-text-pad-3", "no-pad-token"])
def test_the_cases_that_ended_in_a_traceback(shared, workspace, case):
    vectors = run_case(shared, workspace, case).features("text").vectors
    assert len(np.unique(vectors, axis=0)) == 12 and np.isfinite(vectors).all()
