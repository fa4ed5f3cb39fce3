"""Renders a page from the folder templates, with all text escaped and its style and script inside it."""

from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from scmm.pipeline.storage.files import write_text
from scmm.pipeline.storage.hashing import digest


def write_page(path: Path, template: str, **content: Any) -> None:
    loader = PackageLoader("scmm.pipeline.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"percent": lambda share: f"{100 * share:.1f}", "count": "{:,}".format}
    pages.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    write_text(path, pages.get_template(template).render(content))


def templates_digest() -> str:
    templates = files("scmm.pipeline.report").joinpath("templates").iterdir()
    return digest({one.name: one.read_text("utf-8") for one in templates})
