"""Finds the folder that `corpus.root` stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.config.corpus_section import DEMO_ROOT, CorpusSection
from scmm.pipeline.formats.archive import SUFFIXES, unpacked
from scmm.pipeline.runtime.environment import in_workspace


@contextmanager
def corpus_folder(settings: CorpusSection) -> Iterator[Path]:
    root = in_workspace(settings.root)
    if settings.root == DEMO_ROOT and not root.exists():
        from scmm.pipeline.corpora.demo import generate_demo

        generate_demo(root)
    if not root.exists():
        raise ScmmError(
            f"params.yaml, corpus.root: {root} does not exist. To work without the corpus, run `dvc pull`, and keep "
            "the section corpus as dvc.lock has it."
        )
    if root.is_dir():
        yield root
    elif root.name.lower().endswith(SUFFIXES):
        with unpacked(root) as folder:
            yield folder
    else:
        raise ScmmError(f"params.yaml, corpus.root: {root} is a file. Name the corpus's folder, or its .tar.gz.")
