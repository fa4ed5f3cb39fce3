"""An epoch of each model, with dev's scoring, on random trimodal features of MELD's size.

    python -m benchmarks.training [MODEL ...]

On a GPU it also runs the SCMM paper's largest setting.
"""

import statistics
import sys
import time
from dataclasses import dataclass

import numpy as np
import torch

from scmm.models.catalog import MODELS
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.config.loading import make_config, merged
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.runtime.environment import repeatable_device
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.trainer import Trainer

CLASSES = {"emotion": tuple("abcdefg")}


@dataclass(frozen=True)
class Size:
    splits: dict[str, tuple[int, int]]  # dialogues and utterances
    speakers: int
    widths: dict[str, int]


MELD = Size({"train": (1_038, 9_989), "dev": (114, 1_109)}, 4, {"text": 384, "audio": 1_582, "video": 512})
IEMOCAP = Size({"train": (120, 5_810), "dev": (12, 580)}, 2, {"text": 768, "audio": 100, "video": 512})
# The paper gives its count of parameters but no width; this one has that count.
LARGEST = {
    "model.scmm": {"width": 1_456, "heads": 13, "feed_forward": 4, "biased_layers": 6},
    "model.scmm.window_past": 5,
    "model.scmm.window_future": 5,
    "train": {"batch_size": 32, "learning_rate": 1e-4},
}


def random_dataset(size: Size, device: str) -> Dataset:
    random, rows = np.random.default_rng(0), []
    for split, (dialogues, utterances) in size.splits.items():
        lengths = 1 + random.multinomial(utterances - dialogues, random.dirichlet([3] * dialogues))
        for dialogue, length in enumerate(lengths):
            for turn in range(length):
                speaker, labels = str(random.integers(size.speakers)), {"emotion": random.choice(CLASSES["emotion"])}
                rows.append(Utterance("", split, f"{split}{dialogue}", turn, speaker, labels=labels))
    features = {
        name: Features(random.standard_normal((len(rows), width), np.float32), np.ones(len(rows), bool))
        for name, width in size.widths.items()
    }
    return Dataset(Manifest(rows, CLASSES), features, list(CLASSES), (), 0, device)


def time_epoch(dataset: Dataset, size: Size, changes: dict) -> tuple[int, float]:
    """Parameters, and the median seconds. A GPU first warms up for an epoch."""
    config = make_config(merged({}, changes))
    blueprint = Blueprint(choose_model(config.model), config.train, size.widths, CLASSES, ())
    trainer, seconds = Trainer(blueprint, dataset, tuple(CLASSES), 0), []
    for epoch in range(1 if dataset.device == "cpu" else 4):
        started = time.perf_counter()
        trainer.train_epoch(epoch)
        trainer.score_dev()  # which waits for the device
        seconds.append(time.perf_counter() - started)
    return sum(weight.numel() for weight in trainer.network.parameters()), statistics.median(seconds[-3:])


def main() -> None:
    device = repeatable_device()
    print(f"{torch.get_num_threads()} cores" if device == "cpu" else torch.cuda.get_device_name(device))
    print("| model | parameters | seconds an epoch | ÷ SCMM's |\n|---|--:|--:|--:|")
    dataset, reference = random_dataset(MELD, device), None
    for name in dict.fromkeys(["scmm", *(sys.argv[1:] or MODELS)]):
        parameters, seconds = time_epoch(dataset, MELD, {"model.name": name})
        reference = reference or seconds
        print(f"| {name} | {parameters:,} | {seconds:.2f} | {seconds / reference:.2f} |", flush=True)
    if device != "cpu":
        parameters, seconds = time_epoch(random_dataset(IEMOCAP, device), IEMOCAP, LARGEST)
        print(f"| scmm, the paper's largest, on 5,810 utterances | {parameters:,} | {seconds:.2f} | |")


if __name__ == "__main__":
    main()
