"""The training loop, on one weight whose gradient and dev logits are given."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics

from scmm import ScmmError
from scmm.extractors.trainable import LoopSettings, Trainable
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint
from scmm.pipeline.targets.selection import score_dev
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.training.loop import Trainer
from scmm.pipeline.training.schedules import rate_factors


class Slope(Trainable):
    """Each of an epoch's five steps adds the learning rate × `gradient` to a weight that starts at 0."""

    def __init__(self, margins=(1, 2, 3), gradient=1.0, **settings):
        """By epoch, `margins` has how far the right class of the one dev row leads."""
        self.module = torch.nn.ParameterDict({"weight": torch.zeros(()), "frozen": torch.zeros(9)})
        self.module.frozen.requires_grad_(False)
        self.optimizer = torch.optim.SGD([self.module.weight], 1)
        self.settings = LoopSettings(**{"section": "toy", "epochs": len(margins), "select_by": "accuracy", **settings})
        self.margins, self.gradient, self.rates = margins, gradient, []

    def batches(self, epoch):
        self.epoch = epoch
        return range(5)

    def loss_terms(self, batch):
        self.rates.append(self.optimizer.param_groups[0]["lr"])
        return {"slope": -self.gradient * self.module.weight}

    def dev_logits(self, module):
        return [(SingleLabel("t", ("a", "b")), np.array([[self.margins[self.epoch - 1], 0.0]]), np.array([0]))]


@pytest.fixture
def fit(tmp_path):
    def fitted(trainable):
        (trainer := Trainer(trainable)).fit(tmp_path / "checkpoint")
        return trainer

    return fitted


@pytest.mark.parametrize(
    ("settings", "best", "last"),
    [
        ({}, 2, 7),
        ({"patience": 2}, 2, 4),
        ({"tie_margin": 0.1}, 3, 7),
        ({"select_from_epoch": 5, "patience": 1}, 6, 7),
        ({"select_from_epoch": 4, "patience": 1}, 4, 5),
        ({"select_by": "loss"}, 7, 7),
        ({"select_by": "loss", "patience": 2}, 4, 6),
    ],
)
def test_the_best_epoch_is_kept_and_patience_counts_from_it(fit, settings, best, last):
    trainer = fit(Slope([-1, 1, 3, 3.1, -1, 2, 4], **settings))
    assert (trainer.best_epoch, len(trainer.history), trainer.module.weight.item()) == (best, last, 5 * best)


def test_the_rate_rises_and_then_falls_to_zero(fit):
    rates = fit(Slope([1, 2], schedule="linear", warmup=0.2)).trainable.rates
    assert rates == pytest.approx([0.25, 0.75, *(np.arange(7.5, 0, -1) / 8)])


@pytest.mark.parametrize("warmup", [0, 0.01, 0.1, 0.37, 0.99])
@pytest.mark.parametrize("counts", [(1,), (1, 1, 1), (7, 7, 7), (9, 4, 11)])
def test_an_epoch_has_its_share_of_the_schedule_however_many_steps_it_has(warmup, counts):
    settings = Slope(counts, schedule="linear", warmup=warmup).settings
    for epoch, count in enumerate(counts):
        done = (epoch + (np.arange(count) + 0.5) / count) / len(counts)
        expected = np.minimum(done / warmup if warmup else 1, (1 - done) / (1 - warmup))
        assert rate_factors(settings, epoch + 1, count) == pytest.approx(expected, rel=1e-12)


def test_the_cosine_falls_from_the_peak(fit):
    rates = fit(Slope([1, 2], schedule="cosine", warmup=0.2)).trainable.rates
    assert rates == pytest.approx([0.25, 0.75, *(1 + np.cos(np.arange(8) / 8 * np.pi)) / 2])


def test_selection_cannot_start_after_the_last_epoch():
    with pytest.raises(ScmmError, match="select_from_epoch is 4, but there are only 3 epochs"):
        make_config({"train": {"epochs": 3, "select_from_epoch": 4}})


def test_the_gradient_is_clipped(fit):
    assert fit(Slope([1], gradient=100, clip_norm=2)).module.weight.item() == pytest.approx(10)


