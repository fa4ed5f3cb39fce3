"""A table whose features are given as arrays."""

import json

import numpy as np

from tests.pipeline.formats.samples import precomputed

SPLITS = ("train", "dev", "test")


def with_vectors(workspace, labels, speakers=None, **vectors):
    """Each row is a dialogue, and the splits take turns."""
    rows = [
        {"id": f"r{row}", "split": SPLITS[row % 3], "speaker": speakers[row] if speakers else "", "emotion": label}
        for row, label in enumerate(labels)
    ]
    settings = {f"{name}.extractor": "none" for name in ("text", "audio", "video") if name not in vectors}
    for name, values in vectors.items():
        np.savez(workspace.root / f"{name}.npz", ids=[row["id"] for row in rows], features=values)
        settings |= precomputed(name, f"{name}.npz")
    return workspace.table(rows, settings)


def caveats(workspace):
    return " ".join(json.loads((workspace.folders.results / "metrics_by_seed.json").read_text())["caveats"])
