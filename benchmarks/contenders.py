"""What the stages are compared with. Each is run as a process.

python -m benchmarks.contenders NAME FOLDER EXTRACTOR
"""

import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

FPS, RATE = 2, 16_000


def plain_video(clips: list[Path]) -> list[np.ndarray]:
    from benchmarks.plain_loop import plain_extractor

    kind = _image_extractor()
    return list(map(plain_extractor(kind.locate(kind.Options()), "cpu"), clips))


def plain_audio(clips: list[Path]) -> list[np.ndarray]:
    """An ffmpeg process makes a .wav for openSMILE."""
    import opensmile

    smile, vectors = opensmile.Smile(opensmile.FeatureSet.IS10), []
    with tempfile.TemporaryDirectory() as folder:
        sound = f"{folder}/sound.wav"
        for clip in clips:
            command = ["ffmpeg", "-y", "-loglevel", "error", "-i", str(clip), "-vn", "-ac", "1", "-ar", str(RATE)]
            subprocess.run([*command, sound], check=True, stdin=subprocess.DEVNULL)
            vectors.append(smile.process_file(sound).to_numpy()[0])
    return vectors


def floor_video(clips: list[Path]) -> list[np.ndarray]:
    """The least decoding that reaches the frames, and the network on blank input: no colours, scaling or cache."""
    import torch

    torch.set_num_threads(1)
    kind = _image_extractor()
    _SHARED["network"] = kind(kind.Options(), "cpu")
    _SHARED["network"].start()
    return _spread(_decode_and_run, clips)


def floor_audio(clips: list[Path]) -> list[np.ndarray]:
    import opensmile

    import scmm.extractors.media.sound  # noqa: F401 - once, before forking

    _SHARED["smile"] = opensmile.Smile(opensmile.FeatureSet.IS10)
    return _spread(_decode_and_describe, clips)


_SHARED: dict[str, Any] = {}


def _image_extractor() -> Any:
    from scmm.extractors.catalog import built_in

    return built_in("video")[sys.argv[3]]


def _spread(work: Any, clips: list[Path]) -> list[np.ndarray]:
    from scmm.pipeline.runtime.resources import worker_count

    with multiprocessing.get_context("fork").Pool(worker_count()) as pool:
        return pool.map(work, sorted(clips, key=lambda clip: -clip.stat().st_size), chunksize=1)


def _decode_and_run(clip: Path) -> np.ndarray:
    from scmm.extractors.media import picture
    from scmm.extractors.media.container import read_media
    from scmm.extractors.media.span import Span

    with read_media(clip) as reader:
        stream = picture._picture_stream(reader)
        index = picture._read_index(reader, packets := list(reader.packets(stream)), np.inf)
        wanted = set(picture._choose_frames(index, Span(), FPS))
        count = sum(1 for _ in picture._decode(stream, packets, index, wanted))
    return _SHARED["network"].extract([np.zeros((224, 224, 3), np.uint8)] * count).mean(0)


def _decode_and_describe(clip: Path) -> np.ndarray:
    from scmm.extractors.media.sound import decode_sound
    from scmm.extractors.media.span import Span

    (_, waveform), _ = decode_sound(clip, [Span()], RATE)
    return _SHARED["smile"](waveform, RATE).ravel()


if __name__ == "__main__":
    name, folder = sys.argv[1], Path(sys.argv[2])
    np.save(folder.parent / f"{name}.npy", globals()[name](sorted(folder.glob("*.mp4"))))
