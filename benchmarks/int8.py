"""`precision: int8` beside float32: the speed, the cosine, and what a linear classifier loses.

    python -m benchmarks.int8 MELD text sbert [MODEL]
    python -m benchmarks.int8 MELD video densenet [MODEL]

The classifier is cross-validated over the dialogues of train and dev. It never reads test. Pictures say little
of emotion, so for video it also tells the commonest speakers apart.
"""

import argparse
import sys
import tempfile
import warnings
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measuring import measure
from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.storage.files import write_json
from scmm.pipeline.targets.measures import class_scores, weighted_f1

PENALTIES, FOLDS = (10, 100, 1_000), 5
ROWS = 20_000  # the folds are drawn again until this many predictions are made, or a small corpus would be all luck
SPEAKERS, RESAMPLES = 6, 1_000


def extract(work: Path, options: argparse.Namespace, precision: str) -> tuple[float, np.ndarray]:
    block = {"precision": precision} | ({"model": options.model} if options.model else {})
    settings = {name: {"extractor": "none"} for name in MODALITIES}
    settings[options.modality] = {"extractor": options.extractor, options.extractor: block}
    write_json(work / "params.yaml", settings | {"corpus": {"format": "meld", "root": str(options.meld.absolute())}})
    for stage in ("prepare", f"extract_{options.modality}"):
        command = [sys.executable, "-m", "scmm", "stage", stage]
        cost = measure(command, work, SCMM_CACHE=str(work / "cache"), SCMM_DEVICE="cpu")
    return cost.seconds, load_file(work / f"data/features/{options.modality}.safetensors")["features"]


def confusions(vectors: np.ndarray, labels: np.ndarray, dialogues: np.ndarray) -> np.ndarray:
    """Dialogues × true × predicted, at the best penalty. Labels and dialogues are numbers from 0."""

    def count(penalty: float) -> np.ndarray:
        counts = np.zeros((dialogues.max() + 1, labels.max() + 1, labels.max() + 1))
        for seed in range(min(10, max(1, ROWS // len(labels)))):
            model = make_pipeline(StandardScaler(), LogisticRegression(C=1 / penalty, max_iter=100))
            folds = GroupKFold(FOLDS, shuffle=True, random_state=seed)
            predicted = cross_val_predict(model, vectors, labels, groups=dialogues, cv=folds)
            np.add.at(counts, (dialogues, labels, predicted), 1)
        return counts

    return max(map(count, PENALTIES), key=score)


def score(by_dialogue: np.ndarray) -> float:
    counts = by_dialogue.sum(0)
    return 100 * float(weighted_f1(class_scores(counts.diagonal(), counts.sum(1), counts.sum(0))))


def compare_scores(
    task: str, exact: np.ndarray, rounded: np.ndarray, labels: np.ndarray, dialogues: np.ndarray
) -> None:
    numbers = [np.unique(names, return_inverse=True)[1] for names in (labels, dialogues)]
    before, after = (confusions(vectors, *numbers) for vectors in (exact, rounded))
    resamples = np.random.default_rng(0).integers(len(before), size=(RESAMPLES, len(before)))
    low, high = np.percentile([score(after[some]) - score(before[some]) for some in resamples], (2.5, 97.5))
    scores = f"{score(before):.2f} in float32, {score(after):.2f} in int8"
    print(
        f"Weighted F1 for {task}, on {len(labels):,} rows: {scores}. 95% CI of the change: {low:+.2f} to {high:+.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meld", type=Path)
    parser.add_argument("modality", choices=("text", "video"))
    parser.add_argument("extractor")
    parser.add_argument("model", nargs="?")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as name:
        (slow, exact), (fast, rounded) = (extract(Path(name), options, one) for one in ("float32", "int8"))
        rows = read_manifest(Path(name, "data/manifest.parquet")).utterances
    kept = exact.any(1) & np.array([row.split != "test" for row in rows])
    exact, rounded, rows = exact[kept], rounded[kept], list(compress(rows, kept))
    cosines = (exact * rounded).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rounded, axis=1)
    print(f"float32 took {slow:.0f} s, and int8 {fast:.0f} s: {slow / fast:.2f}×.")
    print(f"Cosine: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}, {np.mean(cosines < 0.98):.2%} < 0.98.")
    dialogues, speakers = np.array([row.dialogue for row in rows]), np.array([row.speaker for row in rows])
    compare_scores("emotion", exact, rounded, np.array([row.labels["emotion"] for row in rows]), dialogues)
    if options.modality == "video":
        common = np.isin(speakers, [name for name, _ in Counter(speakers).most_common(SPEAKERS)])
        compare_scores("speaker", exact[common], rounded[common], speakers[common], dialogues[common])


if __name__ == "__main__":
    main()
