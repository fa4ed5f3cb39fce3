"""Writes a configuration as params.yaml: what is chosen in full, with comments, and every other block on one line.

Every key is there, since `dvc exp run -S` sets only those that the file has.
"""

import io
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from ruamel.yaml import YAML

from scmm.options import Options, is_recorded
from scmm.pipeline.config.common import ChoiceSection
from scmm.pipeline.config.modality_sections import ModalitySection
from scmm.pipeline.config.schema import Config, ModelSection
from scmm.pipeline.config.train_section import TrainSection

_HEADER = "# scmm's docs/settings.md explains every key. An absent key takes its default; keep the seven sections."
_COMMENT_COLUMN = 32
_DVC_WIDTH = 80  # `dvc exp run -S` folds a longer line, and would leave its comment far to the right
# These come last in their section.
_RARE = {
    *("steps", "max_unusable", "timeout"),
    *("clip_norm", "averaging", "screen_modalities", "text_swap", "centre_by", "mixed_precision"),
    *("start_at_prior", "speaker_bias", "relevance"),
}


def render_params(config: Config, preface: str = "") -> str:
    """A preface takes the room of the blank lines between the sections."""
    comments = [*(f"# {line}".rstrip() for line in preface.splitlines()), _HEADER]
    sections = ("\n".join(_section(config, name)) for name in type(config).model_fields)
    return "\n".join([*comments, ("\n" if preface else "\n\n").join(sections)]) + "\n"


def _section(config: Config, name: str) -> Iterator[str]:
    section = getattr(config, name)
    if isinstance(section, ModalitySection) and not section.extractors:
        yield _line(config, name, _offered(section), indent=0)
        return
    yield _line(config, name, None, indent=0, in_full=True)
    chosen, offered = _chosen_blocks(section), _offered(section)

    def place(key: str) -> tuple[bool, ...]:
        leads = isinstance(section, ChoiceSection) and key in ("extractor", "name", *chosen)
        is_other_block = isinstance(getattr(section, key), BaseModel) and key not in chosen
        return not leads, key in _RARE, is_other_block

    for key in sorted(offered, key=place):
        yield _line(section, key, offered[key], indent=2, in_full=key in chosen)
        if key in chosen:
            block = getattr(section, key)
            yield from (_line(block, option, value, indent=4) for option, value in offered[key].items())


def _chosen_blocks(section: BaseModel) -> tuple[str, ...]:
    match section:
        case ModalitySection():
            return section.extractors
        case ModelSection():
            return (section.name,)
        case TrainSection():
            return (section.loss,)
    return ()


def _offered(options: BaseModel) -> dict[str, Any]:
    """Its values as JSON, less the `recorded` options that have their default, and the blocks without a key."""
    plain = options.model_dump(mode="json")
    return {
        key: _offered(value) if isinstance(value := getattr(options, key), BaseModel) else plain[key]
        for key, field in type(options).model_fields.items()
        if field.annotation is not Options and (not is_recorded(field) or getattr(options, key) != field.default)
    }


def _line(options: BaseModel, key: str, value: Any, indent: int, in_full: bool = False) -> str:
    """With `in_full`, the line only opens a block."""
    field = type(options).model_fields[key]
    line = f"{' ' * indent}{key}:" + ("" if in_full else f" {_json_inline(json.dumps(value))}")
    choices = ", ".join(get_args(field.annotation)) if get_origin(field.annotation) is Literal else ""
    comment = ": ".join(filter(None, (choices, field.description)))
    return f"{line:<{_COMMENT_COLUMN - 2}}  # {comment}" if comment and len(line) <= _DVC_WIDTH else line


@lru_cache(1_024)
def _json_inline(text: str) -> str:
    """Writing YAML is slow, and a study's variants share nearly all their values."""
    return inline(json.loads(text))


def inline(value: Any) -> str:
    """As YAML in flow style."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, 100_000
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"key": value}, text)  # a bare value would come with a document's end mark
    return text.getvalue().strip().removeprefix("{key: ").removesuffix("}")
