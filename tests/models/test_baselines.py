"""Each baseline's own mechanism, and the layers of static shape against PyTorch Geometric's."""

import math

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from scmm.models.baselines.dag_erc import DagLayer, dag
from scmm.models.baselines.graph import GraphConv, GraphTransformer, RelationalConv, WindowGraph
from scmm.models.baselines.layers import History, MatchingAttention, one_hot
from scmm.models.baselines.mmgcn import Gcn2Layer, MultimodalGraph
from scmm.models.catalog import MODELS
from scmm.models.stacked import gru_step
from tests.models.batches import WIDTHS, build, make_batch, remove

BASELINES = [name for name, entry in MODELS.items() if ".baselines." in entry.module]
SPEAKERS = [[0, 1, 2, 1, 1, 0, 2], [0, 1, 0]]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def geometric():
    if not hasattr(torch.jit, "script"):
        pytest.skip("PyTorch Geometric needs TorchScript, which PyTorch 2.16 lacks")
    return pytest.importorskip("torch_geometric.nn")


def reach(function, inputs, turn):
    """The turns of the first dialogue whose input moves this turn's output."""
    output = function(inputs.requires_grad_())[0, turn]
    (gradient,) = torch.autograd.grad((output * torch.randn_like(output)).sum(), inputs)
    return gradient[0].any(-1).nonzero().flatten().tolist()


def edge_list(graph):
    """As PyTorch Geometric takes it, with the nodes numbered across the batch."""
    dialogue, turn, slot = graph.edges.nonzero().T
    receiver = dialogue * graph.valid.shape[1] + turn
    return torch.stack([receiver + slot - graph.past, receiver])


def test_a_gru_step_is_torchs():
    cell, inputs, state = nn.GRUCell(3, 4), torch.randn(2, 3), torch.randn(2, 4)
    stepped = gru_step(inputs @ cell.weight_ih.T + cell.bias_ih, state @ cell.weight_hh.T + cell.bias_hh, state)
    torch.testing.assert_close(stepped, cell(inputs, state))


@pytest.mark.parametrize("turns", [1, 32, 33, 70])
def test_a_history_acts_as_its_stacked_states(turns):
    states, query, weights = torch.randn(2, turns, 3), torch.randn(2, 3), torch.rand(2, 2, turns)
    history = History()
    for state in states.unbind(1):
        history.append(state)
    torch.testing.assert_close(history.states(), states)
    torch.testing.assert_close(history.scores(query), query[:, None] @ states.mT)
    torch.testing.assert_close(history.mix(weights), weights @ states)


def test_matching_attention_weighs_the_real_turns_by_their_product():
    attention = MatchingAttention(2)
    nn.init.zeros_(attention.bias)
    turns, valid = torch.tensor([[[1.0, 0], [0, 1], [9, 9]]]), torch.tensor([[True, True, False]])
    torch.testing.assert_close(attention(turns, valid)[0, 0], torch.tensor([math.e, 1]) / (math.e + 1))


def test_dialogue_rnn_follows_its_equations_over_three_turns():
    cell = build("dialogue_rnn", {"text": 3}, global_state=4, party_state=5).eval().ahead
    utterances, speaking = torch.randn(1, 3, 3), one_hot(torch.tensor([[0, 1, 0]]), 2)
    u0, u1, u2 = utterances[0]

    def next_global(g, u, q):
        return gru_step(cell.utterance_to_global(u) + cell.party_to_global(q), cell.global_to_global(g), g)

    def next_party(q, u, c):
        return gru_step(cell.utterance_to_party(u) + cell.context_to_party(c), cell.party_to_party(q), q)

    no_global, no_party = torch.zeros(4), torch.zeros(5)
    g0, first = next_global(no_global, u0, no_party), next_party(no_party, u0, no_global)
    g1, second = next_global(g0, u1, no_party), next_party(no_party, u1, g0)
    earlier = torch.stack([g0, g1])
    # The first speaker goes on from their own state, which listening left as it was.
    first_again = next_party(first, u2, (earlier @ cell.attention(u2)).softmax(0) @ earlier)
    expected = torch.stack([first, second, first_again])
    torch.testing.assert_close(cell.speaker_states(utterances, speaking)[0], expected)


