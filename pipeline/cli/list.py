"""`scmm list`: what can be chosen."""

from argparse import Namespace
from collections.abc import Iterator

from scmm.extractors.catalog import MODALITIES, built_in
from scmm.models.catalog import CATALOG
from scmm.pipeline.config.recipes import recipes
from scmm.pipeline.studies.plan import shipped_studies


def run(_: Namespace) -> None:
    print("\n".join(_lines()))


def _lines() -> Iterator[str]:
    for modality in MODALITIES:
        yield f"{modality}.extractor"
        for name, extractor in built_in(modality).items():
            yield _entry(name, extractor.summary)
            yield _entry("", f"width: {extractor.widths}; licence: {extractor.licence}")
        yield _entry("precomputed", "vectors from a file")
        yield _entry("plugin", "your own scmm.Extractor")
        yield ""
    yield "model.name (each written for scmm, under its MIT licence)"
    yield from (_entry(name, model.summary) for name, model in CATALOG.items())
    yield _entry("plugin", "your own scmm.Model")
    yield "\nscmm init DIR --recipe"
    yield from (_entry(name, recipe.summary) for name, recipe in recipes().items())
    yield "\nscmm study"
    yield from (_entry(name, study.summary) for name, study in shipped_studies().items())


def _entry(name: str, text: str) -> str:
    return f"  {name:<16}{text}"
