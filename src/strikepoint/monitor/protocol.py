"""The messages that senders and browsers may send."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError

from strikepoint.errors import InputError
from strikepoint.settings import explain

LARGEST_MESSAGE = 1_000_000
MOST_ROWS = 10_000
SLOWEST, FASTEST = 0.001, 100

Seconds = Annotated[FiniteFloat, Field(ge=-1e10, le=1e10)]
Parsed = TypeVar("Parsed")


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class Samples(Message):
    time: Seconds
    """Of the first row."""
    values: Annotated[
        list[Annotated[list[float | None], Field(fail_fast=True)]],
        Field(min_length=1, max_length=MOST_ROWS, fail_fast=True),
    ]
    shot: Annotated[int, Field(ge=0, le=10**15)] | None = None
    """Begins a new shot with these rows, unless they go on with the shot of that number."""


class Plain(Message):
    do: Literal["frame", "pause", "play", "next"]


class Seek(Message):
    do: Literal["seek"]
    time: Seconds


class Speed(Message):
    do: Literal["speed"]
    speed: Annotated[float, Field(ge=SLOWEST, le=FASTEST)]


class Switch(Message):
    do: Literal["kill", "revive"]
    sensors: Annotated[list[str], Field(fail_fast=True)]


Command = Plain | Seek | Speed | Switch
SAMPLES = TypeAdapter(Samples)
COMMANDS: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Field(discriminator="do")])


def parse(kind: TypeAdapter[Parsed], text: object) -> Parsed:
    if not isinstance(text, str):
        raise InputError("a message is JSON text, not binary.")
    if len(text) > LARGEST_MESSAGE:
        raise InputError(f"a message has at most {LARGEST_MESSAGE:,} characters. Send fewer rows at a time.")
    try:
        return kind.validate_json(text)
    except ValidationError as error:
        raise InputError(f"{explain(error)[:300]}.") from error
