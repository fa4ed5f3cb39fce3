"""SCMM's epoch beside the first release's, and several seeds side by side, on benchmarks/training.py's features.

python -m benchmarks.epoch
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import CHECKOUT, RELEASE, check_out_release, measure
from benchmarks.training import MELD, make_blueprint, random_dataset, time_model
from scmm.pipeline.runtime.resources import repeatable_device, worker_count
from scmm.pipeline.runtime.side_by_side import side_by_side

# For either release: the operations that reach a kernel in an epoch, of which a GPU launches each one apart.
_COUNT = """
import runpy, sys
from torch.utils._python_dispatch import TorchDispatchMode
class Counter(TorchDispatchMode):
    count = 0
    def __torch_dispatch__(self, operation, types, given=(), named=None):
        Counter.count += not operation.is_view
        return operation(*given, **named or {})
with Counter():
    runpy.run_module("benchmarks.training", run_name="__main__")
print(Counter.count)
"""


def run(source: Path, *arguments: str) -> str:
    return measure([sys.executable, *arguments, "scmm"], source, PYTHONPATH=str(source), SCMM_DEVICE="cpu").output


def compare_releases(sources: dict[str, Path], rounds: int) -> None:
    epochs: dict[str, list[float]] = {label: [] for label in sources}
    for _ in range(rounds):
        for label, source in sources.items():
            epochs[label] += map(float, re.findall(r"scmm \| \S+ \| (\S+)", run(source, "-m", "benchmarks.training")))
    seconds = {label: statistics.median(some) for label, some in epochs.items()}
    print(f"| | seconds an epoch | × {RELEASE} | operations an epoch |\n|---|--:|--:|--:|")
    for label, source in sources.items():
        count = int(run(source, "-c", _COUNT).split()[-1])
        print(f"| {label} | {seconds[label]:.2f} | {seconds[RELEASE] / seconds[label]:.2f} | {count:,} |", flush=True)


def compare_side_by_side(epochs: int = 3) -> None:
    dataset, blueprint = random_dataset(MELD, repeatable_device()), make_blueprint("scmm", MELD)
    epoch = partial(time_model, blueprint, dataset)
    epoch()  # warms up
    jobs, seconds = [lambda: [epoch() for _ in range(epochs)]] * worker_count(), []
    for results in ((job() for job in jobs), side_by_side(jobs)):
        started = time.perf_counter()
        list(results)
        seconds.append((time.perf_counter() - started) / len(jobs) / epochs)
    in_turn, together = seconds
    print(f"\n{len(jobs)} seeds: {in_turn:.2f} s an epoch in turn, and {together:.2f} s side by side.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="times are the median of this many")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        compare_releases({RELEASE: check_out_release(Path(folder)), "scmm": CHECKOUT}, rounds)
    compare_side_by_side()


if __name__ == "__main__":
    main()
