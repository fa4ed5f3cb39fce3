"""Text features for a manifest."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.fitting import fit_for_fold
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.extraction.runners import start_runner
from scmm.pipeline.extraction.vectors import Vectors, cached_vectors
from scmm.pipeline.features import write_features
from scmm.pipeline.folders import Folders
from scmm.pipeline.hashing import digest, path_digest
from scmm.pipeline.manifest import Manifest, Problem


def extract_text(choice: Choice, manifest: Manifest, folders: Folders, saved: Path) -> tuple[int, list[Problem]]:
    """Writes the feature file, and a fitted extractor's weights into `saved`.

    A row's vector is that of its text, followed by that of each of `text.columns`, or zeros where it has none.
    """
    rows = manifest.utterances
    columns = [[row.text for row in rows]]
    columns += [[row.extra.get(name, "") if row.text else "" for row in rows] for name in choice.section.columns]
    key_of = {text: digest(text) for column in columns for text in column if text}
    keys = [[key_of.get(text) for text in column] for column in columns]
    texts = {key: text for text, key in key_of.items()}

    def compute(fitted: Path | None, missing: list[str]) -> Iterator[list[Outcome]]:
        by_length = sorted(missing, key=lambda key: -len(texts[key]))  # a batch is padded to its longest
        return start_runner(choice, fitted).texts((key, texts[key]) for key in by_length)

    with ExitStack() as stack:
        folds: list[Vectors] = []
        for fold in range(manifest.fold_count if choice.is_fitted else 1):
            fitted = fit_for_fold(choice, manifest, fold, saved) if choice.is_fitted else None
            identity = {**choice.identity, "fitted": path_digest(fitted)} if fitted else choice.identity
            folds.append(stack.enter_context(cached_vectors(identity, choice.label)))
            folds[-1].fill(list(texts), partial(compute, fitted))
        causes = {key: cause for vectors in folds for key, cause in vectors.problems.items()}
        present = np.array([key is not None and key not in causes for key in keys[0]])
        if not present.any():
            raise ScmmError(f"No utterance has usable text: {next(iter(causes.values()), 'all are empty')}.")
        width = folds[0].width * len(columns)
        blocks = [map(np.hstack, zip(*map(vectors.blocks, keys), strict=True)) for vectors in folds]
        write_features(folders.features("text"), [row.id for row in rows], present, width, blocks)
    return width, [
        Problem(row.id, "text", causes[key] if key else "the text is empty")
        for row, key, usable in zip(rows, keys[0], present, strict=True)
        if not usable
    ]
