"""SCMM's operations in an epoch, and several seeds in turn and side by side, on benchmarks/training.py's features.

python -m benchmarks.epoch
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.training import MELD, make_blueprint, random_dataset, time_model
from scmm.pipeline.runtime.resources import repeatable_device, worker_count
from scmm.pipeline.runtime.side_by_side import side_by_side


class Operations(TorchDispatchMode):
    """Counts those that reach a kernel, of which a GPU launches each one apart."""

    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        self.count += not operation.is_view
        return operation(*given, **named or {})


def compare_side_by_side(epoch: Callable[[], object], epochs: int) -> None:
    jobs, seconds = [lambda: [epoch() for _ in range(epochs)]] * worker_count(), []
    for results in ((job() for job in jobs), side_by_side(jobs)):
        started = time.perf_counter()
        list(results)
        seconds.append((time.perf_counter() - started) / len(jobs) / epochs)
    in_turn, together = seconds
    print(f"{len(jobs)} seeds: {in_turn:.2f} s an epoch in turn, and {together:.2f} s side by side.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="times are the mean of this many epochs a seed")
    rounds = parser.parse_args().rounds
    epoch = partial(time_model, make_blueprint("scmm", MELD), random_dataset(MELD, repeatable_device()))
    with Operations() as operations:
        epoch()  # which also warms up
    print(f"{operations.count:,} operations an epoch.")
    compare_side_by_side(epoch, rounds)


if __name__ == "__main__":
    main()
