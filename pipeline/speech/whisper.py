"""Whisper in 8 bits on CTranslate2, converted once from the weights that transformers reads."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.audio.whisper import Whisper, WhisperOptions
from scmm.extractors.pretrained import load_pretrained, load_processor, loading
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.resources import choose_device, requested_device, worker_count
from scmm.pipeline.speech.words import RATE, Hearing, Word
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import remove, replacing, write_text
from scmm.pipeline.storage.hashing import digest, library_versions, path_digest

DEFAULT_MODEL = "openai/whisper-small"
_CONVERSION = 2  # in the key of converted weights: raise it when the same ones are converted otherwise
_MOST_AT_ONCE = 8  # windows; each holds about 0.3 GB
_SHORTEST_TAIL = 0.4  # seconds
_MULTILINGUAL_VOCABULARY = 51_865  # tokens. A model of English alone has one fewer.
_CUBLAS = "libcublas.so.12"


def windows_at_once() -> int:
    return min(worker_count(), _MOST_AT_ONCE)


def weights_of(model: str) -> str:
    """What tells one set of weights from another: a commit, or a folder's content."""
    return path_digest(Path(model)) if Path(model).is_dir() else _from_the_hub(Whisper.pin, model).revision


def locate_whisper(model: str) -> Path:
    """The folder of its weights as transformers reads them, downloaded if need be."""
    return Path(model) if Path(model).is_dir() else _from_the_hub(Whisper.locate, model)


def language_code(language: str) -> str:
    """From a code or an English name."""
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    if language.lower() in _LANGUAGE_CODES:
        return language.lower()
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    if language.lower() not in TO_LANGUAGE_CODE:
        raise ScmmError(f'Whisper has no language "{language}". Give a code such as en or zh.')
    return TO_LANGUAGE_CODE[language.lower()]


class FastWhisper:
    """`windows_at_once` threads may call it together. They share one copy of the weights."""

    def __init__(self, model: str) -> None:
        """`model` is a name on Hugging Face or a folder."""
        # Or attention's buffers are mapped anew in every layer, which takes a quarter of the encoder's time.
        os.environ.setdefault("CT2_CPU_ALLOCATOR_CACHE_MB", "256")
        from faster_whisper import WhisperModel

        self.name, (kind, _, number) = model, _device().partition(":")
        key = digest([weights_of(model), _CONVERSION, library_versions(["ctranslate2"])])
        with use_entry("whisper", key, f"{model} in 8 bits", exclusive=True) as entry:
            folder, checksum = entry / "model", entry / "checksum.txt"
            if not (checksum.exists() and folder.is_dir() and checksum.read_bytes() == path_digest(folder).encode()):
                remove(folder)
                _convert(model, folder)
                write_text(checksum, path_digest(folder))
            self.model = WhisperModel(
                str(folder),
                kind,
                int(number or 0),
                "int8",
                cpu_threads=worker_count() // windows_at_once(),
                num_workers=windows_at_once(),
            )

    def check_language(self, language: str) -> None:
        """The library takes any model to know every language, and without its token decodes with none."""
        has_token = self.model.hf_tokenizer.token_to_id(f"<|{language}|>") is not None
        if not (has_token if self.model.model.is_multilingual else language == "en"):
            raise ScmmError(
                f'{self.name} does not know the language "{language}". '
                "Give another --language, or a --whisper that knows it, such as large-v3."
            )

    def detect_language(self, waveform: np.ndarray) -> str:
        return self.model.detect_language(waveform)[0] if self.model.model.is_multilingual else "en"

    def hear(self, waveform: np.ndarray, language: str | None) -> Hearing:
        """Up to 30 s, decoded greedily. Without a language, it is detected."""
        if language:
            self.check_language(language)
        segments, _ = self.model.transcribe(
            waveform,
            # With no language at all, it would run the encoder once more, only to detect one.
            language or "en",
            multilingual=self.model.model.is_multilingual and not language,
            beam_size=1,
            temperature=0,
            condition_on_previous_text=False,
            word_timestamps=True,
        )
        heard = []
        for segment in segments:
            heard.append([_word_of(one) for one in segment.words])
            # What follows the last word would be heard anew, at a window's cost, and so little gives "Thank you."
            if segment.end > len(waveform) / RATE - _SHORTEST_TAIL:
                break
        return heard


