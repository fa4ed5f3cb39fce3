"""Text features for a manifest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.pipeline.artifacts.features import write_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import SPLITS, Manifest, Problem
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.extraction.runners import start_runner
from scmm.pipeline.extraction.vectors import Vectors, cached_vectors
from scmm.pipeline.storage.hashing import digest, path_digest
from scmm.pipeline.training.fitting import fit_for_fold


@dataclass(frozen=True)
class TextVectors:
    """A row's vector is that of its text, followed by that of each of `text.columns`, or zeros where it has none."""

    vectors: Vectors
    keys: list[list[str | None]]  # by column, then by row

    @property
    def width(self) -> int:
        return self.vectors.width * len(self.keys)

    @property
    def causes(self) -> list[str | None]:
        """Why each row has no vector, or None."""
        return [self.vectors.problems.get(key) if key else "the text is empty" for key in self.keys[0]]

    def blocks(self) -> Iterator[np.ndarray]:
        return map(np.hstack, zip(*map(self.vectors.blocks, self.keys), strict=True))


def extract_text(choice: Choice, manifest: Manifest, folders: Folders, saved: Path) -> tuple[int, list[Problem]]:
    """Writes the feature file, and a fitted extractor's weights into `saved`."""
    rows = manifest.utterances
    with ExitStack() as stack:
        folds = []
        for fold in range(manifest.fold_count if choice.is_fitted else 1):
            fitted = fit_for_fold(choice, manifest, fold, saved) if choice.is_fitted else None
            folds.append(stack.enter_context(text_vectors(choice, manifest, fold, fitted)))
        causes = [next(filter(None, some), None) for some in zip(*(one.causes for one in folds), strict=True)]
        if all(causes):
            raise ScmmError(f"No utterance has usable text: {causes[0]}.")
        present, blocks = np.array([cause is None for cause in causes]), [one.blocks() for one in folds]
        write_features(folders.features("text"), [row.id for row in rows], present, folds[0].width, blocks)
    return folds[0].width, [Problem(row.id, "text", cause) for row, cause in zip(rows, causes, strict=True) if cause]


@contextmanager
def text_vectors(choice: Choice, manifest: Manifest, fold: int, fitted: Path | None) -> Iterator[TextVectors]:
    """From the cache, after computing what it lacks."""
    rows = manifest.utterances
    columns = [[row.text for row in rows]]
    columns += [[row.extra.get(name, "") if row.text else "" for row in rows] for name in choice.section.columns]
    key_of = {text: digest(text) for column in columns for text in column if text}
    keys = [[key_of.get(text) for text in column] for column in columns]
    texts = {key: text for text, key in key_of.items()}
    dialogues: list[tuple[list[str], list[Turn]]] = []
    if choice.reads_dialogues:
        keys[0], dialogues = _keys_in_context(manifest, fold)
        further = dict.fromkeys(key for column in keys[1:] for key in column if key)
        dialogues += [([key], [Turn("", texts[key])]) for key in further]

    def compute(missing: list[str]) -> Iterator[list[Outcome]]:
        runner = start_runner(choice, fitted)
        if choice.reads_dialogues:
            wanted = set(missing)
            return runner.dialogues(dialogue for dialogue in dialogues if not wanted.isdisjoint(dialogue[0]))
        by_length = sorted(missing, key=lambda key: -len(texts[key]))  # a batch is padded to its longest
        return runner.texts((key, texts[key]) for key in by_length)

    identity = {**choice.identity, "fitted": path_digest(fitted)} if fitted else choice.identity
    with cached_vectors(identity, choice.label) as vectors:
        vectors.fill(list(dict.fromkeys(key for column in keys for key in column if key)), compute)
        yield TextVectors(vectors, keys)


def _keys_in_context(manifest: Manifest, fold: int) -> tuple[list[str | None], list[tuple[list[str], list[Turn]]]]:
    """Each row's key, which covers its whole dialogue, and each dialogue's keys and turns."""
    keys: list[str | None] = [None] * len(manifest.utterances)
    dialogues = {}
    for dialogue in (dialogue for split in SPLITS for dialogue in manifest.dialogues(fold, split)):
        if spoken := [row for row in dialogue if manifest.utterances[row].text]:
            turns = [Turn(manifest.utterances[row].speaker, manifest.utterances[row].text) for row in spoken]
            whole = digest(turns)
            dialogues[whole] = ([f"{whole}.{turn}" for turn in range(len(turns))], turns)
            for row, key in zip(spoken, dialogues[whole][0], strict=True):
                keys[row] = key
    return keys, list(dialogues.values())
