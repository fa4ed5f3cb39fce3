"""Renders a page from the folder templates, with all text escaped and its style and script inside it."""

from base64 import b64encode
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from scmm.pipeline.storage.files import write_text
from scmm.pipeline.storage.hashing import digest

_TYPES = {".svg": "image/svg+xml", ".pdf": "application/pdf", ".csv": "text/csv"}


def write_page(path: Path, template: str, **content: Any) -> None:
    write_text(path, _environment().get_template(template).render(content))


@cache
def _environment() -> Environment:
    """It keeps the compiled templates, for a study's many pages."""
    loader = PackageLoader("scmm.pipeline.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"percent": lambda share: f"{100 * share:.1f}", "count": "{:,}".format, "short": short}
    pages.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return pages


def short(text: str, longest: int = 60) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def data_address(file: Path) -> str:
    """Its content as a link, so that a page needs nothing beside it."""
    return f"data:{_TYPES.get(file.suffix, 'text/plain')};base64,{b64encode(file.read_bytes()).decode()}"


def templates_digest() -> str:
    templates = files("scmm.pipeline.report").joinpath("templates").iterdir()
    return digest({one.name: one.read_text("utf-8") for one in templates})
