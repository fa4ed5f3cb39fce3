"""`precision: int8` beside float32: the speed, the cosine, and what a linear classifier loses.

    python -m benchmarks.int8 MELD text sbert [MODEL]
    python -m benchmarks.int8 MELD video densenet [MODEL] --task speaker

The classifier is cross-validated over the dialogues of train and dev. It never reads test.
"""

import argparse
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measuring import measure
from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.storage.files import write_json

PENALTIES, FOLDS = (10, 100, 1_000), 5
ROWS = 20_000  # the folds are drawn again until this many predictions are made, or a small corpus would be all luck
SPEAKERS = 6


def extract(work: Path, options: argparse.Namespace, precision: str) -> tuple[float, np.ndarray]:
    block = {"precision": precision} | ({"model": options.model} if options.model else {})
    settings = {name: {"extractor": "none"} for name in MODALITIES}
    settings[options.modality] = {"extractor": options.extractor, options.extractor: block}
    write_json(work / "params.yaml", settings | {"corpus": {"format": "meld", "root": str(options.meld.absolute())}})
    for stage in ("prepare", f"extract_{options.modality}"):
        command = [sys.executable, "-m", "scmm", "stage", stage]
        cost = measure(command, work, SCMM_CACHE=str(work / "cache"), SCMM_DEVICE="cpu")
    return cost.seconds, load_file(work / f"data/features/{options.modality}.safetensors")["features"]


def linear_score(vectors: np.ndarray, labels: np.ndarray, dialogues: np.ndarray) -> float:
    """Weighted F1, at the best penalty."""

    def score(penalty: float, seed: int) -> float:
        model = make_pipeline(StandardScaler(), LogisticRegression(C=1 / penalty, max_iter=100))
        folds = GroupKFold(FOLDS, shuffle=True, random_state=seed)
        predicted = cross_val_predict(model, vectors, labels, groups=dialogues, cv=folds)
        return f1_score(labels, predicted, average="weighted")

    seeds = range(min(10, max(1, ROWS // len(labels))))
    return 100 * max(float(np.mean([score(penalty, seed) for seed in seeds])) for penalty in PENALTIES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meld", type=Path)
    parser.add_argument("modality", choices=("text", "video"))
    parser.add_argument("extractor")
    parser.add_argument("model", nargs="?")
    parser.add_argument("--task", choices=("emotion", "speaker"), default="emotion")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as name:
        (slow, exact), (fast, rounded) = (extract(Path(name), options, one) for one in ("float32", "int8"))
        rows = read_manifest(Path(name, "data/manifest.parquet")).utterances
    labels = np.array([row.speaker if options.task == "speaker" else row.labels["emotion"] for row in rows])
    common = [label for label, _ in Counter(labels).most_common(SPEAKERS if options.task == "speaker" else None)]
    kept = exact.any(1) & np.isin(labels, common) & np.array([row.split != "test" for row in rows])
    exact, rounded, dialogues = exact[kept], rounded[kept], np.array([row.dialogue for row in rows])[kept]
    cosines = (exact * rounded).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rounded, axis=1)
    scores = (linear_score(vectors, labels[kept], dialogues) for vectors in (exact, rounded))
    print(f"{kept.sum():,} rows. float32 took {slow:.0f} s, and int8 {fast:.0f} s: {slow / fast:.2f}×.")
    print(f"Cosine: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}, {np.mean(cosines < 0.98):.2%} < 0.98.")
    print("Weighted F1 for {}: {:.2f} in float32, {:.2f} in int8.".format(options.task, *scores))


if __name__ == "__main__":
    main()