def test_dialogue_rnn_without_context_keeps_a_state_for_each_speaker():
    cell, speaking = build("dialogue_rnn", {"text": 3}).eval().ahead, one_hot(torch.tensor([[0, 1, 2, 1, 0]]), 3)
    nn.init.zeros_(cell.context_to_party.weight)
    reached = [reach(lambda u: cell.speaker_states(u, speaking), torch.randn(1, 5, 3), turn) for turn in range(5)]
    assert reached == [[0], [1], [2], [1, 3], [0, 4]]


def test_the_window_graph_has_a_relation_for_each_pair_of_speakers_and_direction():
    graph = WindowGraph(make_batch([[0, 1, 0, 0], [0]]), past=2, future=1, speakers=9)
    # 4 × the receiver's speaker + 2 × the sender's + 1 if the sender is earlier; slots i - 2 to i + 1.
    assert torch.where(graph.edges, graph.relations, -1).tolist() == [
        [[-1, -1, 0, 2], [-1, 5, 6, 4], [1, 3, 0, 0], [3, 1, 0, -1]],
        [[-1, -1, 0, -1]] + [[-1] * 4] * 3,
    ]
    assert graph.adjacency()[0].int().tolist() == [[1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1], [0, 1, 1, 1]]
    assert graph.relation_means()[0, 2].tolist() == [1, 1, 0.5, 0.5]


def test_speakers_past_the_limit_count_as_the_last():
    many, few = (WindowGraph(make_batch([speakers]), 2, 2, speakers=2) for speakers in ([0, 1, 2, 3], [0, 1, 1, 1]))
    assert torch.equal(many.relations, few.relations)


@pytest.mark.parametrize("bases", [0, 4])
@pytest.mark.parametrize("speakers", [3, 5])
def test_the_relational_layer_is_pytorch_geometrics(geometric, bases, speakers):
    batch, nodes = make_batch(SPEAKERS), torch.randn(2, 7, 6)
    graph, ours = WindowGraph(batch, 3, 2, speakers), RelationalConv(6, 4, speakers, bases)
    nn.init.normal_(ours.bias)
    theirs = geometric.RGCNConv(6, 4, 2 * speakers**2, num_bases=bases or None)
    theirs.load_state_dict(ours.state_dict())
    (sender, receiver), who = edge_list(graph), batch.speakers.flatten()
    relations = (who[receiver] * speakers + who[sender]) * 2 + (sender < receiver)
    expected = theirs(nodes.flatten(0, 1), torch.stack([sender, receiver]), relations)
    torch.testing.assert_close(ours(nodes, graph, graph.relation_means()).flatten(0, 1), expected)


def test_the_graph_convolution_is_pytorch_geometrics_from_the_same_seed(geometric):
    adjacency, nodes = WindowGraph(make_batch(SPEAKERS), 3, 1, 9).adjacency().float(), torch.randn(2, 7, 6)
    found = []
    for kind in (GraphConv, geometric.DenseGraphConv):
        torch.manual_seed(1)
        layer = kind(6, 4)
        found.append([layer.state_dict(), layer(nodes, adjacency), torch.rand(1)])
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_the_graph_transformer_is_pytorch_geometrics(geometric):
    graph, nodes = WindowGraph(make_batch(SPEAKERS), 3, 1, 9), torch.randn(2, 7, 6)
    ours, theirs = GraphTransformer(6, 4, heads=2), geometric.TransformerConv(6, 4, heads=2)
    assert theirs.load_state_dict(ours.state_dict(), strict=False).missing_keys == ["lin_key.bias"]
    expected = theirs(nodes.flatten(0, 1), edge_list(graph))
    torch.testing.assert_close(ours(nodes, graph.adjacency()).flatten(0, 1), expected)


def test_dialogue_gcn_weighs_edges_by_attention_within_the_window():
    model, graph = build("dialogue_gcn", hidden=1), WindowGraph(make_batch([[0, 1, 0]]), 1, 1, 9)
    nn.init.eye_(model.edge_attention.weight)
    nodes = torch.tensor([[[math.log(2), 0], [1, 0], [0, 0]]])
    weights = model.edge_weights(nodes, graph)[0]
    torch.testing.assert_close(weights[1], torch.tensor([2, math.e, 1]) / (3 + math.e))
    torch.testing.assert_close(weights[2], torch.tensor([0.5, 0.5, 0]))


