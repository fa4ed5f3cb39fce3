"""Writes settings.md from the typed settings. `make params` runs it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scmm.options import is_recorded
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.rendering import inline

PAGE = Path(__file__).with_name("settings.md")
_INTRODUCTION = """\
# Settings

Every key of `params.yaml`. Edit the file, or set a key for one experiment:

    dvc exp run -S audio.extractor=whisper -S audio.whisper.layer=4

An absent key takes its default, but `-S` sets only a key that the file has. `-S +KEY=VALUE` adds one. Of the blocks of
extractors, models and losses, only those that `extractor`, `name` and `loss` choose are used. The extractor `none`
leaves a modality out.

`make params` writes this page from the code, so edit the options' comments there.
"""
# For the keys that params.yaml leaves without a comment, since their name or their choices say enough there.
_MEANINGS = {
    "format": "how the corpus's files are laid out",
    "name": "the model: one of the blocks below",
    "seed": "for the starting weights and the order of the rows",
    "dropout": "share of the units that are dropped in training",
    "learning_rate": "the optimizer's step size",
    "select_by": "the measure on dev that picks the epoch",
    "precision": "of the network's numbers; the lower ones can be faster, and move the vectors a little",
    "feature_set": "which of openSMILE's sets of functionals",
    "coefficients": "how many are kept",
}
_SIGNS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def settings_page() -> str:
    sections = (line for name, section in make_config({}) for line in _block(section, name))
    return "\n".join([_INTRODUCTION, *sections])


def _block(options: BaseModel, name: str, summary: str | None = None) -> Iterator[str]:
    fields = {key: field for key, field in type(options).model_fields.items() if not is_recorded(field)}
    blocks = {key: value for key, value in options if isinstance(value, BaseModel)}
    yield f"### {name}\n\n`{name.partition('.')[2]}`: {summary}.\n" if summary else f"## {name}\n"
    if not fields:
        return
    yield "| Key | Default | Choices and limits | Meaning |\n|---|---|---|---|"
    for key, default in options.model_dump(mode="json", include=fields.keys() - blocks.keys()).items():
        meaning = re.sub(r"([|<*])", r"\\\1", fields[key].description or _MEANINGS[key])
        yield f"| `{key}` | `{inline(default)}` | {', '.join(dict.fromkeys(_allowed(fields[key])))} | {meaning} |"
    yield ""
    for key, block in blocks.items():
        yield from _block(block, f"{name}.{key}", fields[key].description)


def _allowed(kind: Any) -> Iterator[str]:
    """The choices and limits of a field, or of the items in it."""
    if get_origin(kind) is Literal:
        yield from (f"`{choice}`" for choice in get_args(kind))
        return
    if int in get_args(kind) and any(get_origin(part) is Literal for part in get_args(kind)):
        yield "a whole number"
    yield from (f"{sign} {getattr(kind, limit):,}" for limit, sign in _SIGNS.items() if hasattr(kind, limit))
    for part in (kind.annotation, *kind.metadata) if isinstance(kind, FieldInfo) else get_args(kind):
        yield from _allowed(part)


if __name__ == "__main__":
    PAGE.write_text(settings_page(), encoding="utf-8")
