"""An extractor's vector for one fixed input, which shows a change of its output that no key can see.

A file that a plugin opens, or a library that one of its libraries uses, can change it so.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Span
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.messages import Job, Outcome, TextJob

KEY = "probe"
_TEXT = "Oh no, what have you done? I was so happy, and now I am sad, afraid and angry! 你说什么？Well, it's 42."
_TOLERANCE = 0.02  # of the vector's length; well above what another device rounds differently, even in bfloat16
_TOLERANCE_IN_INT8 = 0.25  # two processors can differ by as much as each does from float32


def take_probe(choice: Choice, run: Callable[[list[Any]], Iterable[list[Outcome]]]) -> np.ndarray | None:
    """None for an extractor that is random, or that cannot read made-up input."""
    try:
        first, second = (next(filter(None, list(run([_job(choice)]))))[0].vector for _ in range(2))
    except MemoryError:
        raise
    except Exception:  # the real input will show whether it is broken
        return None
    return None if second is None or has_moved(first, second) else first


def tolerance_of(choice: Choice) -> float:
    return _TOLERANCE_IN_INT8 if choice.is_in_int8 else _TOLERANCE


def has_moved(before: np.ndarray | None, after: np.ndarray | None, tolerance: float = _TOLERANCE) -> bool:
    """False where either is unknown."""
    if before is None or after is None:
        return False
    before, after = np.arcsinh(before), np.arcsinh(after)  # or a few huge values would hide the others
    return before.shape != after.shape or bool(np.linalg.norm(before - after) > tolerance * np.linalg.norm(before))


def _job(choice: Choice) -> Job | TextJob:
    """Saved models hold their probe's vector, so these inputs never change."""
    if choice.modality == "text":
        return TextJob([KEY], [Turn("Ann", _TEXT)] if choice.reads_dialogues else _TEXT)
    noise, time = np.random.RandomState(0).rand(24_000), np.arange(24_000) / 16_000  # its stream is frozen
    sound = 0.3 * np.sin(2 * np.pi * (150 + 60 * time) * time) + 0.1 * (noise - 0.5)
    frame = (256 * noise[:432]).astype(np.uint8).reshape(9, 16, 3).repeat(20, 0).repeat(20, 1)
    return Job(Path(KEY), {KEY: Span()}, [sound.astype(np.float32) if choice.modality == "audio" else frame])
