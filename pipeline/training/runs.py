"""One run of the dialogue model: trained, calibrated, and kept in the cache."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import remove
from scmm.pipeline.storage.hashing import code_digest, digest
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import selection_name
from scmm.pipeline.training.calibration import calibrate
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.dialogue_model import DialogueTraining
from scmm.pipeline.training.gates import NEARLY_CLOSED, measure_gates
from scmm.pipeline.training.loop import Trainer


def train_run(blueprint: Blueprint, dataset: Dataset, run: Run) -> dict[str, Tensor]:
    """Fills in `run`, and returns the weights of its best epoch."""
    key = digest(
        {
            "data": dataset.training_digest(run.tasks),
            "model": blueprint.model.identity,
            "settings": blueprint.settings.model_dump(mode="json", exclude={"seeds", "tasks", "plugin"}),
            "loss": blueprint.loss and blueprint.loss.identity,
            "widths": [blueprint.widths, blueprint.step_widths, blueprint.attended],
            "layouts": {name: layout.to_json() for name, layout in blueprint.layouts.items()},
            "classes": [[task, blueprint.task(task).kind, blueprint.classes[task]] for task in run.tasks],
            "links": [asdict(link) for link in blueprint.links],
            "seed": run.seed,
            "text_swap": run.text_swap,
            "gates": run.gates,
            "code": code_digest(__name__),
            # Unlike a vector, a trained network differs by more than rounding between these.
            "platform": [torch.device(dataset.device).type, str(torch.__version__)],
        }
    )
    label = f"{blueprint.model.name} on {', '.join(run.tasks)}, seed {run.seed}"
    with use_entry("trainings", key, label, exclusive=True) as folder:
        if finished := load_checkpoint(folder / "finished.safetensors"):
            say("  Found in the cache, already trained.")
        else:
            finished = _train(blueprint, dataset, run, folder / "scratch/checkpoint.safetensors")
            save_checkpoint(folder / "finished.safetensors", finished)
        remove(folder / "scratch")
    vars(run).update(finished["run"])
    return finished["weights"]


def train_gated(blueprint: Blueprint, dataset: Dataset, run: Run) -> tuple[Run, dict[str, Tensor]]:
    """Where a gate is nearly closed, the run is repeated without gates, and wins if it is clearly better on dev.

    The gates come from a linear model, which sees neither the order of steps nor what modalities tell only together.
    """
    gated = replace(run, gates=measure_gates(dataset, run.tasks))
    say(
        f"  Gates, by cross-validation on train: {', '.join(f'{name} {gate:g}' for name, gate in gated.gates.items())}."
    )
    weights = train_run(blueprint, dataset, gated)
    if min(gated.gates.values()) > NEARLY_CLOSED:
        return gated, weights
    say("  Once more without gates, in case they hide something.")
    open_weights = train_run(blueprint, dataset, run)
    measure = selection_name(map(blueprint.task, run.tasks), blueprint.settings.select_by)
    rows = sum(map(len, dataset.labelled_dialogues("dev", run.tasks)))
    standard_error = (gated.dev_score if measure == "mae" else 0.5) / math.sqrt(rows)  # at most, for a share
    opens = merit(measure, run.dev_score - gated.dev_score) > standard_error
    verdict = "the gates are dropped" if opens else "the gates stay"
    say(f"  Dev {measure} is {gated.dev_score:.4f} with gates and {run.dev_score:.4f} without, so {verdict}.")
    return (run, open_weights) if opens else (gated, weights)


def _train(blueprint: Blueprint, dataset: Dataset, run: Run, checkpoint: Path) -> dict[str, Any]:
    trainer = Trainer(
        DialogueTraining(blueprint, dataset, run.tasks, run.seed, run.text_swap, list(run.gates.values()))
    )
    trainer.fit(checkpoint)
    del trainer.module.losses
    calibrate(trainer.module, dataset, blueprint.settings.select_by)
    outcome = {
        "device": "cpu" if dataset.device == "cpu" else torch.cuda.get_device_name(dataset.device),
        "parameters": sum(weight.numel() for weight in trainer.module.parameters()),
        "best_epoch": trainer.best_epoch,
        "history": trainer.history,
    }
    return {"run": outcome, "weights": trainer.module.state_dict()}
