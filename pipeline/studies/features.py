"""Extracts the features of a study's runs, once for all that would get the same."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.resources import free_gpu_memory, make_cublas_repeat, on_threads
from scmm.pipeline.runtime.side_by_side import Workers
from scmm.pipeline.stages import run_stage
from scmm.pipeline.stages.extract import missing_fits
from scmm.pipeline.storage.entries import take_turn
from scmm.pipeline.storage.files import read_json, remove
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.linking import link
from scmm.pipeline.studies.runs import Label


def extract_all(prepared: Sequence[tuple[Config, Folders, Label]], workers: Workers) -> None:
    """Their encoders are all fitted first, since those can be side by side."""
    if not prepared:
        return
    make_cublas_repeat()  # so that this process can train after it has extracted, as a worker would
    workers.release()
    with on_threads(), ExitStack() as stack:
        fits: dict[str, Callable[[], None]] = {}
        for config, folders, label in prepared:
            with label.applied():
                for modality in filter(config.fitted_blocks, config.modalities):
                    for fit in stack.enter_context(missing_fits(config, folders, modality)):
                        fits.setdefault(fit.key, partial(label.call, fit))
        list(workers.run(list(fits.values()), shared=False))
    workers.release()
    for config, folders, label in prepared:
        for modality in MODALITIES:
            with on_threads(), label.applied(), _alone_with_its_extractors(folders, modality):
                run_stage(f"extract_{modality}", config, folders)
            free_gpu_memory()


def link_features(source: Folders, target: Folders) -> None:
    for modality in MODALITIES if source != target else ():
        for place in (Folders.features, Folders.extractor, Folders.problems):
            link(place(source, modality), place(target, modality))


def remove_features(folders: Folders) -> None:
    """They come back from the cache at once."""
    for path in (folders.features("text"), folders.extractor("text")):
        remove(path.parent)


@contextmanager
def _alone_with_its_extractors(folders: Folders, modality: str) -> Iterator[None]:
    """Two shards that computed one vector might round it differently, and so train on other features."""
    with ExitStack() as turns:
        fingerprint = read_json(folders.fingerprints / f"extract_{modality}.json")
        for identity in sorted(fingerprint.get("extractors", ()), key=digest):
            turns.enter_context(take_turn(identity, f"the {modality} features"))
        yield
