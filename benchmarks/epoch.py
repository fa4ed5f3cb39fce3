"""An epoch of SCMM on a busy machine, and several seeds side by side, on benchmarks/training.py's features.

python -m benchmarks.epoch
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from scmm.pipeline.runtime.resources import repeatable_device, worker_count
from scmm.pipeline.runtime.spinning import spin_only_when_quiet

SCMM, SPINNING = "scmm", "OpenMP's default"


def serve_epochs(way: str) -> None:
    """Times one for each line of its input. OpenMP reads its settings once, so each way has a process."""
    if way == SCMM:
        spin_only_when_quiet()
    from benchmarks.training import CLASSES, MELD, DialogueTraining, Trainer, make_blueprint, random_dataset, time_epoch

    dataset = random_dataset(MELD, repeatable_device())
    trainer = Trainer(DialogueTraining(make_blueprint("scmm", MELD), dataset, tuple(CLASSES), 0))
    for _ in sys.stdin:
        print(time_epoch(trainer)[1], flush=True)


@contextmanager
def running(*arguments: str) -> Iterator[subprocess.Popen]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))}
    command, pipe = [sys.executable, *arguments], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


def median_epochs(servers: dict[str, subprocess.Popen], rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {way: [] for way in servers}
    for _ in range(rounds):  # in turn, so that a slow minute hits both
        for way, server in servers.items():
            print(file=server.stdin)
            seconds[way].append(float(server.stdout.readline()))
    return {way: statistics.median(some) for way, some in seconds.items()}


def compare_on_a_busy_machine(rounds: int) -> None:
    with ExitStack() as stack:
        servers = {way: stack.enter_context(running("-m", __spec__.name, "--serve", way)) for way in (SCMM, SPINNING)}
        median_epochs(servers, 1)  # warms up
        alone = median_epochs(servers, rounds)
        with running("-c", "while True: pass"):
            beside = median_epochs(servers, max(1, rounds // 3))
    print("| threads wait as in | seconds alone | beside one busy process | ratio |\n|---|--:|--:|--:|")
    for way in servers:
        print(f"| {way} | {alone[way]:.2f} | {beside[way]:.2f} | {beside[way] / alone[way]:.2f} |")
    print(f"Alone, scmm takes {alone[SCMM] / alone[SPINNING]:.3f} times as long.", flush=True)


def train_epochs(count: int) -> None:
    from benchmarks.training import MELD, make_blueprint, random_dataset, time_model

    dataset = random_dataset(MELD, repeatable_device())
    for _ in range(count):
        time_model(make_blueprint("scmm", MELD), dataset)


def compare_side_by_side(epochs: int) -> None:
    from benchmarks.epoch import train_epochs  # by a name that another process can import
    from scmm.pipeline.runtime.side_by_side import side_by_side

    train_epochs(1)  # warms up
    jobs, seconds = [partial(train_epochs, epochs)] * worker_count(), []
    for results in ((job() for job in jobs), side_by_side(jobs)):
        started = time.perf_counter()
        list(results)
        seconds.append((time.perf_counter() - started) / len(jobs) / epochs)
    in_turn, together = seconds
    print(f"{len(jobs)} seeds: {in_turn:.2f} s an epoch in turn, and {together:.2f} s side by side.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="epochs alone; the other parts have a third as many")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve_epochs(options.serve)
    os.environ["SCMM_DEVICE"] = "cpu"
    if sys.platform == "linux":  # so that the busy process has no core of its own
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    spin_only_when_quiet()
    compare_on_a_busy_machine(options.rounds)
    return compare_side_by_side(max(1, options.rounds // 3))


if __name__ == "__main__":
    main()
