"""Whether a model still uses a second modality beside a fitted text extractor. Dev alone is scored.

    python -m benchmarks.overconfidence      # in a workspace with a fitted text extractor, after `dvc repro`

A corpus of text alone has no second modality, so a synthetic one stands in: the label, under noise.
"""

from pathlib import Path

import numpy as np

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.features import Features, read_features
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.regularisation import overconfidence
from scmm.pipeline.training.runs import train_run

SIGNAL = 1.5  # in deviations of the noise


def main() -> None:
    config, manifest, device = load_config(Path("params.yaml")), read_manifest(WORKSPACE.manifest), repeatable_device()
    task, text = (
        config.train.tasks[0],
        read_features(WORKSPACE.features("text"), [row.id for row in manifest.utterances]),
    )
    labels, classes = manifest.labels(task), {task: manifest.classes[task]}
    noisy = np.random.default_rng(0).standard_normal((len(labels), 32), np.float32)
    noisy[labels >= 0, labels[labels >= 0]] += SIGNAL
    both = {"text": text, "audio": Features(noisy, labels >= 0)}
    share = overconfidence(Dataset(manifest, both, [task], (), 0, device), "text", [task])
    cases = {
        "text alone": ({"text": text}, 0, 0),
        "both, no guard": (both, 0, 0),
        "both, modality dropout": (both, config.train.modality_dropout, 0),
        f"both, modality dropout and {share:.0%} of texts swapped": (both, config.train.modality_dropout, share),
    }
    lines = []
    for name, (features, dropout, swap) in cases.items():
        settings = config.train.model_copy(update={"tasks": (task,), "modality_dropout": dropout})
        widths = {modality: found.vectors.shape[1] for modality, found in features.items()}
        blueprint = Blueprint(choose_model(config.model), settings, widths, classes, ())
        dataset, runs = Dataset(manifest, features, [task], (), 0, device), []
        for seed in settings.seeds:
            runs.append(Run(0, seed, (task,), swap))
            train_run(blueprint, dataset, runs[-1])
        lines.append(
            f"| {name} | {100 * np.mean([run.history[run.best_epoch - 1]['dev_score'] for run in runs]):.1f} |"
        )
    print(f"| | dev {config.train.select_by} |\n|---|--:|", *lines, sep="\n")


if __name__ == "__main__":
    main()
