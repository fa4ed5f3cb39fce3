"""A model that trains in stages: its epoch, its groups, accumulation, and where its frozen weights are kept."""

import shutil
import threading
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.optim.swa_utils import AveragedModel

from benchmarks.training import Size, make_blueprint, random_dataset
from scmm import Encoding, ScmmError
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.training.dialogue import DialogueTraining
from scmm.pipeline.training.loop import Trainer
from scmm.pipeline.training.parameter_groups import parameter_groups
from tests import toy_stages
from tests.workspace import text_rows

SIZE = Size({"train": (8, 40), "dev": (2, 10)}, 2, {"text": 5})
STAGED = {"model.name": "plugin", "model.plugin.file": str(Path(toy_stages.__file__))}


def training(name="staged", **settings):
    blueprint = make_blueprint("linear", SIZE, train={"batch_size": 4, "epochs": 4, **settings})
    if name == "staged":
        section = {"name": "plugin", "plugin": {"file": toy_stages.__file__, "options": {"noise": 1}}}
        blueprint = replace(blueprint, model=choose_model(make_config({"model": section}).model))
    return DialogueTraining(blueprint, random_dataset(SIZE, "cpu"), ("emotion",), 0)


def weights_of(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def test_each_group_has_its_rate_and_all_other_weights_have_the_common_one():
    staged = training(learning_rate=0.001)
    rates = {id(weight): group["lr"] for group in staged.optimizer.param_groups for weight in group["params"]}
    for name, weight in staged.module.named_parameters():
        assert rates[id(weight)] == (0.05 if name.startswith("model.late.") else 0.001)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (lambda model: None, "must return a list of dicts"),
        (lambda model: {"params": model.parameters()}, "must return a list of dicts"),
        (lambda model: model.parameters(), 'group 1 is no dict with "params"'),
        (lambda model: [{"params": model.late}], "has a Linear that is not one of"),
        (lambda model: [{"params": torch.zeros(2)}], "has a Tensor that is not one of"),
        (lambda model: [{"params": [], "learning_rate": 1}], 'would ignore "learning_rate"'),
        (lambda model: [{"params": [], "lr": "1e-3"}], "lr is '1e-3'"),
        (lambda model: [{"params": [], "betas": 0.9}], "Give two numbers"),
        (lambda model: [{"params": model.parameters()}, {"params": model.late.bias}], "late.bias is in groups 1 and 2"),
    ],
)
def test_a_malformed_group_is_refused(groups, message):
    network = training().module
    network.model.parameter_groups = lambda: groups(network.model)
    with pytest.raises(ScmmError, match=f"Staged.parameter_groups.*{message}"):
        parameter_groups(network)


def test_a_group_may_be_a_set_or_named_weights_and_a_tied_weight_is_in_it_once():
    network = training().module
    early, late = network.model.early, network.model.late
    groups = [{"params": {early.bias, early.weight}}, {"params": [*late.named_parameters(), late.bias]}]
    network.model.parameter_groups = lambda: iter(groups)
    found = [list(map(id, group["params"])) for group in parameter_groups(network)[1:]]
    assert found == [list(map(id, layer.parameters())) for layer in (early, late)]


def test_the_average_is_pytorchs_and_shares_the_memory_of_what_is_frozen():
    trainer = Trainer(staged := training())
    reference = AveragedModel(staged.module, avg_fn=lambda old, new, n: old.lerp(new, 1 - n / (n + 9)))
    reference.update_parameters(staged.module)
    staged.optimizer.register_step_post_hook(lambda *_: reference.update_parameters(staged.module))
    for epoch in (1, 2):
        trainer.train_epoch(epoch)
    torch.testing.assert_close(trainer.scored.state_dict(), reference.module.state_dict())
    scored, trained = trainer.scored.model, staged.module.model
    assert scored.epoch == trained.epoch == 2 and scored.encoder.data_ptr() == trained.encoder.data_ptr()
    assert not torch.equal(scored.late.weight, trained.late.weight)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_layer_under_weight_norm_is_averaged_and_what_cannot_be_copied_is_explained():
    model = (staged := training()).module.model
    torch.nn.utils.weight_norm(model.projection.requires_grad_(True))
    staged.optimizer.add_param_group({"params": [model.projection.weight_g]})
    (trainer := Trainer(staged)).train_epoch(1)
    trainer.score_dev()
    average = trainer.scored.model.projection
    assert not torch.equal(average.weight_g, model.projection.weight_g)
    torch.testing.assert_close(average.weight.norm(dim=1, keepdim=True), average.weight_g)
    model.lock = threading.Lock()
    with pytest.raises(ScmmError, match=r"train\.averaging.*lock.*Set it to 0"):
        Trainer(staged)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda vectors: vectors, r"must return scmm\.Encoding"),
        (lambda vectors: Encoding(list(vectors)), "in one tensor"),
        (lambda vectors: Encoding(vectors.flatten(0, 1)), r"shape \(\d+, 8\).*which is \(\d+, \d+, 8\)"),
        (lambda vectors: Encoding(vectors[..., :3]), r"shape \(\d+, \d+, 3\)"),
        (lambda vectors: Encoding(vectors.bfloat16()), None),
        (lambda vectors: Encoding(vectors, {"count": 2, "layers": [vectors], "absent": None}), None),
        (lambda vectors: Encoding(vectors, {"weight.mine": 0.5}), r'"weight\.mine".*dialogues × turns'),
    ],
)
@pytest.mark.parametrize("causal", [False, True])
def test_what_forward_returns_is_checked_and_may_have_half_precision(change, message, causal):
    model = (staged := training(averaging=0, causal=causal)).module.model
    model.forward = lambda batch, forward=model.forward: change(forward(batch).vectors)
    with pytest.raises(ScmmError, match=f"Staged.forward.*{message}") if message else nullcontext():
        assert Trainer(staged).train_epoch(1)["emotion"] > 0


