"""A study of 24 trainings on one GPU, in turn and side by side: a part of `python -m benchmarks.gpu`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.gpu_commands import run_module
from benchmarks.gpu_use import gpu_use
from benchmarks.training import CLASSES, MELD, Size
from scmm.pipeline.storage.files import read_json, remove, write_csv, write_json

WAYS = {"in turn": {"SCMM_WORKERS": "1"}, "side by side": {}}


def make_workspace(size: Size, variants: int, seeds: int, epochs: int) -> None:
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
        "seeds": list(range(seeds)),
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
    rates = {f"rate{number}": {"train.learning_rate": 0.0005 / number} for number in range(1, variants + 1)}
    write_json(Path("rates.yaml"), {"variants": rates})


def run_study(way: str) -> tuple[np.ndarray, np.ndarray]:
    """The seconds in all and of the trainings, and trainings × epochs × dev's score and loss."""
    remove(Path("studies"))
    ran = run_module("scmm", "study", "rates.yaml", SCMM_CACHE=str(Path(way).absolute()), **WAYS[way])
    files = sorted(Path("studies").glob("*/variants/*/data/model/runs.json"))
    histories = [run["history"] for file in files for run in read_json(file)]
    start, end = ran.times_of("Training scmm")[0], ran.times_of("Kept epoch")[len(histories) - 1]
    first, last = (median(history[place]["seconds"] for history in histories) for place in (0, -1))
    print(f"| {way} | {ran.seconds:.1f} | {end - start:.1f} | {first:.2f} | {last:.2f} | {gpu_use(start, end)} |")
    on_dev = [[(epoch["dev_score"], epoch["dev_loss"]) for epoch in history] for history in histories]
    return np.array([ran.seconds, end - start]), np.array(on_dev)


def main(epochs: int) -> None:
    size, variants, seeds = MELD, 3, 8
    if os.environ["SCMM_DEVICE"] == "cpu":
        size, variants, seeds = replace(MELD, splits={"train": (4, 20), "dev": (2, 14)}), 1, 2
    Path("study").mkdir()
    os.chdir("study")
    make_workspace(size, variants, seeds, epochs)
    print(f"{variants * seeds} trainings of {epochs} epochs, on {size.splits['train'][1]:,} utterances.\n")
    print("| seconds | whole study | its trainings | a training's first epoch | its last | GPU in the trainings |")
    print("|---|--:|--:|--:|--:|---|")
    (together, found), (in_turn, expected) = run_study("side by side"), run_study("in turn")
    (whole, trainings), (score, loss) = in_turn / together, np.abs(found - expected).max((0, 1))
    print(f"\nSide by side, the whole study is {whole:.1f} times as fast, and its trainings {trainings:.1f} times.")
    print(f"Dev scores differ by at most {score:.1e}, and dev losses by {loss:.1e}.")
    if score or loss:
        sys.exit("The two ways give other results.")


if __name__ == "__main__":
    main(int(sys.argv[1]))
