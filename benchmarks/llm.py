"""A language model that reads each dialogue once, beside a prompt for every turn: python -m benchmarks.llm

Both ways give each of MELD's dev turns the same vector. The separate prompts are sorted by length, batched with
little padding, and stop at the same layer. `--memory` compares the sum for a step of LoRA with a measurement.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tabulate import tabulate
from torch.nn.utils.rnn import pad_sequence
from transformers import LlamaConfig

from benchmarks.measuring import CHECKOUT
from scmm.extractors.fitted import Turn
from scmm.extractors.inference import inference
from scmm.extractors.llm.memory import Footprint, check_fits
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.llm.reader import tokens_at_once
from scmm.extractors.llm.tree import Tree
from scmm.extractors.text.llm import Llm
from scmm.pipeline.formats.tables import read_table
from scmm.pipeline.runtime.console import progress
from scmm.pipeline.runtime.resources import choose_device

EMOTIONS = ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise")
SIZES = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]
Prompt = tuple[list[int], range]  # its tokens, and where the turn's line lies


def load(device: str, **options: Any) -> Llm:
    return Llm(Llm.pin(LlmOptions(classes={"emotion": EMOTIONS}, **options)), device)


def read_dialogues(table: Path) -> list[list[Turn]]:
    dialogues: dict[str, list[Turn]] = {}
    for row in read_table(table, ["Dialogue_ID", "Speaker", "Utterance"]).rows:
        dialogues.setdefault(row["Dialogue_ID"], []).append(Turn(row["Speaker"], row["Utterance"]))
    return list(dialogues.values())


def separate_prompts(llm: Llm, dialogues: list[list[Turn]]) -> Iterator[Prompt]:
    parts = llm.reader.cutter.prompt
    for turns in dialogues:
        tokens = parts.header
        for turn in turns:
            start, tokens = len(tokens), tokens + parts.line(turn)
            yield tokens + parts.questions(turn)[0], range(start, len(tokens))


def read_separately(llm: Llm, prompts: list[Prompt]) -> np.ndarray:
    """Padding on the right needs no mask in a causal model, which leaves it the fastest attention."""
    waiting, vectors = sorted(range(len(prompts)), key=lambda number: -len(prompts[number][0])), {}
    with inference(llm.device), progress("a prompt a turn", len(prompts), "turn") as bar:
        while waiting:
            count = max(1, 2 * tokens_at_once(llm.device) // len(prompts[waiting[0]][0]))
            batch, waiting = waiting[:count], waiting[count:]
            tokens = pad_sequence([torch.tensor(prompts[number][0]) for number in batch], batch_first=True)
            network, inputs = llm.reader.network, {"input_ids": tokens.to(llm.device), "use_cache": False}
            found = network.decoder(**inputs)[0] if network.reads_last_layer else network.top.below(**inputs)
            for number, states in zip(batch, found.float().cpu(), strict=True):
                own, line = prompts[number]
                vectors[number] = torch.cat([states[line].mean(0), states[len(own) - 1]]).numpy()
            bar.update(len(batch))
    return np.array([vectors[number] for number in range(len(prompts))])


def compare_speed(llm: Llm, dialogues: list[list[Turn]]) -> None:
    """In parts that take turns, so that a machine's changing load falls on both ways alike."""
    clock = time.process_time if llm.device == "cpu" else time.perf_counter
    seconds, difference = np.zeros(2), 0.0
    llm.extract(dialogues[:1])
    for first in range(0, len(dialogues), llm.batch_size):
        some, started = dialogues[first : first + llm.batch_size], clock()
        once, between = np.vstack(llm.extract(some)), clock()
        apart = read_separately(llm, list(separate_prompts(llm, some)))
        seconds += between - started, clock() - between
        difference = max(difference, *np.linalg.norm(once - apart, axis=1) / np.linalg.norm(apart, axis=1))
    print(f"{llm.options.source} in {llm.options.precision} on {llm.device}, {sum(map(len, dialogues)):,} turns")
    print(f"Each dialogue once: {seconds[0]:.1f} s. A prompt a turn: {seconds[1]:.1f} s.")
    print(f"{seconds[1] / seconds[0]:.1f} times as fast. Vectors differ by at most {difference:.1e} of their length.")


def peak_of_a_step(model: str, precision: str, tokens: int, checkpoints: bool, device: str) -> tuple[float, int]:
    """Worked out, and measured by PyTorch's allocator: the weights, and the peak of a step of LoRA on all layers."""
    reader = load(device, model=model, precision=precision, lora_rank=16).reader
    if checkpoints:
        reader.network.checkpoint_activations()
    (tree := Tree()).grow(range(300, 300 + tokens), -1)
    adapters = [weight for weight in reader.parameters() if weight.requires_grad]
    for weight in adapters:  # as AdamW's moments are there from the second step on
        weight.moments = torch.zeros(2, *weight.shape, device=device)
    held = sum(weight.nbytes * (3 if weight.requires_grad else 1) for weight in reader.parameters())
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = reader.network.states(tree).mean()
        loss.backward()
    kind = "CPU" if device == "cpu" else "CUDA"
    changes = [one for one in profile.profiler.kineto_results.events() if one.name() == "[memory]"]
    sizes = [one.nbytes() for one in sorted(changes, key=lambda one: one.start_ns()) if one.device_type().name == kind]
    footprint = check_fits(Llm.locate(reader.options), reader.options, device)
    return footprint.training(tokens, checkpoints), held + int(np.cumsum(sizes).max())


def compare_memory(precision: str, tokens: int, device: str) -> None:
    lines = []
    for model, checkpoints in ((model, checkpoints) for model in SIZES for checkpoints in (False, True)):
        sizes = peak_of_a_step(model, precision, tokens, checkpoints, device)
        lines.append([model, tokens, checkpoints, *np.divide(sizes, 1e9)])
    footprint = Footprint.of(LlamaConfig(), LlmOptions(precision=precision, lora_rank=16))
    for count, checkpoints in ((count, checkpoints) for count in (1_024, 4_096) for checkpoints in (False, True)):
        lines.append(["Llama 2 7B", count, checkpoints, footprint.training(count, checkpoints) / 1e9, None])
    print(tabulate(lines, ("model", "tokens", "checkpoints", "worked out, GB", "measured"), "pipe", floatfmt=".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=CHECKOUT / "../shared/data/meld-labels/dev_sent_emo.csv")
    parser.add_argument("--model", default=SIZES[0])
    parser.add_argument("--layer", type=int, help="a low one is quicker, and both ways stop at it")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--memory", type=int, metavar="TOKENS", help="of one step")
    options, device = parser.parse_args(), choose_device()
    if options.memory:
        compare_memory(options.precision, options.memory, device)
    elif not options.table.is_file():
        parser.error(f"{options.table} is not a file. Name MELD's dev_sent_emo.csv.")
    else:
        llm = load(device, model=options.model, precision=options.precision, layer=options.layer)
        compare_speed(llm, read_dialogues(options.table))


if __name__ == "__main__":
    main()
