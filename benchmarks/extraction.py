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
from scmm.pipeline.storage.files import remove, write_csv, write_json

COPIES = 3
EXTRACTORS = {"resnet": "video", "densenet": "video", "efficientnet": "video", "opensmile": "audio"}
PLAIN, FLOOR, PRESENT = "plain loop", "floor", "scmm"
AGAIN = ", export cached"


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


def run(work: Path, extractor: str, way: str) -> tuple[Cost, np.ndarray]:
    modality = EXTRACTORS[extractor]
    if way in (PLAIN, FLOOR):
        name = f"{way.split()[0]}_{modality}"
        command = [sys.executable, "-m", "benchmarks.contenders", name, str(work / "corpus"), extractor]
        return measure(command, work), np.load(work / f"{name}.npy")
    precision = way.removesuffix(AGAIN).partition(", ")[2]
    section = {"extractor": extractor} | ({extractor: {"precision": precision}} if precision else {})
    write_json(
        work / "params.yaml",
        {"corpus": {"format": "table", "root": "corpus"}, "text": {"extractor": "none"}, modality: section},
    )
    stage = [sys.executable, "-m", "scmm", "stage"]
    environment = {"SCMM_CACHE": str(work / "cache"), "SCMM_DEVICE": "cpu"}
    measure([*stage, "prepare"], work, **environment)
    for entry in (work / "cache").glob("*/*"):  # so that the stage also pays for hashing the media
        if entry.name != "exports" or not way.endswith(AGAIN):
            remove(entry)
    cost = measure([*stage, f"extract_{modality}"], work, **environment)
    return cost, load_file(work / f"data/features/{modality}.safetensors")["features"]


def lowest_cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(((first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)).min())


def compare(work: Path, extractor: str, rounds: int, precisions: list[str], floor: bool) -> None:
    is_video = EXTRACTORS[extractor] == "video"
    others = [f"{PRESENT}, {precision}{again}" for precision in precisions * is_video for again in ("", AGAIN)]
    ways = [PLAIN, *[FLOOR] * floor, PRESENT, *(way for way in others if "int8" in way or AGAIN not in way)]
    costs: dict[str, list[Cost]] = {way: [] for way in ways}
    vectors = {}
    for _ in range(rounds):  # in turn, so that a slow minute hits them all
        for way in ways:
            cost, vectors[way] = run(work, extractor, way)
            costs[way].append(cost)
            print(f"{extractor}, {way}: {cost.seconds:.1f} s", file=sys.stderr)
    seconds = {way: statistics.median(cost.seconds for cost in some) for way, some in costs.items()}
    print(f"\n| {extractor} | seconds | × the plain loop | peak GB | lowest cosine to scmm |")
    print("|---|--:|--:|--:|--:|")
    for way, time in seconds.items():
        peak = max(cost.peak_bytes for cost in costs[way]) / 1e9
        cosine = f"{lowest_cosine(vectors[PRESENT], vectors[way]):.4f}" if is_video and way != FLOOR else ""
        print(f"| {way} | {time:.1f} | {seconds[PLAIN] / time:.2f} | {peak:.2f} | {cosine} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of .mp4 files")
    parser.add_argument("--rounds", type=int, default=3, help="times are the median of this many")
    parser.add_argument("--only", nargs="+", choices=[*EXTRACTORS, "video", "audio"], default=list(EXTRACTORS))
    parser.add_argument("--floor", action="store_true", help="also time the floor")
    parser.add_argument("--bfloat16", action="store_true", help="also in that precision, for a processor that has it")
    parser.add_argument("--int8", action="store_true", help="also in that precision, which EfficientNet lacks")
    options = parser.parse_args()
    extractors = [name for name, modality in EXTRACTORS.items() if {name, modality} & set(options.only)]
    if "opensmile" in extractors and not shutil.which("ffmpeg"):
        parser.error("the plain audio loop needs the ffmpeg program. Install it, or pass --only video")
    with tempfile.TemporaryDirectory() as folder:
        if not (count := make_corpus(options.clips, Path(folder, "corpus"))):
            parser.error(f"{options.clips} has no .mp4 file")
        print(f"{count} clips")
        for name in extractors:
            precisions = ["bfloat16"] * options.bfloat16 + ["int8"] * (options.int8 and name != "efficientnet")
            compare(Path(folder), name, options.rounds, precisions, options.floor)


if __name__ == "__main__":
    main()
