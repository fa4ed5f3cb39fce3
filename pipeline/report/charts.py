"""Turns numbers into the coordinates and shades that the report's template draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# Okabe and Ito's colours, which people with colour blindness tell apart, and then Tol's.
COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#0072b2", "#56b4e9", "#882255", "#999933", "#332288", "#777777")
WIDTH, HEIGHT = 420, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 12, 10, 24
_MAX_CURVE_POINTS = 200
_MAX_TSNE_POINTS = 1_000


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def line_chart(curves: Sequence[Sequence[float]], marked: Sequence[int]) -> dict[str, Any]:
    """Each curve has one value per epoch, and a dot at its `marked` epoch."""
    low, high = min(map(min, curves)), max(map(max, curves))
    low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
    epochs = max(2, *map(len, curves))

    def x_of(epoch: float) -> float:
        return round(_LEFT + (epoch - 1) / (epochs - 1) * (WIDTH - _LEFT - _RIGHT), 1)

    def y_of(value: float) -> float:
        return round(_TOP + (high - value) / (high - low) * (HEIGHT - _TOP - _BOTTOM), 1)

    def points(curve: Sequence[float]) -> str:
        shown = np.unique(np.linspace(1, len(curve), _MAX_CURVE_POINTS).round().astype(int))
        return " ".join(f"{x_of(epoch)},{y_of(curve[epoch - 1])}" for epoch in shown)

    return {
        "curves": [
            {"points": points(curve), "dot": (x_of(epoch), y_of(curve[epoch - 1])), "colour": colour_of(number)}
            for number, (curve, epoch) in enumerate(zip(curves, marked, strict=True))
        ],
        "levels": [
            (y_of(value), f"{value:.3f}" if high - low < 0.1 else f"{value:.2f}") for value in np.linspace(low, high, 4)
        ],
        "epochs": [(x_of(epoch), epoch) for epoch in np.unique(np.linspace(1, epochs, 6).round().astype(int))],
        "left": _LEFT,
        "right": WIDTH - _RIGHT,
    }


def tsne(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """t-SNE of a seeded sample: its rows, and their coordinates in a square of 100. None if there is nothing to see."""
    from sklearn.manifold import TSNE

    rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[:_MAX_TSNE_POINTS])
    if vectors.shape[1] < 2 or len(np.unique(vectors[rows], axis=0)) < 10:
        return None
    points = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(vectors[rows])
    return rows, (3 + 94 * (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)).astype(float).round(1)