def _word_of(timed: Any) -> Word:
    return Word(timed.word, float(timed.start), float(timed.end), round(float(timed.probability), 3))


def _convert(model: str, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from transformers import WhisperProcessor

    source = locate_whisper(model)

    class Converter(TransformersConverter):
        def load_model(self, model_class: Any, *_: Any, **__: Any) -> Any:
            """The library's own would leave missing weights random."""
            loaded = load_pretrained(model_class, source, model)
            _mend_generation_config(loaded, processor.tokenizer.get_vocab())
            return loaded

    say(f"Converting {model} to 8 bits, which is done once.")
    processor = load_processor(WhisperProcessor, source, model)
    with replacing(target) as draft, loading(source, model):
        Converter(str(source)).convert(str(draft), quantization="int8")
        # Without these two, faster-whisper would fetch another model's in silence.
        processor.tokenizer.backend_tokenizer.save(str(draft / "tokenizer.json"))
        processor.feature_extractor.to_json_file(draft / "preprocessor_config.json")


def _mend_generation_config(model: Any, vocabulary: dict[str, int]) -> None:
    """CTranslate2 trusts it, and crashes on what distilled and fine-tuned models often have there."""
    from faster_whisper.tokenizer import _LANGUAGE_CODES

    config, layers, heads = model.generation_config, model.config.decoder_layers, model.config.decoder_attention_heads
    aligning = getattr(config, "alignment_heads", None)
    if not (aligning and all(0 <= layer < layers and 0 <= head < heads for layer, head in aligning)):
        config.alignment_heads = None  # they are a teacher's. The converter then takes the last half of the layers.
    if model.config.vocab_size >= _MULTILINGUAL_VOCABULARY and not getattr(config, "lang_to_id", None):
        tokens = (f"<|{code}|>" for code in _LANGUAGE_CODES)
        config.lang_to_id = {token: vocabulary[token] for token in tokens if token in vocabulary}


def _from_the_hub(get: Callable[[WhisperOptions], Any], model: str) -> Any:
    try:
        return get(WhisperOptions(model=model))
    except ScmmError as error:
        advice = str(error).replace("set whisper.weights in params.yaml to it", "give it as --whisper")
        raise ScmmError(advice) from error


def _device() -> str:
    """A GPU that was only found, and not asked for, is left to PyTorch if Whisper cannot use it."""
    if (device := choose_device()) == "cpu" or not (obstacle := _obstacle_to(device)):
        return device
    if requested_device():
        raise ScmmError(f"SCMM_DEVICE is {device}, but Whisper cannot run there: {obstacle} Or set it to cpu.")
    say(f"Whisper runs on the CPU: {obstacle}")
    return "cpu"


def _obstacle_to(gpu: str) -> str | None:
    import ctranslate2

    if not _load_cublas():
        return f"{_CUBLAS} is missing. For the GPU, run `pip install nvidia-cublas-cu12`."
    try:
        has_int8 = "int8" in ctranslate2.get_supported_compute_types("cuda", int(gpu.partition(":")[2] or 0))
    except (RuntimeError, ValueError) as error:  # a build without CUDA, or a driver that is too old
        return f'CTranslate2 says "{error}". For the GPU, fix that.'
    return None if has_int8 else "CTranslate2 has no 8-bit arithmetic for this GPU. Choose another."


def _load_cublas() -> bool:
    """CTranslate2 is built for CUDA 12, and PyTorch may bring only the libraries of CUDA 13."""
    copies = [_CUBLAS]
    with suppress(PackageNotFoundError):
        copies += [str(file.locate()) for file in files("nvidia-cublas-cu12") or () if file.name == _CUBLAS]
    for copy in copies:
        with suppress(OSError):
            ctypes.CDLL(copy)
            return True
    return False
