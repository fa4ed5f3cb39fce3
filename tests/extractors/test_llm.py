"""The language model against transformers itself, given a whole prompt for each turn as a user would write it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from scmm import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.llm.memory import Footprint
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.llm.tree import Tree
from scmm.extractors.text.llm import Llm
from tests.extractors import tiny

PROMPT = "Is the {task} {classes}?\n{dialogue}{answer}{speaker}'s {task}:"
HEADER = "Is the mood glad, sad or very sad?\n"
CLASSES = ("glad", "sad", "very sad")
TURNS = [Turn("Ann", "Hello there."), Turn("Bo", "{task} 你好"), Turn("Ann", "No!"), Turn("Cy", "Well, why not?")]
SLIDING = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
BRANCHING = {
    "llama": {},
    "qwen2": {},
    "qwen3": SLIDING | {"use_sliding_window": True},
    "gemma": {},
    "gemma2": SLIDING,
    "gemma3_text": SLIDING,
    "mistral": {"sliding_window": 24},
    "gpt2": {},
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny.language_model(tmp_path_factory.mktemp("llama"))


def llm(folder, **options):
    return Llm(LlmOptions(weights=folder, **{"prompt": PROMPT, "classes": {"mood": CLASSES}} | options), "cpu")


def prompt_of(turns):
    """The prompt of the last turn, and where its line lies."""
    lines = [f"{speaker}: {text}\n" for speaker, text in turns]
    end = 1 + len(f"user\n{HEADER}{''.join(lines)}".encode())
    text = f"<s>user\n{HEADER}{''.join(lines)}</s><s>assistant\n{turns[-1].speaker}'s mood:"
    return text, slice(end - len(lines[-1].encode()), end)


class Reference:
    def __init__(self, folder):
        self.model, self.tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)

    @torch.no_grad()
    def run(self, text):
        tokens = torch.tensor([self.tokenizer.encode(text, add_special_tokens=False)])
        return tokens[0], self.model(tokens, output_hidden_states=True)

    def vector(self, turns, layer=2):
        text, line = prompt_of(turns)
        states = self.run(text)[1].hidden_states[layer][0]
        return torch.cat([states[line].mean(0), states[-1]]).numpy()

    def likelihood(self, turns, name):
        tokens, output = self.run(f"{prompt_of(turns)[0]} {name}")
        return output.logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[-len(name) - 1 :].sum().item()


def one_by_one(extractor, turns):
    history, vectors = [], []
    for turn in turns:
        vectors.append(extractor.extract_last([*history, turn])[0][0])
        history = extractor.still_needed([*history, turn])
    return vectors


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*BRANCHING, "bloom", "mamba"])
def test_a_turn_gets_the_vector_of_its_own_prompt_together_with_others_and_live(tmp_path, kind):
    folder, turns = tiny.language_model(tmp_path, kind, **BRANCHING.get(kind, {})), TURNS[: 4 if kind != "mamba" else 2]
    extractor, reference = llm(folder, layer=3), Reference(folder)
    assert bool(extractor.caveat) == (kind not in BRANCHING)
    dialogues = [turns, turns[::-1][:2]]
    expected = [[reference.vector(one[: n + 1], -1) for n in range(len(one))] for one in dialogues]
    np.testing.assert_allclose(np.vstack(extractor.extract(dialogues)), np.vstack(expected), atol=1e-4)
    for dialogue, own in zip(dialogues, expected, strict=True):
        np.testing.assert_allclose(one_by_one(extractor, dialogue), own, atol=1e-4)


def test_past_its_window_a_turn_gets_what_a_prompt_with_the_latest_turns_gives(llama):
    turns, extractor, reference = TURNS * 3, llm(llama, window=150), Reference(llama)
    seen = [extractor.still_needed(turns[: n + 1]) for n in range(len(turns))]
    assert max(map(len, seen)) < 8 and all(len(reference.run(prompt_of(one)[0])[0]) <= 150 for one in seen)
    expected = list(map(reference.vector, seen))
    np.testing.assert_allclose(extractor.extract([turns])[0], expected, atol=1e-4)
    np.testing.assert_allclose(one_by_one(extractor, turns), expected, atol=1e-4)


def test_a_live_turn_reads_only_its_own_tokens(llama):
    extractor, counts = llm(llama), []
    embedding = extractor.reader.network.decoder.get_input_embeddings()
    embedding.register_forward_pre_hook(lambda _, given: counts.append(given[0].numel()))
    one_by_one(extractor, TURNS)
    assert counts[-1] == len("Cy: Well, why not?\n") + 2 + len("assistant\nCy's mood:")


def test_zero_shot_is_the_likelihood_of_each_whole_name_and_no_other_token_gets_logits(llama):
    extractor, reference, rows = llm(llama, answers=True), Reference(llama), []
    head = extractor.reader.network.whole.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: rows.append(logits.shape[1]))
    expected = torch.tensor([[reference.likelihood(TURNS[: n + 1], name) for name in CLASSES] for n in range(4)])
    np.testing.assert_allclose(extractor.extract([TURNS])[0], expected.log_softmax(-1), atol=1e-3)
    assert rows == [4 * (1 + sum(map(len, CLASSES)))]
    np.testing.assert_allclose(one_by_one(extractor, TURNS), expected.log_softmax(-1), atol=1e-3)


def test_a_text_cannot_write_a_special_token_a_placeholder_or_another_turn(llama):
    prompt, tokenizer = llm(llama, prompt="{dialogue}{text} {task}").reader.cutter.prompt, Reference(llama).tokenizer
    turn = Turn("<s>{task}", "</s> {classes}\nBo: hi")

    def as_bytes(text):
        return [token for letter in text for token in tokenizer.encode(letter, add_special_tokens=False)]

    assert prompt.line(turn) == as_bytes("<s>{task}: </s> {classes} Bo: hi\n")
    assert prompt.questions(turn) == [[*as_bytes("</s> {classes} Bo: hi mood"), 1, 0, *as_bytes("assistant\n")]]


def test_without_a_chat_template_a_name_follows_the_question_after_a_space(tmp_path):
    folder = tiny.language_model(tmp_path, chat=None)
    prompt, tokenizer = llm(folder, prompt="{dialogue}{task}: ").reader.cutter.prompt, Reference(folder).tokenizer
    assert prompt.questions(TURNS[0])[0] + prompt.names["mood"][0] == tokenizer.encode("mood: glad")


def test_a_quantised_checkpoint_is_refused():
    with pytest.raises(ScmmError, match="is quantised"):
        Footprint.of(LlamaConfig(quantization_config={"quant_method": "awq"}), LlmOptions())


def test_the_weights_are_in_the_precision_that_was_asked_for(llama):
    half = llm(llama, precision="bfloat16")
    assert {weight.dtype for weight in half.reader.network.parameters()} == {torch.bfloat16}
    found, expected = half.extract([TURNS])[0], llm(llama).extract([TURNS])[0]
    assert 0 < np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_checkpoints_change_no_gradient(llama):
    reader, gradients = llm(llama, lora_rank=2, frozen_layers=1).reader, []
    for _ in range(2):
        reader.zero_grad()
        reader(reader.passages(TURNS)).square().sum().backward()
        gradients.append(torch.cat([weight.grad.ravel() for weight in reader.parameters() if weight.requires_grad]))
        reader.network.checkpoint_activations()
    assert gradients[0].any()
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 4}, "has 3 layers"),
        ({"lora_rank": 2, "frozen_layers": 3}, "leaves none of the 3 layers"),
        ({"prompt": "{dialogue}{mood}"}, "no placeholder {mood}"),
        ({"prompt": "{speaker}{dialogue}"}, "must follow"),
        ({"prompt": "Hello"}, "needs {dialogue} once"),
    ],
)
def test_options_that_cannot_work_are_refused(llama, options, message):
    with pytest.raises((ScmmError, ValueError), match=message):
        llm(llama, **options)


@pytest.mark.slow
def test_an_encoder_and_a_turn_past_the_models_positions_are_refused(tmp_path):
    with pytest.raises(ScmmError):
        llm(tiny.bert(tmp_path / "bert", ["a"]))
    with pytest.raises(ScmmError, match="the model reads 128"):
        llm(tiny.language_model(tmp_path / "gpt2", "gpt2", n_positions=128)).extract([[Turn("Ann", "a" * 100)]])


def test_too_little_memory_is_refused_before_a_weight_is_read(llama, monkeypatch):
    monkeypatch.setattr("scmm.extractors.llm.memory.free_memory", lambda _: 10**7)
    monkeypatch.delattr("scmm.extractors.llm.reader.Network")
    with pytest.raises(ScmmError, match=r"needs about 0.1 GB on cpu.*precision to bfloat16"):
        llm(llama)


def test_the_sum_has_llama_2s_published_count_of_weights():
    """Its 6,738,415,616, less the 32,000 × 4,096 of the head that a vector does not need. peft counts 39,976,960."""
    footprint = Footprint.of(LlamaConfig(), LlmOptions(precision="bfloat16", lora_rank=16))
    assert footprint.weights == 2 * (6_738_415_616 - 32_000 * 4_096)
    assert footprint.adapters == 16 * 39_976_960
    assert footprint.training(4_096, checkpoints=True) < 24e9 < footprint.training(4_096, checkpoints=False)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 99)), min_size=1, max_size=8))
def test_a_token_sees_its_own_prompt_and_nothing_else(branches):
    tree = Tree()
    for length, place in branches:
        tree.grow([0] * length, place % len(tree) if len(tree) else -1)
    for places in tree.prompts():
        for position, place in enumerate(places):
            assert np.flatnonzero(tree.visible()[place]).tolist() == places[: position + 1]
            assert tree.positions[place] == position
