"""The base of everything that a study file can set."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from basinlab.errors import suggest


def _lower_kind(table: Any) -> Any:
    kind = table.get("kind") if isinstance(table, dict) else None
    return table | {"kind": kind.lower()} if isinstance(kind, str) else table


ANY_CASE = BeforeValidator(_lower_kind)  # for unions, which read `kind` before any table's checks


class Settings(BaseModel):
    """An immutable table of a study file. Unknown keys and NaN are refused."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        """A choice among fixed words may be in any letter case, as in "ReLU"."""
        if not isinstance(table, dict):
            return table
        checked = {}
        for key, value in table.items():
            if key not in cls.model_fields:
                hint = suggest(key, cls.model_fields)
                raise PydanticCustomError(
                    "unknown_key", "unknown key '{key}'. {hint}", {"key": key, "hint": hint}
                )
            is_choice = isinstance(value, str) and _has_choices(cls.model_fields[key].annotation)
            checked[key] = value.lower() if is_choice else value
        return checked


def _has_choices(annotation: Any) -> bool:
    return any(get_origin(one) is Literal for one in (annotation, *get_args(annotation)))
