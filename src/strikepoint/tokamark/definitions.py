"""The benchmark's signals, tasks and published figures, as `tasks.yaml` gives them."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, FiniteFloat, PositiveFloat, PositiveInt, model_validator

from strikepoint.errors import InputError
from strikepoint.settings import Settings

DEFAULT_TASK = "4-4"


def _flat(nested: Any) -> list[Any]:
    return [name for item in nested for name in _flat(item)] if isinstance(nested, list | tuple) else [nested]


Names = Annotated[tuple[str, ...], BeforeValidator(_flat)]


class SignalKind(Settings):
    step: PositiveFloat
    shape: tuple[PositiveInt, ...] = ()
    preparation: Literal["spectra", "boundary", "x_point"] | None = None
    fillable: bool = False
    """Its dead channels may be filled with the mean."""
    group: str = ""
    """The robustness study's category."""

    def samples(self, seconds: float) -> int:
        return round(seconds / self.step)


class BenchmarkTask(Settings):
    inputs: Names
    actuators: Names = ()
    """Given up to the end of the output."""
    outputs: Names = Field(min_length=1)
    history: PositiveFloat
    whole_past: bool = False
    """Inputs reach back to the start of the shot, and `history` is the least that they hold."""
    horizon: PositiveFloat
    delay: float = 0.0
    """From the cut to the start of the output."""
    stride: PositiveFloat = 0.001

    @property
    def given(self) -> tuple[str, ...]:
        return self.inputs + self.actuators

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.given + self.outputs))


class Moments(Settings):
    """A signal's entry in a statistics file, which also repeats its step and shape."""

    model_config = ConfigDict(extra="ignore")

    mean: FiniteFloat
    std: FiniteFloat = Field(gt=0)


class OfficialSplit(Settings):
    sha256: str
    statistics: dict[str, Moments]
    models: tuple[str, ...]
    nrmse: dict[str, tuple[float | None, ...]]

    def published(self, task: str) -> dict[str, float]:
        figures = zip(self.models, self.nrmse[task], strict=True) if task in self.nrmse else ()
        return {model: figure for model, figure in figures if figure is not None}


class Definitions(Settings):
    signals: dict[str, SignalKind]
    sets: tuple[Names, ...]
    tasks: dict[str, BenchmarkTask]
    splits: dict[str, OfficialSplit]

    @model_validator(mode="after")
    def _names_are_defined(self) -> Self:
        if unknown := {name for task in self.tasks.values() for name in task.signals} - self.signals.keys():
            raise ValueError(f"a task names the undefined signal {min(unknown)}")
        return self


@cache
def definitions() -> Definitions:
    return Definitions.model_validate(yaml.safe_load(Path(__file__).with_name("tasks.yaml").read_bytes()))


def kind_of(signal: str) -> SignalKind:
    return definitions().signals[signal]


def _images(task: BenchmarkTask) -> list[str]:
    return [name for name in task.signals if len(kind_of(name).shape) > 1 and kind_of(name).preparation != "spectra"]


def task_named(name: str) -> BenchmarkTask:
    tasks = definitions().tasks
    choices = f"Choose one of: {', '.join(known for known, task in tasks.items() if not _images(task))}."
    if name not in tasks:
        raise InputError(f"TokaMark has no task '{name}'. {choices}")
    if images := _images(tasks[name]):
        raise InputError(f"task {name} needs {images[0]}, an image in time, which Strikepoint cannot read. {choices}")
    return tasks[name]
