"""How well the workers would feed a GPU, measured without one.

python -m benchmarks.feeding FOLDER_OF_MP4_CLIPS
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.extraction import make_corpus
from benchmarks.measuring import measure
from scmm.pipeline.runtime.resources import worker_count

DECODERS = 16
BUSY = 0.5  # the share of the time that the stand-in for a GPU works


def feed(work: Path, device: str, workers: int, seconds_a_frame: float = 0) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.free_network", "corpus", device, str(workers), str(seconds_a_frame)]
    return json.loads(measure(command, work).output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of .mp4 files")
    parser.add_argument("--rounds", type=int, default=3, help="figures are the median of this many")
    options, cores = parser.parse_args(), worker_count()
    with tempfile.TemporaryDirectory() as name:
        if not make_corpus(options.clips, (work := Path(name)) / "corpus"):
            parser.error(f"{options.clips} has no .mp4 file")
        rounds = []
        for _ in range(options.rounds):
            alone = feed(work, "cpu", cores)["rate"]
            free, busy = (feed(work, "cuda", cores, cost)["rate"] for cost in (0, BUSY / alone))
            limit = feed(work, "cuda", DECODERS)["parents_limit"]
            rounds.append([alone, free / alone, busy / alone, limit, limit / (alone / cores)])
            print(rounds[-1], file=sys.stderr)
    print(f"| frames a second from {cores} decoders | kept, free network | kept, busy half the time ", end="")
    print("| the parent's limit, frames a second | decoders that it serves |\n|--:|--:|--:|--:|--:|")
    alone, free, busy, limit, served = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {alone:.0f} | {free:.0%} | {busy:.0%} | {limit:,.0f} | {served:.0f} |")


if __name__ == "__main__":
    main()
