"""How well the workers would feed a GPU, measured without one, beside the first release.

python -m benchmarks.feeding FOLDER_OF_MP4_CLIPS
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.extraction import make_corpus
from benchmarks.measuring import CHECKOUT, RELEASE, check_out_release, measure
from scmm.pipeline.runtime.resources import worker_count

DECODERS = 16
BUSY = 0.5  # the share of the time that the stand-in for a GPU works


def feed(work: Path, source: Path, device: str, workers: int, seconds_a_frame: float = 0) -> dict[str, float]:
    script = Path(__file__).with_name("free_network.py")  # by its path, since the first release lacks it
    command = [sys.executable, "-P", str(script), "corpus", device, str(workers), str(seconds_a_frame)]
    return json.loads(measure(command, work, PYTHONPATH=str(source)).output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of .mp4 files")
    parser.add_argument("--rounds", type=int, default=3, help="figures are the median of this many")
    options, cores = parser.parse_args(), worker_count()
    with tempfile.TemporaryDirectory() as name:
        if not make_corpus(options.clips, (work := Path(name)) / "corpus"):
            parser.error(f"{options.clips} has no .mp4 file")
        sources = {RELEASE: check_out_release(work / "release"), "scmm": CHECKOUT}
        figures: dict[str, list[list[float]]] = {label: [] for label in sources}
        for _ in range(options.rounds):
            for label, source in sources.items():
                alone = feed(work, source, "cpu", cores)["rate"]
                free, busy = (feed(work, source, "cuda", cores, cost)["rate"] for cost in (0, BUSY / alone))
                limit = feed(work, source, "cuda", DECODERS)["parents_limit"]
                figures[label].append([alone, free / alone, busy / alone, limit, limit / (alone / cores)])
                print(f"{label}: {figures[label][-1]}", file=sys.stderr)
    print(f"| | frames a second from {cores} decoders | kept, free network | kept, busy half the time ", end="")
    print("| the parent's limit, frames a second | decoders that it serves |\n|---|--:|--:|--:|--:|--:|")
    for label, rounds in figures.items():
        alone, free, busy, limit, served = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {label} | {alone:.0f} | {free:.0%} | {busy:.0%} | {limit:,.0f} | {served:.0f} |")


if __name__ == "__main__":
    main()