@pytest.mark.parametrize("best", [1, 2, 4])
def test_the_kept_epoch_has_all_its_weights_though_some_were_unfrozen_later(tmp_path, best):
    trainer, by_epoch = Trainer(training()), []
    score_dev = trainer.score_dev
    trainer.score_dev = lambda: by_epoch.append(weights_of(trainer.scored)) or score_dev()
    trainer._beats_best = lambda _: len(trainer.history) <= best
    trainer.fit(tmp_path / "checkpoint")
    torch.testing.assert_close(trainer.module.state_dict(), by_epoch[best - 1], rtol=0, atol=0)
    assert trainer.module.model.epoch == best
    assert ["train_loss.first" in epoch for epoch in trainer.history] == [True, False, False, False]
    assert (tmp_path / "checkpoint").stat().st_size < trainer.module.model.encoder.nbytes


def fitted(checkpoint, cut=None):
    """It is cut off at its step `cut`. An epoch has two."""
    trainer = Trainer(training(schedule="cosine", select_from_epoch=2, batch_size=2, accumulate=2, clip_norm=0.1))
    steps, train_step = [], trainer.train_step
    trainer.train_step = lambda batch: 1 / 0 if len(steps) == cut else steps.append(0) or train_step(batch)
    trainer.fit(checkpoint)
    history = [epoch | {"seconds": 0} for epoch in trainer.history]
    return len(steps), history, trainer.module.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("cut", [1, 2, 3, 5, 6])
def test_stages_resume_at_any_step_to_the_same_weights(tmp_path, monkeypatch, cut):
    _, *whole = fitted(tmp_path / "whole")
    for name in ("_SECONDS_WITHIN_EPOCH", "_RATIO_WITHIN_EPOCH"):
        monkeypatch.setattr(f"scmm.pipeline.training.loop.{name}", 0)
    with pytest.raises(ZeroDivisionError):
        fitted(tmp_path / "cut", cut)
    steps, *resumed = fitted(tmp_path / "cut")
    assert steps == 8 - cut
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_checkpoint_is_not_resumed_on_other_frozen_weights(tmp_path, monkeypatch, capsys):
    with pytest.raises(ZeroDivisionError):
        fitted(tmp_path / "cut", 4)
    monkeypatch.setenv(toy_stages.PRETRAINED, "1")
    assert fitted(tmp_path / "cut")[0] == 8 and "starts again" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["linear", "staged"])
def test_accumulated_gradients_are_those_of_one_large_batch(name):
    def step(**settings):
        trainer = Trainer(one := training(name, input_dropout=0, class_weighting=1, clip_norm=0, **settings))
        one.module.model.train, sizes = lambda mode: None, []  # so that it adds no noise
        one.module.model.training = False
        one.module.model.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0].valid)))
        terms = trainer.train_epoch(1)
        return sizes, terms, [weight.grad for weight in trainer.parameters]

    (whole, *expected), (parts, *found) = step(batch_size=9), step(batch_size=3, accumulate=3)
    assert (whole, parts) == ([8], [3, 3, 2])
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.slow
def test_frozen_weights_are_stored_once_and_the_folder_needs_no_other(workspace, cache, monkeypatch, capsys):
    settings = {"train.seeds": [0, 1, 2], "train.epochs": 3, "train.select_from_epoch": 2}
    folder = workspace.table(text_rows()).set(STAGED | settings).run().folders.model
    model, predictions, weights = read_model(folder), workspace.predictions, workspace.weights
    network = model.load_network(run := model.runs[1], "cpu")
    assert network.model.epoch == run.best_epoch >= 2
    assert workspace.metrics["dev"]["emotion"]["weighted_f1"] == pytest.approx(
        sum(run.dev_score for run in model.runs) / 3
    )
    assert {"model.early.weight", "model.late.weight"} <= load_file(model.weights_file(run)).keys()
    for place in (folder, cache):
        size = sum(file.stat().st_size for file in place.rglob("*.safetensors"))
        assert 1 < size / network.model.encoder.nbytes < 1.5

    monkeypatch.setenv(toy_stages.PRETRAINED, "1")
    assert workspace.run("train").weights == weights
    shutil.rmtree(next(cache.rglob("frozen")))
    assert workspace.run("evaluate").predictions == predictions
    assert workspace.run("train").weights != weights and "have left the cache" in capsys.readouterr().out
