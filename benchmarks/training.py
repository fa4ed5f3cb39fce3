"""An epoch of each model, with dev's scoring, on random trimodal features of MELD's size.

    python -m benchmarks.training [MODEL ...]

On a GPU it also runs the SCMM paper's largest setting.
"""

import statistics
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from scmm.errors import list_choices
from scmm.models.catalog import MODELS
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.config.model_choice import ModelChoice
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.dialogue import DialogueTraining
from scmm.pipeline.training.loop import Trainer

CLASSES = {"emotion": tuple("abcdefg")}
MOST_STEPS, STEP_WIDTH = 20, 64  # of each modality, for a model that needs steps


@dataclass(frozen=True)
class Size:
    splits: dict[str, tuple[int, int]]  # dialogues and utterances
    speakers: int
    widths: dict[str, int]


MELD = Size({"train": (1_038, 9_989), "dev": (114, 1_109)}, 4, {"text": 384, "audio": 1_582, "video": 512})
IEMOCAP = Size({"train": (120, 5_810), "dev": (12, 580)}, 2, {"text": 768, "audio": 100, "video": 512})
# The paper gives its count of parameters but no width; this one has that count.
LARGEST = {"width": 1_456, "heads": 13, "feed_forward": 4, "biased_layers": 6, "window_past": 5, "window_future": 5}


def random_dataset(size: Size, device: str, model: str = "scmm") -> Dataset:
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
    for name in _step_widths(model, size):
        lengths = random.integers(1, MOST_STEPS + 1, len(rows))
        values = random.standard_normal((lengths.sum(), STEP_WIDTH), np.float32).astype(np.float16)
        features[name] = replace(features[name], steps=Steps(values, lengths))
    return Dataset(Manifest(rows, CLASSES), features, list(CLASSES), (), 0, device)


def make_blueprint(name: str, size: Size, options: dict | None = None, train: dict | None = None) -> Blueprint:
    model = ModelChoice(name, MODELS[name].options(**options or {}))
    return Blueprint(model, TrainSection(**train or {}), size.widths, CLASSES, (), step_widths=_step_widths(name, size))


def _step_widths(model: str, size: Size) -> dict[str, int]:
    return dict.fromkeys(size.widths, STEP_WIDTH) if MODELS[model].needs_steps else {}


def time_epoch(trainer: Trainer, epochs: int = 3) -> tuple[int, float]:
    """Parameters, and seconds: of one epoch on the CPU, and on a GPU the median of `epochs` after one to warm up."""
    seconds = []
    for epoch in range(1 if trainer.device.type == "cpu" else 1 + epochs):
        started = time.perf_counter()
        trainer.train_epoch(1 + epoch)
        trainer.score_dev()  # which waits for the device
        seconds.append(time.perf_counter() - started)
    return sum(weight.numel() for weight in trainer.module.parameters()), statistics.median(seconds[-epochs:])


def time_model(blueprint: Blueprint, dataset: Dataset, epochs: int = 3) -> tuple[int, float]:
    return time_epoch(Trainer(DialogueTraining(blueprint, dataset, tuple(CLASSES), 0)), epochs)


def compare_models(names: Iterable[str], size: Size, device: str, epochs: int = 3) -> None:
    print("| model | parameters | seconds an epoch | ÷ SCMM's |\n|---|--:|--:|--:|")
    reference = None
    for name in dict.fromkeys(["scmm", *names]):
        parameters, seconds = time_model(make_blueprint(name, size), random_dataset(size, device, name), epochs)
        reference = reference or seconds
        print(f"| {name} | {parameters:,} | {seconds:.2f} | {seconds / reference:.2f} |", flush=True)


def largest_blueprint(size: Size = IEMOCAP, **options: int) -> Blueprint:
    return make_blueprint("scmm", size, LARGEST | options, {"batch_size": 32, "learning_rate": 1e-4})


def main() -> None:
    for name in set(sys.argv[1:]) - set(MODELS):
        sys.exit(f'There is no model "{name}". {list_choices(name, MODELS)}')
    device = repeatable_device()
    print(f"{torch.get_num_threads()} cores" if device == "cpu" else torch.cuda.get_device_name(device))
    compare_models(sys.argv[1:] or MODELS, MELD, device)
    if device != "cpu":
        parameters, seconds = time_model(largest_blueprint(), random_dataset(IEMOCAP, device))
        print(f"| scmm, the paper's largest, on IEMOCAP's size | {parameters:,} | {seconds:.2f} | |")


if __name__ == "__main__":
    main()
