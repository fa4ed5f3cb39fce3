"""How time and memory grow with the rows of a corpus, with steps, with raw sound, and with the length of a clip.

python -m benchmarks.scale [rows] [steps] [raw] [clips] [--rows 13700]
"""

import argparse
import shutil
import sys
import tempfile
import wave
from pathlib import Path

import av
import numpy as np

from benchmarks.measuring import measure
from scmm.extractors.media.span import LONGEST_UTTERANCE
from scmm.pipeline.storage.files import read_json, write_csv, write_json

MELD_ROWS = 13_700
RAVDESS_ROWS, RAVDESS_SAMPLES = 1_440, 59_200  # 3.7 s
# As wide as IS10 but free, so that only the pipeline's own cost shows.
_FREE_EXTRACTOR = """
import numpy as np
import scmm

class Free(scmm.Extractor):
    width, uses_device = 1582, False

    def extract(self, batch):
        return [np.resize(waveform, self.width) for waveform in batch]
"""
# As wide as whisper-base, with 10 to 309 steps a clip: at Whisper's 50 a second, MELD's 3 s on average.
_FREE_STEPS = """
import numpy as np
import scmm

class Free(scmm.Extractor):
    width, uses_device = 512, False

    def extract(self, batch):
        counts = (10 + int(abs(waveform[0]) * 32_768) % 300 for waveform in batch)
        return [np.resize(waveform, (count, self.width)) for waveform, count in zip(batch, counts)]
"""
# It reads every sample, at next to no cost.
_FREE_LISTENER = """
import torch
import scmm

class Free(scmm.Model):
    reads, width = ("audio",), 1

    def forward(self, batch):
        levels = [[0.0 if one is None else one.abs().mean().item() for one in line] for line in batch.waveforms]
        return scmm.Encoding(torch.tensor(levels, device=batch.valid.device)[..., None])
"""


def write_sound(path: Path, samples: int, seed: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(seed).integers(-9_000, 9_000, samples, "<i2").tobytes())


def write_picture(path: Path, seconds: int) -> None:
    frame = av.VideoFrame.from_ndarray(np.zeros((720, 1280, 3), np.uint8), format="rgb24").reformat(format="yuv420p")
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=2, width=1280, height=720, options={"preset": "ultrafast"})
        for frame.pts in range(2 * seconds):
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def write_workspace(work: Path, media: list[tuple[str, str]], **settings: object) -> None:
    rows = ((*files, ("train", "dev", "test")[n % 3], n // 30, "ab"[n % 2]) for n, files in enumerate(media))
    write_csv(work / "utterances.csv", ("audio", "video", "split", "dialogue", "emotion"), rows)
    corpus = {"format": "table", "root": "."}
    write_json(work / "params.yaml", {"corpus": corpus, "text": {"extractor": "none"}, **settings})


def report(work: Path, size: str, stages: dict[str, str]) -> None:
    for label, stage in stages.items():
        cost = measure([sys.executable, "-m", "scmm", "stage", stage], work, SCMM_CACHE=str(work / "cache"))
        print(f"| {size} | {label} | {cost.seconds:.1f} | {cost.peak_bytes / 1e9:.2f} |", flush=True)


def many_rows(work: Path, count: int) -> None:
    for number in range(count):
        write_sound(work / f"{number}.wav", 1_600, number)
    (work / "free.py").write_text(_FREE_EXTRACTOR)
    audio = {"extractor": "plugin", "plugin": {"file": "free.py"}}
    write_workspace(work, [(f"{n}.wav", "") for n in range(count)], audio=audio, video={"extractor": "none"})
    stages = {"prepare, cold": "prepare", "prepare, again": "prepare"}
    report(work, f"{count:,} rows", stages | {"extract, cold": "extract_audio", "extract, cached": "extract_audio"})


def many_steps(work: Path, count: int) -> None:
    """One epoch on the mean and one under attention, with `steps: 50`. At ten times MELD it takes 14 GB of disk."""
    for number in range(count):
        write_sound(work / f"{number}.wav", 1_600, number)
    (work / "free.py").write_text(_FREE_STEPS)
    for name, settings in {"no steps": {}, "steps, attention": {"steps": 50, "pooling": "attention"}}.items():
        audio = {"extractor": "plugin", "plugin": {"file": "free.py"}, **settings}
        media = [(f"{n}.wav", "") for n in range(count)]
        write_workspace(work, media, audio=audio, video={"extractor": "none"}, train={"epochs": 1})
        shutil.rmtree(work / "cache", ignore_errors=True)
        measure([sys.executable, "-m", "scmm", "stage", "prepare"], work, SCMM_CACHE=str(work / "cache"))
        size = f"{count:,} rows, {name}"
        report(work, size, {"extract, cold": "extract_audio", "extract, cached": "extract_audio", "train": "train"})
        (epoch,) = read_json(work / "data/model/runs.json")[0]["history"]
        print(f"| {size} | of that, the epoch | {epoch['seconds']:.1f} | |", flush=True)


def raw_sound(work: Path, count: int) -> None:
    """One epoch of a model that reads waveforms. At ten times RAVDESS it takes 5 GB of disk."""
    for number in range(count):
        write_sound(work / f"{number}.wav", RAVDESS_SAMPLES, number)
    (work / "free.py").write_text(_FREE_LISTENER)
    none, model = {"extractor": "none"}, {"name": "plugin", "plugin": {"file": "free.py"}}
    media = [(f"{n}.wav", "") for n in range(count)]
    write_workspace(work, media, audio=none, video=none, model=model, train={"epochs": 1})
    measure([sys.executable, "-m", "scmm", "stage", "prepare"], work, SCMM_CACHE=str(work / "cache"))
    report(work, f"{count:,} clips, raw", {"extract, cold": "extract_audio", "train": "train", "evaluate": "evaluate"})


def long_clips(work: Path, seconds: int) -> None:
    """Two at once, since each core may meet one."""
    for number in range(2):
        write_sound(work / f"{number}.wav", seconds * 16_000, number)
        write_picture(work / f"{number}.mp4", seconds - number)
    write_workspace(work, [(f"{n % 2}.wav", f"{n % 2}.mp4") for n in range(6)])
    measure([sys.executable, "-m", "scmm", "stage", "prepare"], work, SCMM_CACHE=str(work / "cache"))
    report(work, f"two clips of {seconds:,} s", {"IS10": "extract_audio", "ResNet-18": "extract_video"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="rows, steps, raw or clips; default: all")
    parser.add_argument("--rows", type=int, default=MELD_ROWS, help="of the smaller corpus; the larger has ten times")
    options = parser.parse_args()
    rows, seconds = (options.rows, 10 * options.rows), (60, LONGEST_UTTERANCE - 1)
    parts = {"rows": (many_rows, rows), "steps": (many_steps, rows), "clips": (long_clips, seconds)}
    parts["raw"] = (raw_sound, (RAVDESS_ROWS, 10 * RAVDESS_ROWS))
    if not parts.keys() >= set(options.parts):
        parser.error(f"the parts are {', '.join(parts)}")
    print("| corpus | stage | seconds | peak GB |\n|---|---|--:|--:|")
    for case, sizes in map(parts.__getitem__, options.parts or parts):
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                case(Path(folder), size)


if __name__ == "__main__":
    main()
