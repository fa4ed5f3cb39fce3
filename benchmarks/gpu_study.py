"""24 trainings of SCMM on one GPU, in turn and side by side: a part of `python -m benchmarks.gpu`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.gpu_commands import run_module, run_stages
from benchmarks.gpu_use import gpu_use
from benchmarks.training import CLASSES, MELD, Size
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.storage.files import read_json, write_csv, write_json

WAYS = {"in turn": {"SCMM_WORKERS": "1"}, "side by side": {}}


def make_workspace(size: Size, trainings: int, epochs: int) -> None:
    """The features tell a little of the labels, so that each seed has scores of its own."""
    random, rows, classes = np.random.default_rng(0), [], CLASSES["emotion"]
    for split, (dialogues, utterances) in (size.splits | {"test": (2, 8)}).items():
        lengths = 1 + random.multinomial(utterances - dialogues, random.dirichlet([3] * dialogues))
        for dialogue in np.repeat(range(dialogues), lengths):
            speaker, label = random.integers(size.speakers), classes[len(rows) % len(classes)]
            rows.append((f"u{len(rows)}", split, f"{split}{dialogue}", speaker, label))
    Path("corpus").mkdir()
    write_csv(Path("corpus/utterances.csv"), ("id", "split", "dialogue", "speaker", "emotion"), rows)
    params = {"corpus": {"format": "table", "root": "corpus"}}
    params["train"] = {
        "seeds": list(range(trainings)),
        "epochs": epochs,
        "patience": epochs,
        "screen_modalities": False,
    }
    for modality, width in size.widths.items():
        vectors = random.standard_normal((len(rows), width), np.float32)
        vectors += np.resize(random.normal(0, 0.05, (len(classes), width)), vectors.shape)
        np.savez(f"{modality}.npz", ids=[row[0] for row in rows], features=vectors)
        params[modality] = {"extractor": "precomputed", "precomputed": {"file": f"{modality}.npz"}}
    write_json(Path("params.yaml"), params)


def train(way: str) -> tuple[float, np.ndarray]:
    """The seconds, and trainings × epochs × dev's score and loss. Each way has an empty cache."""
    ran = run_module("scmm", "stage", "train", SCMM_CACHE=str(Path(way).absolute()), **WAYS[way])
    histories = [run["history"] for run in read_json(WORKSPACE.model / "runs.json")]
    first, last = (median(history[place]["seconds"] for history in histories) for place in (0, -1))
    print(f"| {way} | {ran.seconds:.1f} | {first:.2f} | {last:.2f} | {gpu_use(ran.start, ran.end)} |")
    return ran.seconds, np.array([[(one["dev_score"], one["dev_loss"]) for one in history] for history in histories])


def main(epochs: int) -> None:
    size, trainings = MELD, 24
    if os.environ["SCMM_DEVICE"] == "cpu":
        size, trainings = replace(MELD, splits={"train": (4, 20), "dev": (2, 14)}), 2
    Path("study").mkdir()
    os.chdir("study")
    make_workspace(size, trainings, epochs)
    run_stages("configure", "prepare", "extract_text", "extract_audio", "extract_video")
    print(f"{trainings} trainings of {epochs} epochs, on {size.splits['train'][1]:,} utterances.\n")
    print("| | seconds, whole process | a training's first epoch | its last | GPU |\n|---|--:|--:|--:|---|")
    (together, found), (in_turn, expected) = train("side by side"), train("in turn")
    score, loss = np.abs(found - expected).max((0, 1))
    print(f"\nSide by side is {in_turn / together:.1f} times as fast.")
    print(f"Dev scores differ by at most {score:.1e}, and dev losses by {loss:.1e}.")
    if score or loss:
        sys.exit("The two ways give other results.")


if __name__ == "__main__":
    main(int(sys.argv[1]))
