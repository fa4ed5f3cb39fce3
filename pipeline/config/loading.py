"""Reads params.yaml, and words its mistakes."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.schema import Config, FullConfig

Checked = TypeVar("Checked", bound=BaseModel)


def load_config(path: Path = Path("params.yaml")) -> Config:
    if not path.is_file():
        raise ScmmError(f"There is no {path} here. Work in a folder that `scmm init` made.")
    return make_config(read_yaml(path), str(path))


def make_config(settings: Any, source: str = "params.yaml") -> Config:
    return validated(FullConfig, settings, source=source)


def read_yaml(path: Path) -> Any:
    from ruamel.yaml import YAML, YAMLError

    try:
        return _with_whole_characters(YAML(typ="safe", pure=True).load(path.read_bytes()))  # YAML 1.2, as DVC reads it
    except UnicodeDecodeError as error:
        half = ascii(error.object[error.start : error.start + 2].decode("utf-16-le", "surrogatepass"))
        raise ScmmError(f"{path}: {half} is half of a character. Write the character itself.") from error
    except RecursionError as error:
        raise ScmmError(f"{path}: a block holds itself, through an alias. Remove that alias.") from error
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        raise ScmmError(f"{path}{line}: this is not valid YAML: {problem}") from error


def _with_whole_characters(value: Any) -> Any:
    """JSON escapes an emoji as a surrogate pair, which the YAML reader leaves in halves."""
    if isinstance(value, dict):
        return {_with_whole_characters(key): _with_whole_characters(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_characters, value))
    return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le") if isinstance(value, str) else value


def merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`settings` with `changes` laid over them. A key of `changes` may be dotted: `model.scmm.beta`."""
    result = dict(settings)
    for key, value in changes.items():
        first, _, rest = key.partition(".") if isinstance(key, str) else (key, "", "")
        value = {rest: value} if rest else value
        if isinstance(value, dict) and value:
            below = result.get(first)
            value = merged(below if isinstance(below, dict) else {}, value)
        result[first] = value
    return result


def validated(schema: type[Checked], given: Any, key: str = "", source: str = "params.yaml") -> Checked:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        mistakes = error.errors()
        # A list whose only item is wrong is also reported as too short.
        mistakes = [mistake for mistake in mistakes if mistake["type"] != "too_short"] or mistakes
        raise ScmmError("\n".join(_word(mistake, key, source) for mistake in mistakes)) from error


def _word(mistake: Any, key: str, source: str) -> str:
    place = ".".join(part for part in (key, *mistake["loc"]) if part and isinstance(part, str))
    given = mistake["input"]
    if mistake["type"] == "literal_error":
        what = f'"{given}" is not a choice. ' + list_choices(given, re.findall("'(.*?)'", mistake["msg"]))
    elif mistake["type"] == "value_error":
        what = str(mistake["ctx"]["error"])
    elif mistake["type"] == "model_type":
        what = f"this is {given!r}, but should be a block of keys."
    elif mistake["type"] == "missing":
        what = "this key needs a value."
    elif mistake["type"] == "too_short":
        what = "this list is empty."
    else:
        what = f"this is {given!r}. {mistake['msg'].replace('Input', 'It')}."
    return f"{source}, {place}: {what}" if place else f"{source}: {what}"