def test_the_kept_weights_are_a_moving_average_whose_decay_warms_up(fit):
    expected = 0
    for weight, decay in enumerate([1 / 10, 2 / 11, 3 / 12, 0.3, 0.3], 1):
        expected = decay * expected + (1 - decay) * weight
    assert fit(Slope([1], averaging=0.3)).module.weight.item() == pytest.approx(expected)


def test_a_loss_that_is_not_finite_names_the_setting_to_lower(fit):
    with pytest.raises(ScmmError, match=r"epoch 1 \(in slope\)\. Lower toy\.learning_rate"):
        fit(Slope(gradient=math.inf))


def test_a_checkpoint_leaves_out_frozen_weights_and_a_damaged_one_is_not_resumed(fit, tmp_path, capsys):
    fit(Slope())
    checkpoint = tmp_path / "checkpoint"
    assert list(load_checkpoint(checkpoint)["module"]) == ["weight"]
    assert fit(Slope()).trainable.rates == []
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"\x01")
    assert len(fit(Slope()).trainable.rates) == 15 and "is damaged" in capsys.readouterr().out


def test_a_checkpoint_takes_tied_weights_and_has_the_permissions_of_any_file(tmp_path):
    tied = torch.arange(4.0)
    state = {"weights": [tied, tied, tied[1:3]], "more": {"step": 3, "none": None}}
    save_checkpoint(tmp_path / "checkpoint", state)
    torch.testing.assert_close(load_checkpoint(tmp_path / "checkpoint"), state)
    (tmp_path / "other").touch()
    assert (tmp_path / "checkpoint").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_dev_scores_are_scikit_learns_over_the_labelled_rows_and_tasks():
    random = np.random.default_rng(0)
    tasks = [(random.normal(size=(40, 3)), random.integers(lowest, 3, 40)) for lowest in (-1, 0)]
    labelled = [(labels[labels >= 0], torch.tensor(logits[labels >= 0]).softmax(1).numpy()) for logits, labels in tasks]
    f1 = np.mean([metrics.f1_score(labels, shares.argmax(1), average="macro") for labels, shares in labelled])
    loss = np.mean([metrics.log_loss(*pair) for pair in labelled])
    tasks.append((np.zeros((40, 2)), np.full(40, -1)))
    tasks = [(SingleLabel("t", tuple("abc")), *arrays) for arrays in tasks]
    assert score_dev(tasks, "macro_f1") == pytest.approx(("macro_f1", f1, loss))
    pooled = metrics.log_loss(*map(np.concatenate, zip(*labelled, strict=True)))
    assert score_dev(tasks, "loss") == pytest.approx(("loss", pooled, loss))


class Noisy(Slope):
    """Both its batches and its gradients are drawn from torch's generator. It is cut off at its step `cut`."""

    def __init__(self, cut=None):
        super().__init__(schedule="linear", warmup=0.2, averaging=0.5)
        self.optimizer, self.cut = torch.optim.Adam([self.module.weight], 1), cut
        torch.manual_seed(0)

    def batches(self, epoch):
        return torch.randperm(len(super().batches(epoch))).tolist()

    def loss_terms(self, batch):
        if len(self.rates) == self.cut:
            raise KeyboardInterrupt
        return {"noisy": super().loss_terms(batch)["slope"] * (batch + torch.randn(()))}


@pytest.mark.parametrize(("seconds", "steps_left", "place"), [(0, 7, "step 3 of epoch 2"), (1e9, 10, "epoch 1")])
def test_a_long_epoch_resumes_at_its_step_and_a_short_one_at_its_start(
    fit, tmp_path, monkeypatch, capsys, seconds, steps_left, place
):
    whole = fit(Noisy())
    (tmp_path / "checkpoint").unlink()
    for name, value in {"_SECONDS_WITHIN_EPOCH": seconds, "_RATIO_WITHIN_EPOCH": 0}.items():
        monkeypatch.setattr(f"scmm.pipeline.training.loop.{name}", value)
    with pytest.raises(KeyboardInterrupt):
        fit(Noisy(cut=8))
    resumed = fit(Noisy())
    assert f"Resuming after {place}." in capsys.readouterr().out and len(resumed.trainable.rates) == steps_left
    assert resumed.module.weight.item() == whole.module.weight.item()
    assert [epoch["train_loss"] for epoch in resumed.history] == [epoch["train_loss"] for epoch in whole.history]
