"""The benchmarks that `python -m benchmarks.gpu` runs, each in its own process. On the CPU they are small."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.training import CLASSES, IEMOCAP, LARGEST, MELD, compare_models, time_epoch, time_largest
from scmm.extractors.audio.wav2vec2 import Wav2Vec2
from scmm.extractors.audio.whisper import Whisper
from scmm.extractors.fitted import Examples, Turn
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from scmm.extractors.video.timm import Timm, TimmOptions
from scmm.models.catalog import MODELS
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.training.loop import Trainer

SMALL = {"train": (16, 100), "dev": (4, 20)}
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


def random_image_network(name: str, folder: Path, device: str, precision: str) -> Timm:
    import timm

    torch.manual_seed(0)
    torch.save(timm.create_model(name).state_dict(), weights := folder / f"{name}.pth")
    return on_pytorch(Timm(TimmOptions(model=name, weights=weights, precision=precision), device))


def on_pytorch(network: Any) -> Any:
    """Even on a CPU, so that a rehearsal takes the GPU's path and needs no ONNX Runtime."""
    with patch("scmm.extractors.video.network.ImageNetwork.suits_the_engine", False):
        network.start()
    return network


def random_speech_encoders(folder: Path, device: str) -> Iterator[Any]:
    """As large as whisper-base and wav2vec2-base, but on a CPU one layer deep."""
    import transformers

    transformers.utils.logging.disable_progress_bar()
    sizes = {"d_model": 512, "encoder_attention_heads": 8, "decoder_attention_heads": 8, "encoder_ffn_dim": 2_048}
    whisper = transformers.WhisperConfig(**sizes, encoder_layers=1 if device == "cpu" else 6, decoder_layers=1)
    wav2vec2 = transformers.Wav2Vec2Config(num_hidden_layers=1 if device == "cpu" else 12)
    for kind, config, front_end in (
        (Whisper, whisper, transformers.WhisperFeatureExtractor),
        (Wav2Vec2, wav2vec2, transformers.Wav2Vec2FeatureExtractor),
    ):
        for part in (transformers.AutoModel.from_config(config), front_end()):
            part.save_pretrained(folder / kind.name)
        yield kind(kind.Options(weights=folder / kind.name), device)


def training(device: str, folder: Path) -> None:
    if device == "cpu":
        compare_models(MODELS, replace(MELD, splits=SMALL), device)
        time_largest(replace(IEMOCAP, splits=SMALL), LARGEST | {"width": 52}, device)
    else:
        compare_models(MODELS, MELD, device)
        time_largest(IEMOCAP, LARGEST, device)


def finetuning(device: str, folder: Path) -> None:
    splits, sizes = (SMALL, SMALL_BERT) if device == "cpu" else (MELD.splits, {})
    (train, dev), source = (random_examples(*size) for size in splits.values()), random_bert(folder, **sizes)
    print("| precision | turns | parameters | seconds an epoch | peak GB on the GPU |\n|---|--:|--:|--:|--:|")
    for precision in PRECISIONS:
        options = FinetunedOptions(weights=source, precision=precision)
        parameters, seconds = time_epoch(Trainer(Finetuned.trainable(options, train, dev, device)), epochs=1)
        print(f"| {precision} | {len(train.texts):,} | {parameters:,} | {seconds:.2f} | {_peak_memory(device)} |")


def images(device: str, folder: Path) -> None:
    """A worker resizes decoded frames. The network's time includes the copies to the device and back."""
    frame, threads = (
        np.random.default_rng(0).integers(256, size=(720, 1280, 3), dtype=np.uint8),
        torch.get_num_threads(),
    )
    batch_size, seconds = (1, 0.1) if device == "cpu" else (None, 3)
    print("| network | precision | frames a second | 720p frames a core resizes | cores to feed it |")
    print("|---|---|--:|--:|--:|")
    for name in ("resnet18", "densenet121"):
        for precision in PRECISIONS:
            network = random_image_network(name, folder, device, precision)
            torch.set_num_threads(1)
            resized = _calls_per_second(partial(network.preprocess, frame), seconds)
            torch.set_num_threads(threads)
            batch = [network.preprocess(frame)] * (batch_size or network.batch_size)
            extracted = len(batch) * _calls_per_second(partial(network.extract, batch), seconds)
            print(f"| {name} | {precision} | {extracted:,.1f} | {resized:,.0f} | {extracted / resized:.1f} |")


def speech(device: str, folder: Path) -> None:
    """Clips of 1 to 6 s, as in a conversation."""
    random, (count, seconds) = np.random.default_rng(0), (2, 0.1) if device == "cpu" else (64, 3)
    waveforms = [random.normal(0, 0.1, length).astype(np.float32) for length in random.integers(16_000, 96_000, count)]
    print("| encoder | clips a second, one at a time | batched by length | ratio |\n|---|--:|--:|--:|")
    for encoder in random_speech_encoders(folder, device):
        batch = list(map(encoder.preprocess, waveforms))
        alone, together = (
            count * _calls_per_second(partial(_extract_all, encoder, batches), seconds)
            for batches in ([[clip] for clip in batch], [batch])
        )
        print(f"| {encoder.name} | {alone:,.1f} | {together:,.1f} | {together / alone:.2f} |")


def _extract_all(encoder: Any, batches: list[list[Any]]) -> None:
    for batch in batches:
        encoder.extract(batch)


def _calls_per_second(work: Callable[[], object], seconds: float) -> float:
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[sys.argv[1]](repeatable_device(), Path(scratch))
