"""Fine-tunes a DialogueReader under a linear head a task, keeps the best epoch on dev, and resumes."""

import json
import math
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from sklearn.metrics import accuracy_score, f1_score
from torch import Tensor, nn

from scmm.errors import ScmmError
from scmm.extractors.finetuning.reader import DialogueReader, Window
from scmm.extractors.fitted import Examples, Fitting

_WARM_UP = 0.1
_HEAD_RATE = 1e-3
_BATCHES_A_POOL = 12  # windows are sorted by length within this many batches, for little padding
_SECONDS_BETWEEN_REPORTS = 30

Sample = tuple[Window, np.ndarray]  # with its own turns' labels, turns × tasks


def fine_tune(source: Path, options: Any, fitting: Fitting) -> None:
    tuner, checkpoint = Tuner(source, options, fitting), fitting.scratch / "latest.safetensors"
    scores, best = tuner.resume(checkpoint)
    while len(scores) < options.epochs:
        started, loss = time.perf_counter(), tuner.train_epoch(len(scores))
        scores.append(tuner.score_dev())
        if is_best := int(np.argmax(scores)) == len(scores) - 1:
            best = {name: weight.detach().to("cpu", copy=True) for name, weight in tuner.weights.items()}
        tuner.save(checkpoint, scores, best)
        fitting.report(
            f"  epoch {len(scores):>3}  loss {loss:.4f}  dev {options.select_by} {scores[-1]:.4f}  "
            f"{time.perf_counter() - started:.0f} s" + " *" * is_best
        )
    tuner.layers.load_state_dict(best, strict=False)
    try:
        tuner.reader.encoder.save_pretrained(fitting.folder)
    except SafetensorError as error:
        raise OSError(f"Cannot write to {fitting.folder} ({error}). Free some space and run again.") from error
    tuner.reader.tokenizer.save_pretrained(fitting.folder)
    (fitting.folder / "epochs.json").write_text(json.dumps({f"dev_{options.select_by}": scores}))


