"""A whole training: early stopping on dev, resumed from the cache and kept there."""

import time
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import code_digest, digest
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint
from scmm.pipeline.training.calibration import calibrate
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.trainer import Trainer, part_of

# Saving is skipped while it would take more than a fifth of the time, as for a huge model on a fast GPU.
_WORK_A_SAVE = 4
_FREE_SAVE = 0.5  # seconds


def train_run(blueprint: Blueprint, dataset: Dataset, run: Run) -> dict[str, Tensor]:
    """Fills in `run`, and returns the weights of its best epoch."""
    key = digest(
        {
            "data": dataset.training_digest(run.tasks),
            "model": blueprint.model.identity,
            "settings": blueprint.settings.model_dump(mode="json", exclude={"seeds", "tasks"}),
            "widths": blueprint.widths,
            "classes": [[task, blueprint.classes[task]] for task in run.tasks],
            "links": [asdict(link) for link in blueprint.links],
            "seed": run.seed,
            "text_swap": run.text_swap,
            "code": code_digest(__name__),
            # Unlike a vector, a trained network differs by more than rounding between these.
            "platform": [torch.device(dataset.device).type, str(torch.__version__)],
        }
    )
    label = f"{blueprint.model.name} on {', '.join(run.tasks)}, seed {run.seed}"
    with use_entry("trainings", key, label, exclusive=True) as folder:
        if finished := load_checkpoint(folder / "finished.safetensors"):
            weights, state = finished
            _recall(run, state)
            say("  Found in the cache, already trained.")
        else:
            weights = _train(blueprint, dataset, run, folder / "latest.safetensors")
            save_checkpoint(folder / "finished.safetensors", weights, asdict(run))
        (folder / "latest.safetensors").unlink(missing_ok=True)
    return weights


def _recall(run: Run, state: dict) -> None:
    for name in ("device", "parameters", "best_epoch", "history"):
        setattr(run, name, state[name])


def _train(blueprint: Blueprint, dataset: Dataset, run: Run, checkpoint: Path) -> dict[str, Tensor]:
    settings = blueprint.settings
    trainer = Trainer(blueprint, dataset, run.tasks, run.seed, run.text_swap)
    run.parameters = sum(weight.numel() for weight in trainer.network.parameters())
    run.device = "cpu" if dataset.device == "cpu" else torch.cuda.get_device_name(dataset.device)
    best: dict[str, Tensor] = {}
    if latest := load_checkpoint(checkpoint):
        trainer.restore(latest[0])
        best = part_of(latest[0], "best")
        _recall(run, latest[1])
        say(f"  Resuming after epoch {len(run.history)}.")
    unsaved_seconds = save_seconds = 0.0
    while len(run.history) < min(settings.epochs, run.best_epoch + settings.patience):
        epoch, started = len(run.history) + 1, time.perf_counter()
        loss = trainer.train_epoch(epoch)
        score, dev_loss = trainer.score_dev()
        seconds = time.perf_counter() - started
        run.history.append({"train_loss": loss, "dev_loss": dev_loss, "dev_score": score, "seconds": seconds})
        if not best or _is_better(run.history[-1], run.history[run.best_epoch - 1]):
            run.best_epoch = epoch
            best = {name: value.clone() for name, value in trainer.scored.state_dict().items()}
        unsaved_seconds += seconds
        if save_seconds < _FREE_SAVE or unsaved_seconds > _WORK_A_SAVE * save_seconds:
            started = time.perf_counter()
            save_checkpoint(checkpoint, trainer.state() | {f"best/{name}": best[name] for name in best}, asdict(run))
            unsaved_seconds, save_seconds = 0.0, time.perf_counter() - started
        mark = " *" * (run.best_epoch == epoch)
        say(f"  epoch {epoch:>3}  loss {loss:7.4f}  dev {settings.select_by} {score:.4f}  {seconds:.1f} s{mark}")
    trainer.scored.load_state_dict(best)
    calibrate(trainer.scored, dataset)
    return trainer.scored.state_dict()


def _is_better(epoch: dict[str, float], best: dict[str, float]) -> bool:
    """A small dev split often ties, and then a clearly lower loss decides."""
    if epoch["dev_score"] != best["dev_score"]:
        return epoch["dev_score"] > best["dev_score"]
    return epoch["dev_loss"] < best["dev_loss"] - 0.01
