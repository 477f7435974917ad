"""The base of everything that a study file can set."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """An immutable table of a study file. Unknown keys and NaN are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
