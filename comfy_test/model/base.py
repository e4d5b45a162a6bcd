"""The base of all shared data."""

from pydantic import BaseModel, ConfigDict


class Data(BaseModel):
    # Schemas are built on first use: each of the three programs needs only some of them.
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)
