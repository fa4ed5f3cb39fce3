"""The one training loop: epochs, steps, selection on dev, mixed precision, checkpoints and resuming."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from scmm.errors import DivergedError
from scmm.extractors.trainable import Trainable
from scmm.pipeline.artifacts.model_folder import TERM_PREFIX
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import DevScore, score_dev
from scmm.pipeline.training.averaging import MovingAverage
from scmm.pipeline.training.curves import History
from scmm.pipeline.training.random_state import random_state, set_random_state
from scmm.pipeline.training.schedules import rate_factors
from scmm.pipeline.training.unchanged import Unchanged

# A slow checkpoint is skipped while it would take over a fifth of the time, as for a huge model on a fast GPU.
_SLOW_CHECKPOINT_SECONDS = 0.5
_TRAINING_TO_CHECKPOINT_RATIO = 4
_PROGRESS_SECONDS = 30
# Within an epoch: at most one a minute, and in at most a twentieth of the time.
_SECONDS_WITHIN_EPOCH, _RATIO_WITHIN_EPOCH = 60, 19


@dataclass
class _EpochSoFar:
    first_rng: Tensor  # from which its batches were drawn
    steps: int = 0
    seconds: float = 0  # in earlier runs
    losses: dict[str, list[Tensor]] = field(default_factory=lambda: defaultdict(list))


class Trainer:
    def __init__(self, trainable: Trainable) -> None:
        self.trainable, self.settings = trainable, trainable.settings
        self.module, self.optimizer = trainable.module, trainable.optimizer
        self.parameters = list(self.module.parameters())
        self.peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.average = MovingAverage(self.module, self.settings.averaging) if self.settings.averaging else None
        self.unchanged = Unchanged(trainable)
        self.device, mixed = self.parameters[0].device, self.settings.mixed_precision
        # GPUs before Ampere have only float16, whose gradients need scaling.
        half = mixed and self.device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.autocast = torch.autocast(self.device.type, torch.float16 if half else torch.bfloat16, mixed)
        self.scaler = torch.GradScaler(enabled=half)
        self.history: list[dict[str, float]] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}
        self.checkpoint: Path | None = None
        self.unfinished: _EpochSoFar | None = None
        self.saved_at, self.save_seconds = time.perf_counter(), 0.0

    @property
    def scored(self) -> nn.Module:
        return self.average.current() if self.average else self.module

    def fit(self, checkpoint: Path, draw: Callable[[History], None] = lambda history: None) -> None:
        """Resumes from `checkpoint` if it exists, and leaves the best epoch's weights in `module`."""
        self._resume(checkpoint)
        draw(self.history)
        self.checkpoint, self.saved_at = checkpoint, time.perf_counter()
        settings, first = self.settings, self.settings.select_from_epoch
        while len(self.history) < min(settings.epochs, max(self.best_epoch, first) + settings.patience):
            epoch, started = len(self.history) + 1, time.perf_counter()
            started -= self.unfinished.seconds if self.unfinished else 0
            terms, dev = self.train_epoch(epoch), self.score_dev()
            seconds = time.perf_counter() - started
            loss, logged = sum(terms.values()), {f"{TERM_PREFIX}{name}": term for name, term in terms.items()}
            self.history.append(
                {"train_loss": loss, "dev_loss": dev.loss, "dev_score": dev.score, "seconds": seconds} | logged
            )
            if settings.schedule != "constant":
                self.history[-1]["learning_rate"] = self.optimizer.param_groups[0]["lr"]
            draw(self.history)
            if epoch == first or (epoch > first and self._beats_best(dev)):
                self.best_epoch, changed = epoch, self.unchanged.changed_in(self.scored)
                self.best_weights = {name: one.to("cpu", copy=True) for name, one in changed.items()}
            unsaved_seconds = time.perf_counter() - self.saved_at
            if self.save_seconds < max(_SLOW_CHECKPOINT_SECONDS, unsaved_seconds / _TRAINING_TO_CHECKPOINT_RATIO):
                self._save()
            parts = f"  ({', '.join(f'{name} {term:.4f}' for name, term in terms.items())})" * (len(terms) > 1)
            mark = " *" * (self.best_epoch == epoch)
            say(
                f"  epoch {epoch:>3}  loss {loss:7.4f}  dev {dev.measure} {dev.score:.4f}  {seconds:.1f} s{mark}{parts}"
            )
        self.module.load_state_dict(self.best_weights | self.unchanged.moved_since(self.best_weights), strict=False)
        self.trainable.set_epoch(self.module, self.best_epoch)

    def train_epoch(self, epoch: int) -> dict[str, float]:
        """The mean of each term of the loss."""
        for module in (self.scored, self.module) if self.average else (self.module,):
            self.trainable.set_epoch(module, epoch)
        self.module.train()
        so_far, batches = self._begin(epoch)
        losses, started, reported = so_far.losses, time.perf_counter(), time.monotonic()
        factors = rate_factors(self.settings, epoch, len(batches))
        for step, batch in islice(enumerate(batches), so_far.steps, None):
            for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
                group["lr"] = peak * factors[step]
            for name, term in self.train_step(batch).items():
                losses[name].append(term)
            unsaved_seconds = time.perf_counter() - max(self.saved_at, started)
            if unsaved_seconds > max(_SECONDS_WITHIN_EPOCH, _RATIO_WITHIN_EPOCH * self.save_seconds):
                self._save(replace(so_far, steps=step + 1, seconds=so_far.seconds + time.perf_counter() - started))
            if time.monotonic() - reported > _PROGRESS_SECONDS:
                reported = time.monotonic()
                say(f"    step {step + 1:,} of {len(batches):,} in epoch {epoch}")
        means = {name: torch.stack(terms).sum().item() / len(batches) for name, terms in losses.items()}
        if flawed := ", ".join(name for name, mean in means.items() if not math.isfinite(mean)):
            advice = f"Lower {self.settings.section}.learning_rate."
            raise DivergedError(f"The loss is not finite in epoch {epoch} (in {flawed}). {advice}")
        return means

    def train_step(self, batch: Any) -> dict[str, Tensor]:
        """Never waits for the device."""
        self.optimizer.zero_grad()
        totals: dict[str, Tensor] = {}
        for part, shares in self.trainable.parts(batch):
            with self.autocast:
                terms = self.trainable.loss_terms(part)
            if shares is not None:
                terms = {name: term * shares[name] for name, term in terms.items()}
            self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            for name, term in terms.items():
                totals[name] = totals[name] + term.detach() if name in totals else term.detach().float()
        self._update_weights()
        return totals

    @torch.no_grad()
    def score_dev(self) -> DevScore:
        with self.autocast:
            return score_dev(self.trainable.dev_logits(self.scored.eval()), self.settings.select_by)

    def _update_weights(self) -> None:
        if self.settings.clip_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm, foreach=True)
        if self.average:
            self.average.before_step()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.average:
            self.average.update()

    def _beats_best(self, dev: DevScore) -> bool:
        best = self.history[self.best_epoch - 1]
        if dev.score == best["dev_score"]:
            return dev.loss < best["dev_loss"] - self.settings.tie_margin
        return merit(dev.measure, dev.score) > merit(dev.measure, best["dev_score"])

    def _begin(self, epoch: int) -> tuple[_EpochSoFar, Sequence[Any]]:
        """An unfinished epoch draws its batches as it did before, and then its random numbers go on from the cut."""
        so_far, self.unfinished = self.unfinished, None
        if not so_far:
            return _EpochSoFar(torch.get_rng_state()), self.trainable.batches(epoch)
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.set_rng_state(so_far.first_rng)
            return so_far, self.trainable.batches(epoch)

    def _save(self, unfinished: _EpochSoFar | None = None) -> None:
        if not self.checkpoint:
            return
        started, state = time.perf_counter(), self._state()
        if unfinished:
            losses = {name: torch.stack(terms) for name, terms in unfinished.losses.items()}
            state["unfinished"] = vars(unfinished) | {"losses": losses}
        save_checkpoint(self.checkpoint, state)
        self.saved_at = time.perf_counter()
        self.save_seconds = self.saved_at - started

    def _state(self) -> dict[str, Any]:
        return {
            "progress": [self.history, self.best_epoch, self.best_weights],
            "module": self.unchanged.changed_in(self.module),
            "unchanged": self.unchanged.digests,
            "frozen": [number for number, weight in enumerate(self.parameters) if not weight.requires_grad],
            "average": self.average.state_dict() if self.average else None,
            "optimizer": list(self.optimizer.state_dict()["state"].items()),
            "scaler": self.scaler.state_dict(),
            **random_state(self.device),
        }

    def _resume(self, checkpoint: Path) -> None:
        if not (state := load_checkpoint(checkpoint)):
            return
        if not self.unchanged.resume(state.get("unchanged", self.unchanged.digests)):
            say("  The frozen weights are not those that the checkpoint began with, so this training starts again.")
            return
        self._restore(state)
        done, begun = len(self.history), self.unfinished
        say(f"  Resuming after {f'step {begun.steps:,} of epoch {done + 1}' if begun else f'epoch {done}'}.")

    def _restore(self, state: dict[str, Any]) -> None:
        """The checkpoint may come from another device."""
        self.history, self.best_epoch, self.best_weights = state["progress"]
        if begun := state.get("unfinished"):
            losses = {name: list(terms.to(self.device)) for name, terms in begun["losses"].items()}
            self.unfinished = _EpochSoFar(**begun | {"losses": defaultdict(list, losses)})
        self.module.load_state_dict(state["module"], strict=False)
        for number, weight in enumerate(self.parameters) if "frozen" in state else ():
            weight.requires_grad_(number not in state["frozen"])  # a model may have set it once, in an earlier epoch
        if self.average:
            self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(state["optimizer"])})
        self.scaler.load_state_dict(state["scaler"] or self.scaler.state_dict())
        set_random_state(state, self.device)
