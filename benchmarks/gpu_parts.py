"""Epochs, fine-tuning and the speech encoders: a part of `python -m benchmarks.gpu`, and what the others share."""

import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.gpu_use import gpu_use
from benchmarks.training import (
    CLASSES,
    IEMOCAP,
    MELD,
    compare_models,
    largest_blueprint,
    make_blueprint,
    random_dataset,
    time_epoch,
    time_model,
)
from scmm.extractors.audio.wav2vec2 import Wav2Vec2
from scmm.extractors.audio.whisper import Whisper
from scmm.extractors.fitted import Examples, Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from scmm.models.catalog import MODELS
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.training.loop import Trainer
from tests.extractors import tiny

SMALL = {"train": (16, 100), "dev": (4, 20)}
EIGHTH = {"train": (128, 1_248), "dev": (14, 138)}  # of MELD
SMALL_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
WORDS = [f"word{number}" for number in range(1_000)]
PRECISIONS = ("float32", "bfloat16")


def random_bert(folder: Path, **sizes: int) -> Path:
    """As large as BERT-base but for its vocabulary, unless `sizes` says otherwise."""
    from transformers import BertConfig, BertModel, BertTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ":", *WORDS]
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    BertTokenizer({word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
    return folder


def random_examples(dialogues: int, turns: int) -> Examples:
    random = np.random.default_rng(dialogues)
    lengths = 1 + random.multinomial(turns - dialogues, random.dirichlet([3] * dialogues))
    spoken = [[Turn(WORDS[0], " ".join(random.choice(WORDS, 12))) for _ in range(length)] for length in lengths]
    return Examples(
        spoken,
        [SingleLabel(*task) for task in CLASSES.items()],
        [random.integers(len(names), size=turns) for names in CLASSES.values()],
    )


def on_pytorch(network: Any) -> Any:
    """Even on a CPU, so that a rehearsal takes the GPU's path and needs no ONNX Runtime."""
    with patch("scmm.extractors.video.network.ImageNetwork.suits_the_engine", False):
        network.start()
    return network


def random_speech_encoders(folder: Path, device: str) -> Iterator[Any]:
    """As large as whisper-base and wav2vec2-base, but on a CPU tiny."""
    import transformers

    transformers.utils.logging.disable_progress_bar()
    if device == "cpu":
        for kind in (Whisper, Wav2Vec2):
            yield kind(kind.Options(weights=getattr(tiny, kind.name)(folder / kind.name)), device)
        return
    sizes = {"d_model": 512, "encoder_attention_heads": 8, "decoder_attention_heads": 8, "encoder_ffn_dim": 2_048}
    whisper = transformers.WhisperConfig(**sizes, encoder_layers=6, decoder_layers=1)
    wav2vec2 = transformers.Wav2Vec2Config()
    for kind, config, front_end in (
        (Whisper, whisper, transformers.WhisperFeatureExtractor),
        (Wav2Vec2, wav2vec2, transformers.Wav2Vec2FeatureExtractor),
    ):
        for part in (transformers.AutoModel.from_config(config), front_end()):
            part.save_pretrained(folder / kind.name)
        yield kind(kind.Options(weights=folder / kind.name), device)


def scmm_epochs(device: str, folder: Path) -> None:
    iemocap, meld = (replace(size, splits=SMALL) if device == "cpu" else size for size in (IEMOCAP, MELD))
    largest = largest_blueprint(iemocap, **{"width": 52} if device == "cpu" else {})
    print("| SCMM | utterances | parameters | seconds an epoch | GPU, with the set-up |\n|---|--:|--:|--:|---|")
    for name, blueprint, size in (
        ("the paper's largest", largest, iemocap),
        ("default", make_blueprint("scmm", meld), meld),
    ):
        dataset, start = random_dataset(size, device), time.time()
        parameters, seconds = time_model(blueprint, dataset)
        print(
            f"| {name} | {size.splits['train'][1]:,} | {parameters:,} | {seconds:.3f} | {gpu_use(start, time.time())} |"
        )


def every_model(device: str, folder: Path) -> None:
    size = replace(MELD, splits={"train": (4, 12), "dev": (2, 6)} if device == "cpu" else EIGHTH)
    print(f"On {size.splits['train'][1]:,} utterances:\n")
    compare_models(MODELS, size, device, epochs=1)


def finetuning(device: str, folder: Path) -> None:
    splits, sizes = (SMALL, SMALL_BERT) if device == "cpu" else (EIGHTH, {})
    (train, dev), source = (random_examples(*size) for size in splits.values()), random_bert(folder, **sizes)
    print("| fine-tuning | turns | parameters | seconds an epoch | peak GB on the GPU |\n|---|--:|--:|--:|--:|")
    for precision in PRECISIONS:
        options = FinetunedOptions(weights=source, precision=precision)
        parameters, seconds = time_epoch(Trainer(Finetuned.trainable(options, train, dev, device)), epochs=1)
        print(f"| {precision} | {len(train.texts):,} | {parameters:,} | {seconds:.2f} | {_peak_memory(device)} |")


def speech(device: str, folder: Path) -> None:
    """Clips of 1 to 6 s, as in a conversation."""
    random, (count, seconds) = np.random.default_rng(0), (2, 0.1) if device == "cpu" else (64, 0.5)
    waveforms = [random.normal(0, 0.1, length).astype(np.float32) for length in random.integers(16_000, 96_000, count)]
    print("| encoder | clips a second, one at a time | batched by length | ratio |\n|---|--:|--:|--:|")
    for encoder in random_speech_encoders(folder, device):
        batch = list(map(encoder.preprocess, waveforms))
        alone, together = (
            count * calls_per_second(partial(_extract_all, encoder, batches), seconds)
            for batches in ([[clip] for clip in batch], [batch])
        )
        print(f"| {encoder.name} | {alone:,.1f} | {together:,.1f} | {together / alone:.2f} |")


def _extract_all(encoder: Any, batches: list[list[Any]]) -> None:
    for batch in batches:
        encoder.extract(batch)


def calls_per_second(work: Callable[[], object], seconds: float) -> float:
    work()  # warms up
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        work()
        calls += 1
    return calls / elapsed


def _peak_memory(device: str) -> str:
    """Since the last call."""
    if device == "cpu":
        return "none"
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return f"{peak / 1e9:.1f}"


def main() -> None:
    device, failed = repeatable_device(), []
    for benchmark in (scmm_epochs, every_model, finetuning, speech):
        try:
            benchmark(device, Path("encoders"))
        except Exception:  # the others still have something to tell
            traceback.print_exc()
            failed.append(benchmark.__name__)
        print()
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
