"""The base of every block of params.yaml."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from scmm.errors import list_choices


class Options(BaseModel):
    """Typed, frozen settings that refuse unknown keys.

    An extractor's option of type `pathlib.Path` names a file or folder whose content shapes the result: the
    pipeline finds it, fingerprints it and copies it into the model folder.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if given is None:  # YAML reads a block whose keys were all deleted as null
            return {}
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'there is no key "{key}". {list_choices(key, cls.model_fields)}')
        return given


def option(default: Any, comment: str, **limits: Any) -> Any:
    """An option with its default, its comment in params.yaml, and pydantic's limits such as `ge=0`."""
    return Field(default, description=comment, **limits)


def recorded(default: Any, comment: str) -> Any:
    """An option that params.yaml does not offer. A model folder has it, if it was trained with another value."""
    return Field(default, description=comment, json_schema_extra={"recorded": True})


def is_recorded(field: FieldInfo) -> bool:
    return field.json_schema_extra == {"recorded": True}
