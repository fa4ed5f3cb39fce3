"""Prediction on MELD's test clips: looped for an hour with a transcript, and online.

    python -m benchmarks.prediction MELD_FOLDER CAUSAL_MODEL_FOLDER OUTPUT_FOLDER [--only online]

It joins clips with the ffmpeg program, and leaves the video in the output folder.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import scmm
from benchmarks.measuring import Cost, measure
from scmm.extractors.media.container import duration_of
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import read_corpus
from scmm.pipeline.storage.files import write_csv

HOUR = 3_600


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-y", "-loglevel", "error", *map(str, arguments)], check=True, stdin=subprocess.DEVNULL)


def join(clips: list[Path], video: Path) -> list[float]:
    """The pictures are copied, and the sound becomes stereo. Returns each clip's length."""
    with tempfile.TemporaryDirectory() as folder:
        parts = [Path(folder, f"{number}.mp4") for number in range(len(clips))]
        for clip, part in zip(clips, parts, strict=True):
            streams = ("-map", "0:v", "-map", "0:a", "-map_chapters", -1)
            ffmpeg("-i", clip, *streams, "-c:v", "copy", "-ac", 2, "-ar", 48_000, part)
        Path(folder, "list.txt").write_text("".join(f"file {part.name}\n" for part in parts))
        ffmpeg("-f", "concat", "-i", Path(folder, "list.txt"), "-c", "copy", video)
        return [duration_of(part) or 0 for part in parts]


def predict(model: Path, video: Path, output: Path, *more: str) -> Cost:
    command = [sys.executable, "-m", "scmm", "predict", str(video), "--model", str(model), "--output", str(output)]
    with tempfile.TemporaryDirectory() as cache:
        return measure([*command, *more], video.parent, SCMM_CACHE=cache)


def as_arrays(clip: Path) -> dict[str, Any]:
    """The first three seconds, as a microphone and a camera sampled at the default rate would give them."""
    (_, waveform), _ = decode_sound(clip, [Span(0, 3)], 16_000)
    *frames, _ = (frame for _, frame in decode_picture(clip, [Span(0, 3)], 2))
    return {"waveform": waveform, "frames": frames}


def time_online(model: Path, rows: list[Utterance], clips: list[Path]) -> None:
    predictor = scmm.Predictor(model)
    for source, media_of in {"a file": lambda clip: {"media": clip, "end": 3}, "arrays": as_arrays}.items():
        conversation, seconds = predictor.online(), []
        for row, clip in zip(rows, clips, strict=True):
            if (duration_of(clip) or 0) >= 3:
                media, started = media_of(clip), time.perf_counter()
                conversation.add(row.text, row.speaker, **media)
                seconds.append(time.perf_counter() - started)
        spent = f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
        print(f"Online from {source}, {len(seconds)} utterances of 3 s: {spent}.", flush=True)


def time_late_turns(model: Path, rows: list[Utterance], joined: Path, hour: Path) -> None:
    """Turns of 3 s in the first lap of the looped video, each followed by the same turn in the last whole lap."""
    predictor, loop = scmm.Predictor(model), duration_of(joined) or 0
    offsets = {"early": 0.0, "late": (HOUR // loop - 1) * loop}
    conversations = {when: predictor.online() for when in offsets}
    seconds: dict[str, list[float]] = {when: [] for when in offsets}
    for row, start in zip(rows, range(0, int(loop) - 3, 3), strict=False):
        for when, offset in offsets.items():
            started = time.perf_counter()
            text = f"{row.text} {when}"  # no text is cached
            conversations[when].add(text, row.speaker, media=hour, start=offset + start, end=offset + start + 3)
            seconds[when].append(time.perf_counter() - started)
    early, late = (statistics.median(seconds[when]) for when in offsets)
    print(f"Online in an hour's file, late turn ÷ early turn: {late / early:.2f} ({late:.2f} s ÷ {early:.2f} s).")


def time_hour(model: Path, rows: list[Utterance], lengths: list[float], joined: Path, video: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table, loop = Path(folder, "hour.csv"), duration_of(joined) or 0
        lines = [
            (f"{start:.2f}", f"{start + length:.2f}", row.speaker, f"{row.text} {lap}")  # no text is cached
            for lap in range(int(HOUR // loop) + 1)
            for number, (row, length) in enumerate(zip(rows, lengths, strict=True))
            if (start := lap * loop + sum(lengths[:number])) + length <= HOUR
        ]
        write_csv(table, ("start", "end", "speaker", "text"), lines)
        cost = predict(model, video, Path(folder, "hour.json"), "--transcript", str(table))
    speed = f"{cost.seconds:.0f} s, {HOUR / cost.seconds:.1f}× real time"
    print(f"An hour with a transcript of {len(lines):,} utterances: {speed}, {cost.peak_bytes / 1e9:.2f} GB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("meld", "model", "output"):
        parser.add_argument(name, type=lambda given: Path(given).absolute())
    parser.add_argument("--only", choices=["online"], help="run just these parts")
    options = parser.parse_args()
    rows = [row for row in read_corpus(CorpusSection(), options.meld, ()).utterances if row.split == "test"]
    clips = [options.meld / row.clips["video"].file for row in rows]
    time_online(options.model, rows, clips)
    options.output.mkdir(parents=True, exist_ok=True)
    joined = options.output / "joined.mp4"
    lengths = join(clips, joined)
    with tempfile.TemporaryDirectory() as folder:
        hour = Path(folder, "hour.mp4")
        ffmpeg("-stream_loop", -1, "-i", joined, "-t", HOUR, "-c", "copy", hour)
        time_late_turns(options.model, rows, joined, hour)
        if options.only != "online":
            time_hour(options.model, rows, lengths, joined, hour)


if __name__ == "__main__":
    main()
