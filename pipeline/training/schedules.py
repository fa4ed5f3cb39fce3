"""The learning rate's warm-up and decay."""

from functools import lru_cache

import torch
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, LRScheduler, SequentialLR

from scmm.extractors.trainable import LoopSettings


def rate_factors(settings: LoopSettings, epoch: int, steps: int) -> list[float]:
    """What the learning rates are multiplied by at each of the epoch's steps.

    An epoch takes its share of the schedule however many steps it has, and a checkpoint needs no scheduler's state.
    """
    if settings.schedule == "constant":
        return [1.0] * steps
    return _factors(settings.schedule, settings.warmup, settings.epochs * steps)[(epoch - 1) * steps : epoch * steps]


@lru_cache(16)
def _factors(decay: str, warmup: float, steps: int) -> list[float]:
    """Each line is read at the middle of a step, so that no step has a rate of 0."""
    optimizer, peak = torch.optim.SGD([torch.zeros(())], lr=1.0), warmup * steps
    rising = min(int(peak + 0.5), steps)
    falling = steps - rising
    phases: list[LRScheduler] = []
    if rising:
        phases.append(LinearLR(optimizer, 0.5 / peak, (rising - 0.5) / peak, max(1, rising - 1)))
    if falling and decay == "cosine":
        phases.append(CosineAnnealingLR(optimizer, falling))
    elif falling:
        first, last = (min(1, left / (steps - peak)) for left in (falling - 0.5, 0.5))
        phases.append(LinearLR(optimizer, first, last, max(1, falling - 1)))
    scheduler, factors = SequentialLR(optimizer, phases, [rising][: len(phases) - 1]), []
    optimizer.step()  # or the scheduler warns
    for _ in range(steps):
        factors.append(optimizer.param_groups[0]["lr"])
        scheduler.step()
    return factors
