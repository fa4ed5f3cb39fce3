"""Every stage on generated clips, with DenseNet-121 beside the plain loop: a part of `python -m benchmarks.gpu`."""

import os
import sys
import time
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.numpy import load_file

from benchmarks.generated_clips import write_clip, write_copy
from benchmarks.gpu_commands import run_module, run_stages
from benchmarks.gpu_parts import PRECISIONS, SMALL_BERT, WORDS, calls_per_second, on_pytorch, random_bert
from benchmarks.gpu_use import gpu_use
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.span import Span
from scmm.extractors.video.timm import DenseNet, DenseNetOptions
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.runtime.resources import choose_device, worker_count
from scmm.pipeline.storage.files import write_csv, write_json
from tests.extractors import tiny

CORPUS, WEIGHTS, FPS = Path("corpus"), Path("weights"), 2
_TURNS, _SPLITS = 4, ("train", "dev", "test", "train", "train")  # of a dialogue, and of the dialogues in turn
_TOLERANCE = 1e-4  # of a vector's length
_NEAR_THE_LIMIT = 0.7
_DECODING: dict[str, Any] = {}  # what the forked decoders share


@dataclass(frozen=True)
class Scale:
    network: str
    lengths: tuple[float, ...]  # of the originals, in seconds. MELD's mean is 3
    clips: int
    plain_clips: int
    seconds: float  # of a trial of the network alone


