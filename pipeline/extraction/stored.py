"""What the extract stages have stored, as training, evaluation and a loader read it: features, and raw input."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import Features, read_features, with_raw
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.raw import RawInput
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.extraction.featurizer import RawSource
from scmm.pipeline.extraction.saving import raw_record, restore_raw
from scmm.pipeline.runtime.environment import in_workspace


@contextmanager
def open_features(
    corpus: CorpusSection, manifest: Manifest, folders: Folders, modalities: Iterable[str], extractors: Path
) -> Iterator[Callable[[int], dict[str, Features]]]:
    """A fold's, by modality, with any raw input that the folder `extractors` has a record of."""
    ids, files = [row.id for row in manifest.utterances], {name: folders.features(name) for name in modalities}
    read_raw = {name: read_features(file, ids) for name, file in files.items() if raw_record(extractors / name)}
    with open_raw(corpus, manifest, extractors, read_raw) as raw:
        yield lambda fold: with_raw({name: read_features(file, ids, fold) for name, file in files.items()}, raw)


@contextmanager
def open_raw(
    corpus: CorpusSection, manifest: Manifest, extractors: Path, features: Mapping[str, Features]
) -> Iterator[dict[str, RawInput]]:
    """For the modalities of `features` that the folder `extractors` has a raw record of.

    The features say which rows have it. What the cache has lost of those is decoded again.
    """
    with ExitStack() as stack:

        @cache
        def root() -> Path:
            if not (path := in_workspace(corpus.root)).exists() and not manifest.synthetic:
                raise ScmmError(f"The model reads raw clips, which are neither in the cache nor at {path}. Add them.")
            return stack.enter_context(corpus_folder(corpus))

        inputs = {}
        for modality, own in features.items():
            if spec := restore_raw(modality, extractors / modality):
                rows = set(np.flatnonzero(own.present).tolist())
                part = stack.enter_context(RawSource(spec).read(manifest, root, only=rows))
                for row in np.flatnonzero(own.present & ~part.present):
                    name = manifest.utterances[row].id
                    cause = next((f" ({one.cause})" for one in part.problems if one.id == name), "")
                    raise ScmmError(
                        f"The {modality} of {name} was usable in extract_{modality}, and now is not{cause}. "
                        f"Run `dvc repro` again, or else `dvc repro --force extract_{modality}`."
                    )
                inputs[modality] = part.input
        yield inputs
