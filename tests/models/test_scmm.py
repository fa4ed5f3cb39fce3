"""SCMM's equations against values worked out by hand."""

import math

import pytest
import torch
from torch import nn
from torch.nn.functional import gelu, layer_norm

from scmm.models.layers import BiRnn, Transformer, window_mask
from scmm.models.scmm.contrastive import cross_modal_loss
from scmm.models.scmm.interaction import FullInteraction, PartialInteraction
from scmm.models.scmm.selection import AdaptiveSelection
from tests.models.batches import WIDTHS, build, cyclic_labels, make_batch, remove

E = math.e


def fill(linear, weight, bias=0.0):
    with torch.no_grad():
        linear.weight.copy_(torch.tensor(weight))
        linear.bias.fill_(bias)


def test_eq_1_2_and_7_are_masked_attention_in_a_bert_layer():
    torch.manual_seed(0)
    transformer = Transformer(4, heads=2, layers=1, feed_forward=8, dropout=0)
    layer, inputs = transformer.layers[0], torch.randn(3, 4)
    mask = torch.tensor([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])
    q, k, v = (inputs @ layer.self_attn.in_proj_weight.T + layer.self_attn.in_proj_bias).split(4, dim=1)
    heads = []
    for part in (slice(0, 2), slice(2, 4)):
        weights = mask * torch.exp(q[:, part] @ k[:, part].T / math.sqrt(2))
        heads.append(weights / weights.sum(1, keepdim=True) @ v[:, part])
    attended = layer_norm(inputs + layer.self_attn.out_proj(torch.cat(heads, 1)), [4])
    expected = layer_norm(attended + layer.linear2(gelu(layer.linear1(attended))), [4])
    found = transformer(inputs[None], torch.ones(1, 3, dtype=torch.bool), mask.bool())
    torch.testing.assert_close(found[0], expected)


def test_inference_avoids_the_fused_layer_whose_gelu_is_approximate_on_cuda(monkeypatch):
    monkeypatch.setattr(torch, "_transformer_encoder_layer_fwd", lambda *_: 1 / 0)
    inputs = torch.zeros(1, 3, 4)
    with torch.no_grad():
        with pytest.raises(ZeroDivisionError):  # torch still reaches it by that name
            nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu", batch_first=True).eval()(inputs)
        Transformer(4, heads=2, layers=1, feed_forward=8, dropout=0).eval()(inputs, torch.ones(1, 3, dtype=torch.bool))


@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_eq_3_equals_torchs_bidirectional_network_on_packed_sequences(cell):
    torch.manual_seed(0)
    ours, theirs = BiRnn(cell, 3, 4, layers=2), cell(3, 4, 2, bidirectional=True, batch_first=True)
    state = {}
    for layer in range(2):
        for direction, suffix in ((ours.forwards, ""), (ours.backwards, "_reverse")):
            state |= {f"{key[:-1]}{layer}{suffix}": value for key, value in direction[layer].state_dict().items()}
    theirs.load_state_dict(state)
    inputs, lengths = torch.randn(3, 5, 3), [5, 2, 1]
    valid = torch.arange(5) < torch.tensor(lengths)[:, None]
    packed = theirs(nn.utils.rnn.pack_padded_sequence(inputs, lengths, batch_first=True))[0]
    expected = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0]
    torch.testing.assert_close(ours(inputs, valid)[valid], expected[valid])


def test_eq_5_is_one_linear_layer_over_audio_text_and_video():
    full = FullInteraction("tav", 1)
    fill(full, [[1.0, 10, 100]], 0.5)
    assert full({"t": torch.tensor([2.0]), "a": torch.tensor([3.0]), "v": torch.tensor([4.0])}).item() == 423.5


def test_eq_6_mixes_each_pair_and_then_the_pairs():
    partial = PartialInteraction("tav", 1)
    for mix in partial.mix:
        fill(mix, [[1.0, 10]], 1)
    fill(partial.reduce, [[1.0, -1, 2]])
    joined, pairs = partial({"t": torch.tensor([2.0]), "a": torch.tensor([3.0]), "v": torch.tensor([4.0])})
    assert {name: value.item() for name, value in pairs.items()} == {"av": 44, "at": 24, "vt": 25}
    assert joined.item() == 44 - 24 + 50


def test_eq_8_attends_to_the_neighbours():
    expected = [[1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1], [0, 1, 1, 1]]
    assert window_mask(4, past=2, future=1, device="cpu").int().tolist() == expected


def test_the_biased_path_reads_its_window_alone():
    path = build("scmm", biased_layers=1, window_past=2, window_future=1).biased.eval()
    features = {initial: torch.randn(1, 7, path.options.width, requires_grad=True) for initial in "tav"}
    path(features, torch.ones(1, 7, dtype=torch.bool))[0][0, 3, 0].backward()
    for values in features.values():
        assert values.grad[0].any(1).tolist() == [False, True, True, True, True, False, False]


def test_eq_9_weighs_the_paths_by_a_softmax():
    select = AdaptiveSelection(4)
    select.query.data = torch.tensor([2.0, 0, 0, 0])  # which the scale √4 cancels
    paths = {name: torch.tensor([math.log(n), 6.0 * n, 0, 0]) for name, n in zip("xyz", (1, 2, 3), strict=True)}
    selected, weights = select(paths)
    assert [weight.item() for weight in weights.values()] == pytest.approx([1 / 6, 2 / 6, 3 / 6])
    assert selected[1].item() == pytest.approx(1 + 4 + 9)


