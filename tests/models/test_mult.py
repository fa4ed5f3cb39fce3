import re
from pathlib import Path

import pytest
import torch
from torch import nn

import scmm
from scmm.models.baselines import mult
from scmm.models.baselines.options import MultOptions
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.model_choice import choose_model
from tests.models.batches import STEP_WIDTH, WIDTHS, build, make_batch, remove
from tests.models.sequences import ordered_sounds, train

SPEAKERS = [[0, 1, 0], [0]]


@pytest.mark.slow
def test_it_reads_an_order_that_pooled_features_have_lost(tmp_path):
    audio, labels = ordered_sounds(["abc", "bac", "acb"], 300, longest=5, silence=2)
    assert train("linear", {"audio": audio}, labels, tmp_path, turns=3)[0] < 0.5
    assert train("mult", {"audio": audio}, labels, tmp_path, turns=3)[0] > 0.9


def test_a_block_is_torchs_attention_with_the_norm_first():
    torch.manual_seed(0)
    block, attention = mult.Block(8, MultOptions(heads=2)).eval(), nn.MultiheadAttention(8, 2, batch_first=True)
    attention.out_proj = block.output
    attention.in_proj_weight.data = torch.cat([block.query.weight, block.key_and_value.weight]).data
    attention.in_proj_bias.data = torch.cat([block.query.bias, block.key_and_value.bias]).data
    target, source, real = torch.randn(2, 3, 8), torch.randn(2, 5, 8), torch.arange(5) < torch.tensor([[5], [2]])
    attended = target + attention(block.norm(target), *[block.norm(source)] * 2, key_padding_mask=~real)[0]
    torch.testing.assert_close(block(target, source, real), attended + block.feed_forward(attended))


def test_a_vector_reads_the_real_steps_of_its_own_utterance_alone():
    model, batch = build("mult").eval(), make_batch(SPEAKERS)
    remove(batch, "video", 0, 1)
    for steps in batch.steps.values():
        steps.requires_grad_()
    model(batch).vectors[0, 1].square().sum().backward()
    for name, steps in batch.steps.items():
        assert steps.grad.any(-1).nonzero().tolist() == [[0, 1, step] for step in range(batch.lengths[name][0, 1])]


def test_a_modality_without_steps_enters_by_its_vector():
    model, batch = mult.Mult(MultOptions(), scmm.Widths(WIDTHS, {"audio": STEP_WIDTH})), make_batch(SPEAKERS)
    remove(batch, "text", 0, 1)
    del batch.steps["text"], batch.steps["video"]
    text = batch.features["text"].requires_grad_()
    model(batch).vectors[batch.valid].square().sum().backward()
    assert torch.equal(text.grad.any(-1), batch.present["text"])


def test_a_copy_that_imports_only_public_names_runs_as_a_plugin(tmp_path):
    folder = Path(mult.__file__).parent
    source = (folder / "mult.py").read_text().replace("scmm.models.baselines.options", "mult_options")
    (tmp_path / "mine.py").write_text(re.sub(r"from scmm\.\S+", "from scmm", source))
    (tmp_path / "mult_options.py").write_text((folder / "options.py").read_text())
    choice = choose_model(make_config({"model": {"name": "plugin", "plugin": {"file": tmp_path / "mine.py"}}}).model)
    torch.manual_seed(0)
    plugin = choice.kind(choice.options, scmm.Widths(WIDTHS, dict.fromkeys(WIDTHS, STEP_WIDTH))).eval()
    batch = make_batch(SPEAKERS)
    assert type(plugin) is not mult.Mult and torch.equal(plugin(batch).vectors, build("mult").eval()(batch).vectors)