@pytest.mark.parametrize(("attention", "turns"), [(False, [2, 3, 4]), (True, [0, 1, 2, 3, 4, 5])])
def test_dialogue_gcn_reaches_two_windows_and_its_nodal_attention_the_rest(monkeypatch, attention, turns):
    model = build("dialogue_gcn", {"text": 8}, hidden=4, window_past=1, window_future=0, nodal_attention=attention)
    monkeypatch.setattr(model.context, "forward", lambda features, _: features)
    nn.init.normal_(model.convolution.lin_rel.weight, std=0.05)
    batch = make_batch([[0, 1, 0, 1, 0, 1]], {"text": 8})
    assert reach(lambda _: model.eval()(batch).vectors, batch.features["text"], 4) == turns


@pytest.mark.parametrize(
    ("own_turns", "predecessors"),
    [
        (1, [[], [0], [0, 1], [1, 2], [3], [0, 1, 2, 3, 4], [2, 3, 4, 5]]),
        (2, [[], [0], [0, 1], [0, 1, 2], [1, 2, 3], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5]]),
    ],
)
def test_the_dag_stops_at_the_speakers_own_previous_turn(own_turns, predecessors):
    edges, same = dag(torch.tensor([[0, 1, 2, 1, 1, 0, 2]]), own_turns)
    assert [row.nonzero().flatten().tolist() for row in edges[0]] == predecessors
    assert same[0, 3].nonzero().flatten().tolist() == [1, 3, 4]


def test_a_dag_layer_follows_its_equations_over_four_turns():
    layer, below = DagLayer(3), torch.randn(1, 4, 3)
    own, other = layer.relations.weight.chunk(2, dim=1)

    def state(turn, message):
        return layer.nodal(below[0, turn], message) + layer.contextual(message, below[0, turn])

    def message(from_self, from_other):
        shares = layer.score(torch.stack([from_self, from_other])).softmax(0)
        return shares[0] * (own @ from_self) + shares[1] * (other @ from_other)

    h0 = state(0, torch.zeros(3))
    h1 = state(1, other @ h0)
    h2 = state(2, message(h0, h1))
    h3 = state(3, message(h1, h2))
    torch.testing.assert_close(layer(below, *dag(torch.tensor([[0, 1, 0, 1]]), 1))[0], torch.stack([h0, h1, h2, h3]))


def test_mmgcn_joins_nodes_within_a_modality_and_within_an_utterance_by_their_angle():
    # Text 0, text 1, audio 0, audio 1, at 0°, 90°, 45° and 135°.
    nodes = torch.tensor([[[[1.0, 0], [0, 2]], [[1, 1], [-3, 3]]]])

    def propagation(present):
        graph = MultimodalGraph(nodes, torch.tensor([present]))
        return graph.propagate(torch.eye(4).view(1, 2, 2, 4)).view(4, 4)

    weights = torch.tensor([[1, 0.5, 0.75, 0], [0.5, 1, 0, 0.75], [0.75, 0, 1, 0.5], [0, 0.75, 0.5, 1]])
    torch.testing.assert_close(propagation([[True, True], [True, True]]), weights / 2.25)
    without_the_last = propagation([[True, True], [True, False]])
    assert without_the_last[3].tolist() == without_the_last[:, 3].tolist() == [0, 0, 0, 1]


def test_the_gcn2_layer_is_pytorch_geometrics(geometric):
    nodes, first = torch.randn(2, 1, 3, 4, 5)  # each of one dialogue, three modalities and four turns
    graph = MultimodalGraph(nodes, torch.ones(1, 3, 4, dtype=torch.bool))
    ours, theirs = Gcn2Layer(5, 0.1, 0.5, 2), geometric.GCN2Conv(5, 0.1, 0.5, 2, shared_weights=False)
    spread, kept = ours.linear.weight.T.chunk(2)
    theirs.load_state_dict({"weight1": spread / 0.9, "weight2": kept / 0.1})  # it scales by α before the weights
    weights = torch.block_diag(*graph.within[0])
    for turn in range(4):
        weights[turn::4, turn::4] += graph.across[0, turn]
    expected = theirs(nodes.view(12, 5), first.view(12, 5), weights.nonzero().T, weights[weights > 0])
    torch.testing.assert_close(ours(nodes, first, graph).reshape(12, 5), expected)


def test_mmgcn_adds_the_speaker_to_the_text_node():
    model = build("mmgcn").eval()
    changed = model.nodes(make_batch([[0, 1, 0]])) != model.nodes(make_batch([[0, 1, 1]]))
    assert changed[0].any(-1).nonzero().tolist() == [[0, 2]]