# With τ = 1/2, the cosines 1, 0 and -1 give e², 1 and e⁻². The last row is unlabelled.
ANCHORS = torch.tensor([[1.0, 0], [0, 2], [-3, 0], [5, 5]])
OTHERS = torch.tensor([[2.0, 0], [0, 1], [-1, 0], [7, 1]])
LABELS = torch.tensor([0, 0, 1, -1])


def test_eq_12_and_13_as_printed():
    by_anchor = [
        -math.log((E**2 + 1) / E**-2) / 2,
        -math.log((1 + E**2) / 1) / 2,
        -math.log(E**2 / (E**-2 + 1)) / 1,
    ]
    found = cross_modal_loss(ANCHORS, OTHERS, LABELS, LABELS, 0.5, "printed")
    assert found.item() == pytest.approx(sum(by_anchor) / 3)


def test_the_usual_supervised_contrastive_form():
    outer, middle = math.log(E**2 + 1 + E**-2), math.log(1 + E**2 + 1)
    found = cross_modal_loss(ANCHORS, OTHERS, LABELS, LABELS, 0.5, "supcon")
    assert found.item() == pytest.approx(((outer - 1) + (middle - 1) + (outer - 2)) / 3)


@pytest.mark.parametrize("form", ["printed", "supcon"])
@pytest.mark.parametrize("label", [0, -1])
def test_a_batch_of_one_class_or_none_has_no_contrastive_loss(form, label):
    anchors, labels = ANCHORS.clone().requires_grad_(), torch.full((4,), label)
    loss = cross_modal_loss(anchors, OTHERS, labels, labels, 0.1, form)
    loss.backward()
    assert loss.item() == 0 and not anchors.grad.any()


@pytest.mark.parametrize("form", ["printed", "supcon"])
def test_eq_14_has_six_terms_that_each_give_a_gradient_and_eq_15_weighs_them(form):
    model, batch = build("scmm", beta=0.3, contrastive=form), make_batch([[0, 1, 0, 1], [0, 1, 2]])
    encoding, labels = model(batch), cyclic_labels(batch)
    terms = model.contrastive_terms(batch, encoding, labels)
    assert list(terms) == [("a", "t"), ("v", "t"), ("av", "vt"), ("av", "at"), ("vt_b", "at_b"), ("at_b", "vt_b")]
    for sides, term in terms.items():
        gradients = torch.autograd.grad(term, [encoding.details[side] for side in sides], retain_graph=True)
        assert all(gradient[batch.valid].any(1).all() and not gradient[~batch.valid].any() for gradient in gradients)
    found = {name: term.item() for name, term in model.loss_terms(batch, encoding, labels).items()}
    assert found == pytest.approx({"contrastive": 0.3 * sum(terms.values()).item()})


def test_a_missing_modality_stays_out_of_the_contrastive_loss():
    model, batch = build("scmm"), make_batch([[0, 1, 0, 1, 0, 1]])
    remove(batch, "audio", 0, 2)
    encoding = model(batch)
    terms = model.contrastive_terms(batch, encoding, cyclic_labels(batch, 2))
    for sides, side in ((("a", "t"), "a"), (("av", "at"), "av"), (("av", "at"), "at"), (("vt_b", "at_b"), "at_b")):
        (gradient,) = torch.autograd.grad(terms[sides], encoding.details[side], retain_graph=True)
        assert gradient[0].any(1).tolist() == [True, True, False, True, True, True]


@pytest.mark.parametrize(
    ("modalities", "terms"), [(("text", "video"), [("v", "t")]), (("audio", "video"), [("v", "a")]), (("text",), [])]
)
def test_fewer_modalities_keep_the_terms_that_still_exist(modalities, terms):
    widths = {name: WIDTHS[name] for name in modalities}
    model, batch = build("scmm", widths), make_batch([[0, 1, 0, 1]], widths)
    assert list(model.contrastive_terms(batch, model(batch), cyclic_labels(batch))) == terms


@pytest.mark.parametrize("ablated", [None, "direct_full", "local_partial", "global_biased"])
def test_each_remaining_path_has_a_weight(ablated):
    details = build("scmm", **({ablated: False} if ablated else {}))(make_batch([[0, 1]])).details
    gone = ablated.split("_") if ablated else []
    for module, paths in (("text", {"global", "local", "direct"}), ("interaction", {"full", "partial", "biased"})):
        weights = {key.split(".")[2]: value for key, value in details.items() if key.startswith(f"weight.{module}.")}
        assert weights.keys() == paths - set(gone)
        torch.testing.assert_close(sum(weights.values()), torch.ones(1, 2))


def test_linear_selection_has_no_query():
    model = build("scmm", selection="linear", local_partial=False)
    assert not [name for name, _ in model.named_parameters() if "query" in name]
    assert model(make_batch([[0, 1]])).vectors.shape == (1, 2, model.width)


def test_speakers_and_positions_count_only_when_asked_for():
    one, two = make_batch([[0, 0, 0]]), make_batch([[0, 1, 2]])
    for speakers in (0, 2):
        model = build("scmm", speakers=speakers).eval()
        assert torch.equal(model(one).vectors, model(two).vectors) == (not speakers)
    for features in one.features.values():
        features[0, 1:] = features[0, 0]
    for positions in (False, True):
        vectors = build("scmm", positions=positions, local_partial=False).eval()(one).vectors[0]
        assert torch.allclose(vectors[0], vectors[1], atol=1e-5) == (not positions)


def test_the_selection_scale_multiplies_eq_9s_scores():
    paths = {"first": torch.ones(1, 1, 4), "second": torch.zeros(1, 1, 4)}
    select = build("scmm", width=4, selection_scale=3).select
    select.query.data.fill_(0.25)
    assert select(paths)[1]["first"].item() == pytest.approx(1 / (1 + math.exp(-3 / 2)))
