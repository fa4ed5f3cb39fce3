"""Reads a corpus into a manifest, with no workspace around it."""

from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import assemble
from tests.workspace import write_table


def read_corpus(root, format="table", tasks=("emotion",), **settings):
    """The manifest, and the notes as one text."""
    manifest, notes = assemble(CorpusSection(format=format, **settings), root, tasks)
    return manifest, "\n".join(notes)


def read_rows(root, rows, **settings):
    write_table(root / "utterances.csv", rows)
    return read_corpus(root, **settings)
