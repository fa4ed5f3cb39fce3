"""A language model of SmolLM2-135M's shape, frozen and with LoRA: a part of `python -m benchmarks.gpu`."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.gpu_parts import PRECISIONS, random_examples
from benchmarks.gpu_use import gpu_use
from benchmarks.training import CLASSES
from scmm.extractors.fitted import Examples
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.text.llm import Llm
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.training.loop import Trainer
from tests.extractors import tiny

SHAPE = {"hidden_size": 576, "num_hidden_layers": 30, "intermediate_size": 1_536}
SHAPE |= {"num_attention_heads": 9, "num_key_value_heads": 3, "head_dim": 64, "initializer_range": 0.02}
TOLERANCES = {"float32": 1e-3, "bfloat16": 0.25}  # of a vector's length, beside the CPU's in float32


def gradient(training: Any) -> np.ndarray:
    """Of the first batch, without dropout."""
    training.module.eval()
    sum(training.loss_terms(training.batches(1)[0]).values()).backward()
    adapters = (weight for weight in training.reader.parameters() if weight.grad is not None)
    return torch.cat([weight.grad.flatten() for weight in adapters]).cpu().numpy()


def row(work: str, precision: str, turns: int, run: Callable[[], object], error: float | None) -> bool:
    """Whether the error is one of rounding."""
    start = time.time()
    run()
    end, shown = time.time(), "" if error is None else f"{error:.1e}"
    print(f"| {work} | {precision} | {turns / (end - start):,.0f} | {gpu_use(start, end)} | {shown} |")
    return error is None or error < TOLERANCES[precision]


def difference(found: np.ndarray, expected: np.ndarray) -> float:
    return float((np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max())


def read_frozen(options: Callable[..., LlmOptions], few: Examples, many: Examples, device: str) -> list[bool]:
    expected, agree = np.vstack(Llm(options(), "cpu").extract(few.dialogues)), []
    for precision in PRECISIONS:
        llm = Llm(options(precision=precision), device)
        error = difference(np.vstack(llm.extract(few.dialogues)), expected)
        agree.append(row("frozen", precision, len(many.texts), partial(llm.extract, many.dialogues), error))
    return agree


def train_adapters(options: Callable[..., LlmOptions], few: Examples, some: Examples, device: str) -> list[bool]:
    on_cpu, on_device = (Llm.trainable(options(lora_rank=16), few, few, one) for one in ("cpu", device))
    on_device.module.load_state_dict(on_cpu.module.state_dict())  # each device draws other random numbers
    errors, agree = {"float32": difference(gradient(on_device), gradient(on_cpu))}, []
    for precision in PRECISIONS:
        trainer = Trainer(training := Llm.trainable(options(lora_rank=16, precision=precision), some, few, device))
        trainer.train_step(training.batches(1)[0])  # warms up
        agree.append(row("LoRA", precision, len(some.texts), partial(trainer.train_epoch, 1), errors.get(precision)))
    return agree


def main() -> None:
    device, few = repeatable_device(), random_examples(2, 6)
    many, some = (few, few) if device == "cpu" else (random_examples(100, 1_000), random_examples(8, 64))
    weights = tiny.language_model(Path("llm"), **{} if device == "cpu" else SHAPE)
    options = partial(LlmOptions, weights=weights, classes=CLASSES)
    print("A turn has about 130 tokens. The vectors, and the adapters' gradient, are compared with the CPU's.\n")
    print("| | precision | turns a second | GPU | difference, as a share of the length |\n|---|---|--:|---|--:|")
    if not all([*read_frozen(options, few, many, device), *train_adapters(options, few, some, device)]):
        sys.exit(f"The results differ from the CPU's by more than {TOLERANCES}.")


if __name__ == "__main__":
    main()
