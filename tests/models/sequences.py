"""Generated steps, and a training on them in memory."""

import numpy as np

from scmm.models.catalog import MODELS
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.config.model_choice import ModelChoice
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.dialogue import DialogueTraining
from scmm.pipeline.training.inference import infer
from scmm.pipeline.training.loop import Trainer


def with_steps(sequences):
    steps = Steps(np.concatenate(sequences).astype(np.float16), np.array([len(one) for one in sequences]))
    return Features(np.array([one.mean(0) for one in sequences], np.float32), np.ones(len(sequences), bool), steps)


def ordered_sounds(orders, count, longest=6, noise=0.5, silence=0, width=12, seed=0):
    """Each utterance has the same sounds, each for a random time, in the order that is its class."""
    random = np.random.default_rng(seed)
    sounds = {name: random.standard_normal(width) for name in sorted(orders[0])} | {" ": np.zeros(width)}
    labels, sequences = random.integers(len(orders), size=count), []
    for label in labels:
        pauses = [" " * random.integers(silence + 1) for _ in range(len(orders[label]) + 1)]
        played = [name * random.integers(2, longest + 1) for name in orders[label]]
        clean = np.array([sounds[name] for pair in zip(pauses, [*played, ""], strict=True) for name in "".join(pair)])
        sequences.append(clean + random.normal(0, noise, clean.shape))
    return with_steps(sequences), labels


def train(model, features, labels, folder, turns=1, attended=(), seed=0, **settings):
    """The accuracy on test, and the network. Three fifths of the dialogues are train's."""
    splits, classes = ("train", "train", "train", "dev", "test"), {"emotion": tuple(map(str, range(max(labels) + 1)))}
    rows = [
        Utterance(str(row), splits[row // turns % 5], str(row // turns), row % turns, "", labels={"emotion": str(one)})
        for row, one in enumerate(labels)
    ]
    dataset = Dataset(Manifest(rows, classes), features, ["emotion"], (), 0, "cpu")
    blueprint = Blueprint(
        ModelChoice(model, MODELS[model].options()) if isinstance(model, str) else model,
        TrainSection(**settings),
        {name: one.vectors.shape[1] for name, one in features.items()},
        classes,
        (),
        step_widths={name: one.steps.width for name, one in features.items() if one.steps},
        attended=dict.fromkeys(attended, 0),
        layouts={name: one.layout for name, one in features.items() if one.layout},
    )
    trainer = Trainer(DialogueTraining(blueprint, dataset, ("emotion",), seed))
    trainer.fit(folder / "checkpoint.safetensors")
    (folder / "checkpoint.safetensors").unlink()
    inference = infer(trainer.module, dataset, "test")
    return (inference.logits["emotion"].argmax(1) == labels[inference.rows]).mean(), trainer.module
