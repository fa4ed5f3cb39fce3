"""How time and memory grow with the rows of a corpus and the length of a clip.

python -m benchmarks.scale
"""

import sys
import tempfile
import wave
from pathlib import Path

import av
import numpy as np

from benchmarks.measuring import measure
from scmm.extractors.media.span import LONGEST_UTTERANCE
from scmm.pipeline.storage.files import write_csv, write_json

MELD_ROWS = 13_700
# As wide as IS10 but free, so that only the pipeline's own cost shows.
_FREE_EXTRACTOR = """
import numpy as np
import scmm

class Free(scmm.Extractor):
    width, uses_device = 1582, False

    def extract(self, batch):
        return [np.resize(waveform, self.width) for waveform in batch]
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


def long_clips(work: Path, seconds: int) -> None:
    """Two at once, since each core may meet one."""
    for number in range(2):
        write_sound(work / f"{number}.wav", seconds * 16_000, number)
        write_picture(work / f"{number}.mp4", seconds - number)
    write_workspace(work, [(f"{n % 2}.wav", f"{n % 2}.mp4") for n in range(6)])
    measure([sys.executable, "-m", "scmm", "stage", "prepare"], work, SCMM_CACHE=str(work / "cache"))
    report(work, f"two clips of {seconds:,} s", {"IS10": "extract_audio", "ResNet-18": "extract_video"})


def main() -> None:
    print("| corpus | stage | seconds | peak GB |\n|---|---|--:|--:|")
    cases = (many_rows, MELD_ROWS), (many_rows, 10 * MELD_ROWS), (long_clips, 60), (long_clips, LONGEST_UTTERANCE - 1)
    for case, size in cases:
        with tempfile.TemporaryDirectory() as folder:
            case(Path(folder), size)


if __name__ == "__main__":
    main()
