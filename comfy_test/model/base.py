"""The base class of all data that the host, the runner and the sidecar share."""

from pydantic import BaseModel, ConfigDict


class Data(BaseModel):
    """An immutable pydantic model, which accepts a field by its name or its alias and writes it by its alias."""

    # Schemas are built on first use, because each of the three programs needs only some of them.
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)
