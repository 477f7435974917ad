"""The base of everything that a study file can set."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from basinlab.errors import suggest


class Settings(BaseModel):
    """An immutable table of a study file. Unknown keys and NaN are refused."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                hint = suggest(key, cls.model_fields)
                raise PydanticCustomError(
                    "unknown_key", "unknown key '{key}'. {hint}", {"key": key, "hint": hint}
                )
        return table
