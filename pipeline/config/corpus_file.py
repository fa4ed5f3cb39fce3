"""The file of `--params`, with which `scmm score` and `scmm predict` read a corpus outside a workspace."""

from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.config.loading import read_yaml, validated


def read_corpus_section(path: Path, format: str | None = None) -> CorpusSection:
    """The file's other sections are not read. Its format is table, unless it or `format` says otherwise."""
    if not path.is_file():
        raise ScmmError(f"--params: there is no file {path}.")
    if not isinstance(settings := read_yaml(path), dict) or not isinstance(section := settings.get("corpus"), dict):
        raise ScmmError(f"{path} has no section corpus. Write, for example, `corpus: {{columns: {{text: Line}}}}`.")
    return validated(CorpusSection, section | {"format": format or section.get("format", "table")}, "corpus", str(path))
