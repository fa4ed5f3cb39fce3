"""The one training loop: epochs, selection on dev, weight averaging, mixed precision, checkpoints and resuming."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from scmm.errors import DivergedError
from scmm.extractors.trainable import Trainable
from scmm.pipeline.artifacts.model_folder import TERM_PREFIX
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import DevScore, score_dev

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


class MovingAverage(AveragedModel):
    def __init__(self, model: nn.Module, decay: float) -> None:
        super().__init__(model)
        self.module.to(next(model.parameters()).device)  # packs a copied RNN's weights for cuDNN again
        self.decay, self.pairs = decay, (list(self.parameters()), list(model.parameters()))

    def update_parameters(self, model: nn.Module) -> None:
        """The inherited method moves `n_averaged` between the host and the GPU, which waits at every step."""
        steps = int(self.n_averaged.add_(1))
        # The decay warms up, or the random start would linger on a small corpus.
        get_ema_multi_avg_fn(min(self.decay, steps / (steps + 9)))(*self.pairs, steps)


class Trainer:
    def __init__(self, trainable: Trainable) -> None:
        self.trainable, self.settings = trainable, trainable.settings
        self.module, self.optimizer = trainable.module, trainable.optimizer
        self.parameters = [weight for weight in self.module.parameters() if weight.requires_grad]
        self.peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.average = MovingAverage(self.module, self.settings.averaging) if self.settings.averaging else None
        self.scored = self.average.module if self.average else self.module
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

    def fit(self, checkpoint: Path) -> None:
        """Resumes from `checkpoint` if it exists, and leaves the best epoch's weights in `module`."""
        if state := load_checkpoint(checkpoint):
            self._restore(state)
            done, begun = len(self.history), self.unfinished
            say(f"  Resuming after {f'step {begun.steps:,} of epoch {done + 1}' if begun else f'epoch {done}'}.")
        del state
        self.checkpoint, self.saved_at = checkpoint, time.perf_counter()
        while len(self.history) < min(self.settings.epochs, self.best_epoch + self.settings.patience):
            epoch, started = len(self.history) + 1, time.perf_counter()
            started -= self.unfinished.seconds if self.unfinished else 0
            terms, dev = self.train_epoch(epoch), self.score_dev()
            seconds = time.perf_counter() - started
            loss, logged = sum(terms.values()), {f"{TERM_PREFIX}{name}": term for name, term in terms.items()}
            self.history.append(
                {"train_loss": loss, "dev_loss": dev.loss, "dev_score": dev.score, "seconds": seconds} | logged
            )
            if epoch == 1 or self._beats_best(dev):
                self.best_epoch = epoch
                self.best_weights = {name: one.to("cpu", copy=True) for name, one in _unfrozen(self.scored).items()}
            unsaved_seconds = time.perf_counter() - self.saved_at
            if self.save_seconds < max(_SLOW_CHECKPOINT_SECONDS, unsaved_seconds / _TRAINING_TO_CHECKPOINT_RATIO):
                self._save()
            parts = f"  ({', '.join(f'{name} {term:.4f}' for name, term in terms.items())})" * (len(terms) > 1)
            mark = " *" * (self.best_epoch == epoch)
            say(
                f"  epoch {epoch:>3}  loss {loss:7.4f}  dev {dev.measure} {dev.score:.4f}  {seconds:.1f} s{mark}{parts}"
            )
        self.module.load_state_dict(self.best_weights, strict=False)

    def train_epoch(self, epoch: int) -> dict[str, float]:
        """The mean of each term of the loss."""
        self.module.train()
        so_far, batches = self._begin(epoch)
        losses, started, reported = so_far.losses, time.perf_counter(), time.monotonic()
        for step, batch in islice(enumerate(batches), so_far.steps, None):
            if warmup := self.settings.warmup:
                done = ((epoch - 1) * len(batches) + step + 0.5) / (self.settings.epochs * len(batches))
                for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
                    group["lr"] = peak * min(done / warmup, (1 - done) / (1 - warmup))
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
        with self.autocast:
            terms = self.trainable.loss_terms(batch)
        self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
        if self.settings.clip_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.average:
            self.average.update_parameters(self.module)
        return {name: term.detach().float() for name, term in terms.items()}

    @torch.no_grad()
    def score_dev(self) -> DevScore:
        for averaged, current in zip(self.scored.buffers(), self.module.buffers(), strict=True):
            averaged.copy_(current)
        with self.autocast:
            return score_dev(self.trainable.dev_logits(self.scored.eval()), self.settings.select_by)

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
            "module": _unfrozen(self.module),
            "average": self.average.state_dict() if self.average else None,
            "optimizer": list(self.optimizer.state_dict()["state"].items()),
            "scaler": self.scaler.state_dict(),
            "cpu_rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        """The checkpoint may come from another device."""
        self.history, self.best_epoch, self.best_weights = state["progress"]
        if begun := state.get("unfinished"):
            losses = {name: list(terms.to(self.device)) for name, terms in begun["losses"].items()}
            self.unfinished = _EpochSoFar(**begun | {"losses": defaultdict(list, losses)})
        self.module.load_state_dict(state["module"], strict=False)
        if self.average:
            self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": dict(state["optimizer"])})
        self.scaler.load_state_dict(state["scaler"] or self.scaler.state_dict())
        torch.set_rng_state(state["cpu_rng"])
        if self.device.type == "cuda" and state["cuda_rng"] is not None:
            torch.cuda.set_rng_state(state["cuda_rng"], self.device)


def _unfrozen(module: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, weight in module.named_parameters() if not weight.requires_grad}
    return {name: value for name, value in module.state_dict().items() if name not in frozen}
