"""Raw input on its way to a model. It follows `Batch.present`, so that what is withheld or dropped stays unseen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from scmm.models.contract import Batch

RAW_FIELDS = {"text": "text", "audio": "waveforms", "video": "frames"}  # of a batch, by modality


def blank(modality: str) -> str | None:
    return "" if modality == "text" else None


def raw_fields(batch: Batch, change: Callable[[str, list[list[Any]]], list[list[Any]]]) -> dict[str, Any]:
    """Those that the batch has, by their names. `change` is given each one's modality and content."""
    return {field: change(name, lines) for name, field in RAW_FIELDS.items() if (lines := getattr(batch, field))}


def without_absent(batch: Batch) -> Batch:
    def masked(modality: str, lines: list[list[Any]]) -> list[list[Any]]:
        return [
            [value if is_present else blank(modality) for value, is_present in zip(*pair, strict=True)]
            for pair in zip(lines, batch.present[modality].tolist(), strict=True)
        ]

    return replace(batch, **changes) if (changes := raw_fields(batch, masked)) else batch
