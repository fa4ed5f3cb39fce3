"""The size of a study's page, and the time to write it, for variants that are made-up answers for MELD's tables.

    python -m benchmarks.study_page MELD [--variants N] [--seeds N] [--keep FOLDER]

The variants are outside ones with probabilities, so the page has no missing rates, costs or settings.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import measure
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import read_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meld", type=Path)
    parser.add_argument("--variants", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    root = options.meld.resolve()
    rows = [row for row in read_corpus(CorpusSection(), root, ("emotion",)).utterances if row.split != "train"]
    rows *= options.seeds
    classes, labels = np.unique([row.labels["emotion"] for row in rows], return_inverse=True)
    lines = pd.DataFrame({"id": [row.id for row in rows], "seed": np.arange(len(rows)) * options.seeds // len(rows)})
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        variants = {f"System {number}": {"predictions": f"{number}.csv"} for number in range(options.variants)}
        for number in range(options.variants):
            noise = np.random.default_rng(number).normal(size=(len(rows), len(classes)))
            odds = np.exp(noise + (1.5 + number / 50) * np.eye(len(classes))[labels])
            shares = pd.DataFrame(odds / odds.sum(1, keepdims=True), columns=classes).add_prefix("p.")
            lines.assign(prediction=classes[odds.argmax(1)]).join(shares).to_csv(folder / f"{number}.csv", index=False)
        settings = {"corpus": {"root": str(root)}, "evaluate": {"by": ["shift", "position", "length", "speaker"]}}
        (folder / "params.yaml").write_text(json.dumps(settings))
        (folder / "systems.yaml").write_text(json.dumps({"variants": variants}))
        cost = measure([sys.executable, "-m", "scmm", "study", "systems.yaml"], folder)
        size = (folder / "studies/systems/index.html").stat().st_size
    print(f"The page has {size / 1e6:.1f} MB. The study took {cost.seconds:.0f} s and {cost.peak_bytes / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
