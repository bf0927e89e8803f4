"""The base of every stored description."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, and strict about unknown keys so that a typing slip is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