def test_cogmen_learns_of_order_from_its_graph_alone():
    def vectors(window, order):
        batch = make_batch([[0, 0, 0]], {"text": 7})
        batch.features["text"] = batch.features["text"][:, order]
        return build("cogmen", {"text": 7}, window_past=window, window_future=window).eval()(batch).vectors[:, order]

    torch.testing.assert_close(vectors(0, [0, 1, 2]), vectors(0, [2, 1, 0]))
    assert not torch.allclose(vectors(1, [0, 1, 2]), vectors(1, [2, 1, 0]), atol=1e-2)


def test_cogmens_two_graph_layers_reach_two_windows():
    model = build("cogmen", {"text": 7}, window_past=1, window_future=0).eval()
    model.context.layers = nn.ModuleList()
    batch = make_batch([[0, 1, 0, 1, 0, 1]], {"text": 7})
    assert reach(lambda _: model(batch).vectors, batch.features["text"], 4) == [2, 3, 4]


def test_a_capsule_is_the_sentence_and_an_emotion_vector_for_each_modality():
    model, batch = build("emocaps", emotion_width=16).eval(), make_batch([[0, 1, 0]])
    before = model.capsules(batch)[0].split([WIDTHS["text"], 16, 16, 16], dim=-1)
    assert torch.equal(before[0], batch.features["text"][0])
    batch.features["audio"][0, 2] += 1
    after = model.capsules(batch)[0].split([WIDTHS["text"], 16, 16, 16], dim=-1)
    # The last turn's audio reaches the first turn's audio vector, and no other part of its capsule.
    assert [not torch.equal(old[0], new[0]) for old, new in zip(before, after, strict=True)] == [0, 0, 1, 0]


def test_the_linear_baseline_passes_the_features_on():
    model, batch = build("linear"), make_batch([[0, 1]])
    remove(batch, "audio", 0, 1)
    nn.init.ones_(model.absent["audio"])
    expected = batch.concatenated()
    expected[0, 1, 7:13] = 1
    assert torch.equal(model(batch).vectors, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_a_step_reads_no_value_of_a_tensor(name):
    # A meta tensor has a shape and no values, so whatever would wait for a GPU fails here.
    batch, model = make_batch(SPEAKERS), build(name).to("meta")
    on_meta = type(batch)(**tree_map_only(torch.Tensor, lambda values: values.to("meta"), vars(batch)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # it refuses the meta device
        model(on_meta).vectors.sum().backward()
    assert all(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.slow
def test_many_speakers_train_in_bfloat16(name):
    model, batch = build(name), make_batch([list(range(12)) * 3, [0, 1]])
    with torch.autocast("cpu", torch.bfloat16):
        vectors = model(batch).vectors
    vectors.float().sum().backward()
    assert vectors.isfinite().all() and all(weight.grad.isfinite().all() for weight in model.parameters())


def test_linear_mixes_in_the_means_of_a_speaker_and_a_dialogue():
    batch = make_batch([[0, 1, 0], [0, 0]])
    found, own = build("linear", speaker_mean=2, dialogue_mean=1)(batch).vectors, batch.concatenated()
    torch.testing.assert_close(found[0, 0], (own[0, 0] + 2 * own[0, [0, 2]].mean(0) + own[0].mean(0)) / 4)
    torch.testing.assert_close(found[1, 1], (own[1, 1] + 3 * own[1, :2].mean(0)) / 4)


def test_late_fusion_trains_one_modality_a_turn_and_answers_with_the_mean_of_those_present():
    model, batch = build("late_fusion", dropout=0), make_batch([[0, 1] * 20])
    remove(batch, "audio", 0, 1)
    alone_by_modality = torch.stack([model.branches[name](batch.features[name])[0] for name in WIDTHS])
    text, audio, video = alone_by_modality
    answers = model.eval()(batch).vectors[0]
    torch.testing.assert_close(answers[0], (text[0] + audio[0] + video[0]) / 3)
    torch.testing.assert_close(answers[1], (text[1] + video[1]) / 2)
    draws = torch.stack([(model.train()(batch).vectors[0] == alone_by_modality).all(-1) for _ in range(20)])
    assert (draws.sum(1) == 1).all() and not draws[:, 1, 1].any()
    assert ((draws.float().mean((0, 2)) - 1 / 3).abs() < 0.07).all()
