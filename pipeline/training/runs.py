"""One run of the dialogue model: trained, calibrated, and kept in the cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scmm.errors import DivergedError
from scmm.extractors.trainable import label_tensor
from scmm.models.network import Network
from scmm.models.passthrough import pass_on
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import remove, write_text
from scmm.pipeline.storage.frozen_weights import find_frozen, keep_frozen
from scmm.pipeline.storage.hashing import code_digest, digest
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint
from scmm.pipeline.targets.selection import score_dev
from scmm.pipeline.training.curves import curves
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.dialogue import DialogueTraining
from scmm.pipeline.training.inference import dev_logits
from scmm.pipeline.training.loop import Trainer
from scmm.pipeline.training.transfer import Transfer

_RECALLS = ContextVar("recalls_divergence", default=False)


def train_run(blueprint: Blueprint, dataset: Dataset, run: Run) -> dict[str, Tensor]:
    """Fills in `run`, and returns the weights of its best epoch, but for those in `run.frozen`."""
    transfer = Transfer(blueprint, blueprint.start, run) if blueprint.start else None
    key = digest(
        {
            "data": dataset.training_digest(run.tasks),
            "model": blueprint.model.identity,
            "settings": blueprint.settings.model_dump(mode="json", exclude={"seeds", "tasks", "plugin", "init_from"}),
            "start": transfer and [transfer.start.about["checksum"], transfer.name],
            "loss": blueprint.loss and blueprint.loss.identity,
            "widths": [blueprint.widths, blueprint.step_widths, blueprint.attended, blueprint.columns_in_steps],
            "layouts": {name: layout.to_json() for name, layout in blueprint.layouts.items()},
            "classes": [[task, blueprint.task(task).kind, blueprint.classes[task]] for task in run.tasks],
            "links": [asdict(link) for link in blueprint.links],
            "seed": run.seed,
            "swaps": run.swaps,
            "left_out": run.left_out,
            "code": code_digest(__name__),
            # Unlike a vector, a trained network differs by more than rounding between these.
            "platform": [torch.device(dataset.device).type, str(torch.__version__)],
        }
    )
    label = f"{blueprint.model.name} on {', '.join(run.tasks)}, seed {run.seed}"
    model = blueprint.model.kind.__name__ if blueprint.model.plugin else blueprint.model.name
    name = " ".join([model, f"fold{run.fold} seed{run.seed}", *(f"without {one}" for one in run.left_out), *run.tasks])
    with use_entry("trainings", key, label, exclusive=True) as folder, curves(name, key) as draw:
        if finished := _finished(blueprint, folder / "finished.safetensors"):
            say("  Found in the cache, already trained.")
            draw(finished["run"]["history"])
            if transfer:
                transfer.not_loaded = finished["not_loaded"]
                transfer.tell()
        else:
            training = DialogueTraining(blueprint, dataset, run.tasks, run.seed, run.swaps, run.left_out, transfer)
            if transfer:
                transfer.tell()
            with _noting_divergence(folder / f"diverged-{digest(_device_name(dataset))}.txt"):
                (trainer := Trainer(training)).fit(folder / "scratch/checkpoint.safetensors", draw)
            finished = _finish(blueprint, dataset, run, trainer) | {"not_loaded": transfer and transfer.not_loaded}
            save_checkpoint(folder / "finished.safetensors", finished)
        remove(folder / "scratch")
    vars(run).update(finished["run"], started_from=transfer and transfer.record)
    return finished["weights"]


@contextmanager
def recalling_divergence() -> Iterator[None]:
    """For a search, whose replay must fail the same trials. Any other training tries again, as the cause may pass."""
    token = _RECALLS.set(True)
    try:
        yield
    finally:
        _RECALLS.reset(token)


@contextmanager
def _noting_divergence(note: Path) -> Iterator[None]:
    if _RECALLS.get() and note.exists():
        raise DivergedError(note.read_text(encoding="utf-8"))
    try:
        yield
    except DivergedError as error:
        write_text(note, str(error))
        raise


def _finished(blueprint: Blueprint, file: Path) -> dict[str, Any] | None:
    finished = load_checkpoint(file)
    frozen = finished and finished["run"]["frozen"]
    if frozen and not find_frozen(blueprint.model.kind.__name__, frozen.values()):
        say("  Its frozen weights have left the cache, so it is trained again.")
        return None
    return finished


def _finish(blueprint: Blueprint, dataset: Dataset, run: Run, trainer: Trainer) -> dict[str, Any]:
    class_weights = {
        task: trainer.module.heads.of(task).class_weights.tolist()
        for task in run.tasks
        if blueprint.settings.class_weighting and blueprint.classes[task]
        if task not in trainer.module.losses.own_tasks  # a user's loss gets no weights
    }
    del trainer.module.losses
    _calibrate(trainer.module, dataset, blueprint.settings.select_by, class_weights)
    weights = trainer.module.state_dict()
    # Only a plugin has pretrained weights.
    own = (name for name in weights if name.startswith("model.") and blueprint.model.plugin)
    frozen = {name: weights[name] for name in own if name not in trainer.best_weights}
    outcome = {
        "device": _device_name(dataset),
        "parameters": sum(weight.numel() for weight in trainer.module.parameters()),
        "best_epoch": trainer.best_epoch,
        "history": trainer.history,
        "class_weights": class_weights,
        "frozen": keep_frozen(blueprint.model.kind.__name__, frozen) if frozen else {},
    }
    return {"run": outcome, "weights": {name: one for name, one in weights.items() if name not in frozen}}


def pass_on_run(blueprint: Blueprint, dataset: Dataset, run: Run, class_weighting: float) -> dict[str, Tensor]:
    """As `train_run`, for the network that only hands on the answers of extractors with that `class_weighting`."""
    network, select_by = blueprint.build(run.tasks), blueprint.settings.select_by
    *firsts, total = accumulate((task.width for task in blueprint.tasks), initial=0)
    for name, first in zip(blueprint.settings.tasks, firsts, strict=True):
        if name in run.tasks:
            pass_on(network.heads.of(name), first, total, label_tensor(dataset.train_labels(name)), class_weighting)
            if class_weighting and blueprint.classes[name]:
                run.class_weights[name] = network.heads.of(name).class_weights.tolist()
    _calibrate(network.to(dataset.device), dataset, select_by, run.class_weights)
    run.device, run.untrained_dev_score = (
        _device_name(dataset),
        score_dev(dev_logits(network, dataset), select_by).score,
    )
    return network.cpu().state_dict()


def _device_name(dataset: Dataset) -> str:
    return "cpu" if dataset.device == "cpu" else torch.cuda.get_device_name(dataset.device)


def _calibrate(
    network: Network, dataset: Dataset, select_by: str | Sequence[str], class_weights: dict[str, list[float]]
) -> None:
    """What is chosen on dev once the epoch is: each task's temperature, and its thresholds.

    The temperature is for the logits without the class weights, and the thresholds for those with them.
    """
    for number, (task, logits, labels) in enumerate(dev_logits(network, dataset)):
        name, logits, labels = task.name, logits[task.labelled(labels)], labels[task.labelled(labels)]
        network.temperatures[number] = task.temperature(logits - np.log(class_weights.get(name, 1)), labels)
        outputs = task.outputs(logits / network.temperatures[number].item())
        thresholds = task.thresholds(outputs, labels, task.selection_measure(select_by))
        network.heads.of(name).thresholds.copy_(torch.from_numpy(thresholds))
