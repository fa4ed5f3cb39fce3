"""The extraction stages beside the plain loop and the floor, each cold and as a whole process.

python -m benchmarks.extraction FOLDER_OF_MP4_CLIPS
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from safetensors.numpy import load_file

from benchmarks.measuring import Cost, measure
from scmm.pipeline.storage.files import write_csv, write_json

COPIES = 3
# The name, and the contender or else the stage's precision.
CONTENDERS = {
    "video": {"plain loop": "plain", "floor": "floor", "scmm": "float32", "scmm, bfloat16": "bfloat16"},
    "audio": {"plain loop": "plain", "floor": "floor", "scmm": "float32"},
}


def make_corpus(source: Path, corpus: Path) -> int:
    """Each clip remuxed into distinct files, so that no cache by content can skip one."""
    corpus.mkdir()
    for clip in sorted(source.glob("[!.]*.mp4")):
        for copy in range(COPIES):
            with av.open(clip) as original, av.open(corpus / f"{clip.stem}-{copy}.mp4", "w") as remuxed:
                remuxed.metadata["title"] = str(copy)
                kept = (*original.streams.video, *original.streams.audio)
                streams = {stream.index: remuxed.add_stream_from_template(stream) for stream in kept}
                for packet in original.demux(kept):
                    if packet.size:
                        packet.stream = streams[packet.stream.index]
                        remuxed.mux(packet)
    clips = sorted(corpus.glob("*.mp4"))
    rows = ((clip.name, ("train", "dev", "test")[n % 3], "ab"[n % 2]) for n, clip in enumerate(clips))
    write_csv(corpus / "utterances.csv", ("media", "split", "emotion"), rows)
    return len(clips)


def run(work: Path, modality: str, way: str) -> tuple[Cost, np.ndarray]:
    if way in ("plain", "floor"):
        command = [sys.executable, "-m", "benchmarks.contenders", f"{way}_{modality}", str(work / "corpus")]
        return measure(command, work), np.load(work / f"{way}_{modality}.npy")
    settings = {
        "corpus": {"format": "table", "root": "corpus"},
        "text": {"extractor": "none"},
        "video": {"resnet": {"precision": way}},
    }
    write_json(work / "params.yaml", settings)
    stage = [sys.executable, "-m", "scmm", "stage"]
    environment = {"SCMM_CACHE": str(work / "cache"), "SCMM_DEVICE": "cpu"}
    measure([*stage, "prepare"], work, **environment)
    shutil.rmtree(work / "cache")  # so that the stage also pays for hashing the media
    cost = measure([*stage, f"extract_{modality}"], work, **environment)
    return cost, load_file(work / f"data/features/{modality}.safetensors")["features"]


def lowest_cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(((first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)).min())


def compare(work: Path, modality: str, rounds: int, bfloat16: bool) -> None:
    ways = {name: way for name, way in CONTENDERS[modality].items() if bfloat16 or way != "bfloat16"}
    costs: dict[str, list[Cost]] = {name: [] for name in ways}
    vectors = {}
    for _ in range(rounds):  # in turn, so that a slow minute hits them all
        for name, way in ways.items():
            cost, vectors[name] = run(work, modality, way)
            costs[name].append(cost)
            print(f"{modality}, {name}: {cost.seconds:.1f} s", file=sys.stderr)
    seconds = {name: statistics.median(cost.seconds for cost in some) for name, some in costs.items()}
    print(f"\n| {modality} | seconds | × the plain loop | time ÷ the floor's | peak GB |\n|---|--:|--:|--:|--:|")
    for name, time in seconds.items():
        peak = max(cost.peak_bytes for cost in costs[name]) / 1e9
        ratios = f"{seconds['plain loop'] / time:.2f} | {time / seconds['floor']:.2f}"
        print(f"| {name} | {time:.1f} | {ratios} | {peak:.2f} |")
    for other in [name for name in ways if modality == "video" and name not in ("floor", "scmm")]:
        print(f"Lowest cosine of scmm to {other}: {lowest_cosine(vectors['scmm'], vectors[other]):.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of .mp4 files")
    parser.add_argument("--rounds", type=int, default=3, help="times are the median of this many")
    parser.add_argument("--only", choices=CONTENDERS)
    parser.add_argument("--bfloat16", action="store_true", help="also in that precision, for a processor that has it")
    options = parser.parse_args()
    if options.only != "video" and not shutil.which("ffmpeg"):
        parser.error("the plain audio loop needs the ffmpeg program. Install it, or pass --only video")
    with tempfile.TemporaryDirectory() as folder:
        if not (count := make_corpus(options.clips, Path(folder, "corpus"))):
            parser.error(f"{options.clips} has no .mp4 file")
        print(f"{count} clips")
        for modality in [options.only] if options.only else CONTENDERS:
            compare(Path(folder), modality, options.rounds, options.bfloat16)


if __name__ == "__main__":
    main()