class _Dropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        if not self.training or not self.p or states.is_cuda:
            return super().forward(states)
        # Four draws from each random number, where PyTorch's own spends a fifth of a CPU's step on one each.
        draws = torch.empty(math.ceil(states.numel() / 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: states.numel()].view(states.shape).float().ge_((self.p - 0.5) * 2**16)
        return states * kept.div_(1 - self.p)


def _make_dropout_cheap(encoder: nn.Module) -> None:
    """Attention gets none, since on a CPU it rules out the fused kernel and doubles a step's time."""
    for module in list(encoder.modules()):
        if isinstance(dropout := getattr(module, "dropout", None), nn.Dropout):
            module.dropout = _Dropout(0 if type(module).__name__.endswith("Attention") else dropout.p)


def _layer_of(weight_name: str) -> int:
    """From 0, and -1 for the embeddings."""
    return int(match[1]) if (match := re.search(r"layers?\.(\d+)\.", weight_name)) else -1


def _freeze(encoder: Any, layers: int) -> None:
    if layers >= (depth := encoder.config.num_hidden_layers):
        raise ScmmError(f"text.finetuned.frozen_layers is {layers}, which leaves none of the {depth} to learn.")
    # Always the word vectors: a third of the weights, of which a corpus would touch few.
    encoder.get_input_embeddings().requires_grad_(False)
    for name, weight in encoder.named_parameters():
        if layers and _layer_of(name) < layers:
            weight.requires_grad_(False)


class Tuner:
    def __init__(self, source: Path, options: Any, fitting: Fitting) -> None:
        self.options, self.fitting, self.device = options, fitting, fitting.device
        torch.manual_seed(options.seed)
        self.reader = DialogueReader(source, options, self.device)
        _make_dropout_cheap(self.reader.encoder)
        self.heads = nn.ModuleList(nn.Linear(self.reader.width, len(one)) for one in fitting.train.classes.values())
        self.layers = nn.ModuleList([self.reader.encoder, self.heads]).to(self.device)
        _freeze(self.reader.encoder, options.frozen_layers)
        self.weights = {name: weight for name, weight in self.layers.named_parameters() if weight.requires_grad}
        self.optimizer = torch.optim.AdamW(self._groups(), fused=True)
        self.train, self.dev = self._samples(fitting.train), self._samples(fitting.dev)
        self.steps_an_epoch = math.ceil(len(self.train) / options.batch_size)
        self.class_weights = [self._class_weights(task) for task in fitting.train.classes]

    def train_epoch(self, epoch: int) -> float:
        """Its randomness depends on the seed and epoch alone, so a resumed run is the same."""
        random = np.random.default_rng([self.options.seed, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        self.layers.train()
        losses, reported = [], time.monotonic()
        for step, batch in enumerate(self._batches(random)):
            done = (epoch * self.steps_an_epoch + step + 0.5) / (self.options.epochs * self.steps_an_epoch)
            for group in self.optimizer.param_groups:
                group["lr"] = group["peak"] * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            self.optimizer.zero_grad()
            (batch_loss := self._loss(batch)).backward()
            losses.append(batch_loss.detach())
            nn.utils.clip_grad_norm_(self.weights.values(), 1.0, foreach=True)
            self.optimizer.step()
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                self.fitting.report(f"    step {step + 1:,} of {self.steps_an_epoch:,} in epoch {epoch + 1}")
        if not math.isfinite(loss := torch.stack(losses).mean().item()):
            raise ScmmError(f"The loss is not finite in epoch {epoch + 1}. Lower text.finetuned.learning_rate.")
        return loss

    @torch.no_grad()
    def score_dev(self) -> float:
        self.layers.eval()
        ordered, size = sorted(self.dev, key=lambda sample: sample[0].length), self.options.batch_size
        logits = [self._logits(ordered[first : first + size]) for first in range(0, len(ordered), size)]
        scores, average = [], self.options.select_by.removesuffix("_f1")
        for labels, parts in zip(np.concatenate([one for _, one in ordered]).T, zip(*logits, strict=True), strict=True):
            pair = labels[labels >= 0], torch.cat(parts).argmax(1).cpu().numpy()[labels >= 0]
            if len(pair[0]):
                scores.append(accuracy_score(*pair) if average == "accuracy" else f1_score(*pair, average=average))
        return float(np.mean(scores))

    def save(self, path: Path, scores: list[float], best: dict[str, Tensor]) -> None:
        tensors = {"scores": torch.tensor(scores, dtype=torch.float64)}
        for name, weight in self.weights.items():
            parts = {"now": weight.detach(), "best": best[name], **self.optimizer.state.get(weight, {})}
            tensors |= {f"{name}/{part}": value.cpu() for part, value in parts.items()}
        try:
            save_file(tensors, draft := path.with_suffix(".partial"))
        except SafetensorError as error:
            raise OSError(f"Cannot write {path} ({error}). Free some space and run again.") from error
        draft.replace(path)

    def resume(self, path: Path) -> tuple[list[float], dict[str, Tensor]]:
        """The dev score of each epoch so far, and the best one's weights."""
        try:
            tensors = load_file(path)
        except FileNotFoundError:
            return [], {}
        except SafetensorError:
            self.fitting.report(f"  {path} is damaged, so fine-tuning starts again.")
            return [], {}
        for name, weight in self.weights.items():
            weight.data.copy_(tensors[f"{name}/now"])
            parts = (part for part in ("step", "exp_avg", "exp_avg_sq") if f"{name}/{part}" in tensors)
            self.optimizer.state[weight] = {
                part: tensors[f"{name}/{part}"].to(self.device, copy=True) for part in parts
            }
        self.fitting.report(f"  Resuming after epoch {len(tensors['scores'])}.")
        return tensors["scores"].tolist(), {name: tensors[f"{name}/best"].clone() for name in self.weights}

    def _loss(self, batch: list[Sample]) -> Tensor:
        """Divided by the usual number of turns, so that one in a short dialogue counts as any other."""
        labels = torch.from_numpy(np.concatenate([some for _, some in batch]).T.copy()).to(self.device)
        terms = [
            nn.functional.cross_entropy(logits, some, weights, ignore_index=-1, reduction="none").sum()
            for logits, some, weights in zip(self._logits(batch), labels, self.class_weights, strict=True)
        ]
        return torch.stack(terms).mean() * self.steps_an_epoch / sum(map(len, self.fitting.train.dialogues))

    def _logits(self, batch: list[Sample]) -> list[Tensor]:
        with torch.autocast(torch.device(self.device).type, torch.bfloat16, self.options.precision == "bfloat16"):
            vectors = self.reader([window for window, _ in batch])
        return [head(nn.functional.dropout(vectors, 0.1, self.layers.training)) for head in self.heads]

    def _batches(self, random: np.random.Generator) -> list[list[Sample]]:
        size, shuffled = self.options.batch_size, [self.train[n] for n in random.permutation(len(self.train))]
        batches = []
        for first in range(0, len(shuffled), size * _BATCHES_A_POOL):
            pool = sorted(shuffled[first : first + size * _BATCHES_A_POOL], key=lambda sample: sample[0].length)
            batches += [pool[start : start + size] for start in range(0, len(pool), size)]
        return [batches[number] for number in random.permutation(len(batches))]

    def _samples(self, examples: Examples) -> list[Sample]:
        windows = [window for dialogue in examples.dialogues for window in self.reader.windows(dialogue)]
        ends = np.cumsum([len(window.turns) - window.repeated for window in windows])
        labels = np.split(np.stack(list(examples.labels.values()), axis=1), ends[:-1])
        if samples := [sample for sample in zip(windows, labels, strict=True) if (sample[1] >= 0).any()]:
            return samples
        raise ScmmError("Fine-tuning needs rows with both text and a label, in train and in dev.")

    def _class_weights(self, task: str) -> Tensor:
        labels = self.fitting.train.labels[task]
        counts = np.bincount(labels[labels >= 0], minlength=len(self.fitting.train.classes[task])).clip(min=1)
        weights = counts ** -float(self.options.class_weighting)
        return torch.tensor(weights / np.average(weights, weights=counts), dtype=torch.float32, device=self.device)

    def _groups(self) -> list[dict[str, Any]]:
        groups: dict[tuple[float, float], list[Tensor]] = {}
        depth = self.reader.encoder.config.num_hidden_layers
        for name, weight in self.weights.items():
            rate = self.options.learning_rate * self.options.layer_decay ** (depth - 1 - _layer_of(name))
            is_head = name.startswith("1.")
            groups.setdefault((_HEAD_RATE if is_head else rate, 0.01 * (weight.ndim > 1)), []).append(weight)
        return [{"params": some, "peak": rate, "weight_decay": decay} for (rate, decay), some in groups.items()]
