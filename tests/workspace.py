"""Runs the stages in this process, on toy extractors and a tiny model unless a test says otherwise."""

import csv
import json
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from scmm.pipeline.artifacts.features import read_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import read_manifest, read_problems
from scmm.pipeline.config.loading import make_config, merged
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.runtime.resources import use_threads
from scmm.pipeline.stages import STAGES, run_stage

TOYS = Path(__file__).with_name("toy_extractors.py")
STEPS = str(TOYS.with_name("toy_steps.py"))
QUICK = {
    "text": {"extractor": "plugin", "plugin": {"file": str(TOYS), "name": "Words"}},
    "audio": {"extractor": "plugin", "plugin": {"file": str(TOYS), "name": "Sound"}},
    "video": {"extractor": "plugin", "plugin": {"file": str(TOYS), "name": "Picture"}},
    "model": {"scmm": {"width": 16, "biased_layers": 1}},
    "train": {"epochs": 2},
}
UNDRAWN = {"inline": "", "downloads": {}, "undrawn": ""}
NO_MEDIA = {"audio.extractor": "none", "video.extractor": "none"}


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def steps_by_row(features):
    return [features.steps.read(np.array([row])) for row in range(len(features.present))]


def text_rows(dialogues=12, turns=4):
    """A table whose text gives its emotion and mood away."""
    return [
        {
            "split": ("train", "train", "dev", "test")[dialogue % 4],
            "dialogue": f"d{dialogue}",
            "speaker": f"s{dialogue % 6}",
            "text": f"{emotion} word{dialogue} turn{turn}",
            "emotion": emotion,
            "mood": "good" if emotion == "joy" else "bad",
        }
        for dialogue in range(dialogues)
        for turn in range(turns)
        for emotion in [("joy", "anger", "fear")[(dialogue + turn) % 3]]
    ]


@contextmanager
def undrawn():
    """The report's charts are made but not drawn, and so t-SNE need not place the points of its maps."""
    unplaced = SimpleNamespace(fit_transform=lambda vectors: vectors[:, :2])
    with (
        patch("scmm.pipeline.report.report._saved", return_value=UNDRAWN),
        patch("sklearn.manifold.TSNE", return_value=unplaced),
    ):
        yield


@contextmanager
def _threads_kept():
    """Extraction takes a thread for each worker. In a process of its own, it would not leave them to training."""
    before = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else 1
    try:
        yield
    finally:
        use_threads(before)


class Workspace:
    def __init__(self, root):
        self.root, self.settings = root, QUICK
        self.folders = Folders(root / "data", root / "data/model", root / "results")

    def set(self, changes):
        """Keys may be dotted. Also writes params.yaml, for the command line."""
        self.settings = merged(self.settings, changes)
        (self.root / "params.yaml").write_text(render_params(self.config), encoding="utf-8")
        return self

    def table(self, rows, changes=NO_MEDIA):
        write_table(self.root / "corpus/utterances.csv", rows)
        return self.set({"corpus.format": "table", "corpus.root": str(self.root / "corpus"), **changes})

    def run(self, *stages, charts=False):
        """Drawing is most of a small evaluation's time, so the report has its charts only where a test asks."""
        for stage in stages or STAGES:
            with undrawn() if stage == "evaluate" and not charts else nullcontext(), _threads_kept():
                run_stage(stage, self.config, self.folders)
        return self

    @property
    def config(self):
        return make_config(self.settings)

    @property
    def manifest(self):
        return read_manifest(self.folders.manifest)

    @property
    def rows(self):
        return {row.id: row for row in self.manifest.utterances}

    @property
    def metrics(self):
        return json.loads((self.folders.results / "metrics.json").read_text())

    @property
    def predictions(self):
        return read_csv(self.folders.results / "predictions.csv")

    @property
    def weights(self):
        return {file.name: file.read_bytes() for file in (self.folders.model / "weights").iterdir()}

    def features(self, modality, fold=0):
        return read_features(self.folders.features(modality), list(self.rows), fold)

    def problems(self, source):
        return read_problems(self.folders.problems(source))