def make_workspace(scale: Scale) -> list[Path]:
    """The clips, which repeat the originals in turn."""
    CORPUS.mkdir()
    originals = [Path(f"original{number}.mp4") for number in range(len(scale.lengths))]
    with get_context("fork").Pool(min(worker_count(), len(originals))) as pool:
        pool.starmap(write_clip, zip(originals, scale.lengths, range(len(originals)), strict=True))
    clips, random, rows = [CORPUS / f"{n:05}.mp4" for n in range(scale.clips)], np.random.default_rng(0), []
    for n, clip in enumerate(clips):
        write_copy(originals[n % len(originals)], clip, n)
        split, text = _SPLITS[n // _TURNS % len(_SPLITS)], " ".join(random.choice(WORDS, 12))
        rows.append((clip.name, n // _TURNS, "AB"[n % 2], split, text, ("joy", "anger")[n % 2]))
    write_csv(CORPUS / "utterances.csv", ("media", "dialogue", "speaker", "split", "text", "emotion"), rows)
    timm.models.save_for_hf(tiny.lively(timm.create_model(scale.network)), WEIGHTS, safe_serialization=True)
    extractors = {
        "text": ("transformer", random_bert(Path("bert"), **SMALL_BERT)),
        "audio": ("wav2vec2", tiny.wav2vec2(Path("wav2vec2"))),
        "video": ("densenet", WEIGHTS),
    }
    params = {key: {"extractor": name, name: {"weights": str(folder)}} for key, (name, folder) in extractors.items()}
    params |= {"corpus": {"format": "table", "root": str(CORPUS)}, "train": {"epochs": 2, "screen_modalities": False}}
    write_json(Path("params.yaml"), params)
    return clips


def load_network(device: str, precision: str = "float32") -> DenseNet:
    return on_pytorch(DenseNet(DenseNetOptions(weights=WEIGHTS, precision=precision), device))


def frames_of(clip: Path) -> list[np.ndarray]:
    decoded = (frame for _, frame in decode_picture(clip, [Span()], FPS))
    return [_DECODING["preprocess"](frame) for frame in decoded if isinstance(frame, np.ndarray)]


def _count_frames(clip: Path) -> int:
    return len(frames_of(clip))


def decoding_rate(clips: list[Path]) -> float:
    """Clips a second that all cores decode and resize, when the frames go nowhere."""
    with get_context("fork").Pool(worker_count(), torch.set_num_threads, [1]) as pool:
        pool.map(_count_frames, clips[: worker_count()], chunksize=1)  # warms up
        started = time.perf_counter()
        pool.map(_count_frames, clips, chunksize=1)
        return len(clips) / (time.perf_counter() - started)


def network_rate(network: DenseNet, frame: np.ndarray, seconds: float) -> float:
    """Frames a second, with the copies to the device and back."""
    return network.batch_size * calls_per_second(partial(network.extract, [frame] * network.batch_size), seconds)


def name_the_limit(stage: float, decoding: float, network: float) -> str:
    slower, rate = min(("decoding", decoding), ("the network", network), key=lambda pair: pair[1])
    if stage >= _NEAR_THE_LIMIT * rate:
        return f"The limit is {slower}: the stage reaches {stage / rate:.0%} of its rate."
    return f"Neither alone is the limit: the stage reaches only {stage / rate:.0%} of the rate of {slower}, the slower."


def race_the_plain_loop(scale: Scale) -> float:
    """Each as a process of its own. Returns the stage's clips a second."""
    print("| | clips | seconds, whole process | clips a second after start-up | GPU after start-up |")
    print("|---|--:|--:|--:|---|")

    def row(name: str, clips: int, last_words: str, *command: str) -> tuple[float, float]:
        ran = run_module(*command)
        start, end = ran.times_of("running on")[0], ran.times_of(last_words)[-1]
        print(f"| {name} | {clips:,} | {ran.seconds:.1f} | {clips / (end - start):.1f} | {gpu_use(start, end)} |")
        return ran.seconds, clips / (end - start)

    seconds, rate = row("extract_video", scale.clips, "rows of width", "scmm", "stage", "extract_video")
    plain = ("benchmarks.plain_loop", str(CORPUS), str(WEIGHTS), os.environ["SCMM_DEVICE"], str(scale.plain_clips))
    plain_seconds, plain_rate = row("the plain loop", scale.plain_clips, "done", *plain)
    for_all = plain_seconds + (scale.clips - scale.plain_clips) / plain_rate
    print(f"\nThe stage is {rate / plain_rate:.1f} times as fast after start-up, and {for_all / seconds:.1f} times")
    print(f"as a whole process, where the plain loop's rate would bring it to {for_all:.0f} s for all the clips.\n")
    return rate


def compare_vectors(expected: np.ndarray) -> bool:
    """With the CPU's for each original."""
    found = load_file(WORKSPACE.features("video"))["features"]
    own, others = (np.resize(np.roll(expected, shift, 0), found.shape) for shift in (0, 1))
    errors, gaps = (np.linalg.norm(found - one, axis=1) / np.linalg.norm(one, axis=1) for one in (own, others))
    print(f"The vectors differ from the CPU's by at most {errors.max():.1e} of their length,")
    print(f"and from another clip's by at least {gaps.min():.1e}.\n")
    return bool(errors.max() < min(_TOLERANCE, gaps.min() / 10))


def main() -> None:
    device, cores = choose_device(), worker_count()
    scale = Scale("densenet121", (1.5, 2.5, 3.5, 4.5), min(100 * cores, 3_200), 24, 1)
    if device == "cpu":
        scale = Scale("test_resnet", (0.25, 0.25), 12, 2, 0.05)
    Path("stages").mkdir()
    os.chdir("stages")
    clips = make_workspace(scale)
    bit_rate = 8 * sum(clip.stat().st_size for clip in clips) / len(clips) / np.mean(scale.lengths)
    print(f"{scale.network}, on clips of {np.mean(scale.lengths):g} s at {bit_rate / 1e6:.1f} Mbit/s.\n")
    seconds = run_stages("configure", "prepare")
    rate = race_the_plain_loop(scale)

    _DECODING["preprocess"] = (on_cpu := load_network("cpu")).preprocess
    frames = list(map(frames_of, clips[: len(scale.lengths)]))
    agrees = compare_vectors(np.array([on_cpu.extract(some).mean(0) for some in frames]))

    decoding, frames_a_clip = decoding_rate(clips[: len(clips) // 4]), np.mean(list(map(len, frames)))
    network = {one: network_rate(load_network(device, one), frames[0][0], scale.seconds) for one in PRECISIONS}
    print("| alone | clips a second | frames a second |\n|---|--:|--:|")
    print(f"| decoding and resizing, on {cores} cores | {decoding:,.1f} | {decoding * frames_a_clip:,.0f} |")
    for precision, frame_rate in network.items():
        print(f"| the network, in {precision} | {frame_rate / frames_a_clip:,.1f} | {frame_rate:,.0f} |")
    print(f"\n{name_the_limit(rate, decoding, network['float32'] / frames_a_clip)}\n")

    seconds |= run_stages("extract_text", "extract_audio", "train", "evaluate")
    print(f"The other stages, with tiny encoders: {', '.join(f'{name} {one:.1f} s' for name, one in seconds.items())}.")
    if not agrees:
        sys.exit("The vectors are not the CPU's.")


if __name__ == "__main__":
    main()
