"""Writes a configuration as params.yaml, with every key and its comment."""

import io
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from ruamel.yaml import YAML

from scmm.pipeline.config.schema import Config

_HEADER = """\
# Every setting that can change a result. An absent key takes its default; keep the seven sections.
# `extractor` and `name` each choose one of the blocks below them; `none` leaves a modality out.
"""
_COMMENT_COLUMN = 32


def render_params(config: Config, preface: str = "") -> str:
    comments = "".join(f"# {line}".rstrip() + "\n" for line in preface.splitlines())
    return (comments and comments + "#\n") + _HEADER + "".join(f"{line}\n" for line in _lines(config, 0))


def _lines(options: BaseModel, depth: int) -> Iterator[str]:
    plain = options.model_dump(mode="json")
    for name, field in type(options).model_fields.items():
        value = getattr(options, name)
        if field.json_schema_extra and value == field.default:  # a `recorded` option
            continue
        is_block = isinstance(value, BaseModel) and bool(plain[name])
        choices = ", ".join(get_args(field.annotation)) if get_origin(field.annotation) is Literal else ""
        comment = ": ".join(filter(None, (choices, field.description)))
        line = f"{'  ' * depth}{name}:" + ("" if is_block else f" {_inline(plain[name])}")
        if not depth:
            yield ""
        yield f"{line:<{_COMMENT_COLUMN - 2}}  # {comment}" if comment else line
        if is_block:
            yield from _lines(value, depth + 1)


def _inline(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 100_000
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"key": value}, text)  # a bare value would come with a document's end mark
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")
