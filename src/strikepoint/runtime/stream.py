"""A model one step at a time, with fixed memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from strikepoint.conditioning.status import Health, Status
from strikepoint.errors import InputError
from strikepoint.runtime.predictor import Predictor
from strikepoint.tasks.task import Array, Task

_STATUSES = [Status(flags) for flags in range(2 ** len(Status))]


class Step(NamedTuple):
    value: Array | np.float32
    """In the target's unit: an array for a profile and a number for a scalar, as are the band's edges."""
    lower: Array | np.float32
    upper: Array | np.float32
    status: Status
    health: NDArray[np.uint8]
    """The `Health` of each input channel."""
    inputs: tuple[str, ...]

    @property
    def faults(self) -> dict[str, Health]:
        """The input channels that are not fine, by name."""
        unwell = np.flatnonzero((self.health != Health.FINE) & (self.health != Health.UNTRAINED))
        return {self.inputs[channel]: Health(self.health[channel]) for channel in unwell}


class Stream:
    """Call `step` once per tick of the model's clock, and `reset` before each shot. Use it from one thread."""

    def __init__(self, task: Task, predictor: Predictor) -> None:
        self.inputs = task.channels
        self.units = task.units
        self.rate = task.rate
        self._names = tuple(self.inputs)
        self._shape = (len(self.inputs),)
        self._is_profile = task.target.axis is not None
        self._predictor = predictor
        self.reset()

    def reset(self) -> None:
        self._stepper = self._predictor.stepper()

    def step(self, values: ArrayLike) -> Step:
        """Take one value per channel of `inputs`, in its unit, with NaN for a missing one."""
        try:
            readings = np.asanyarray(values, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"step takes numbers, with NaN for missing ({error}). Nothing was changed.") from error
        if readings.shape != self._shape:
            raise InputError(
                f"step takes a 1-D array of {self._shape[0]} values in the order of stream.inputs, "
                f"not one of shape {readings.shape}. Nothing was changed."
            )
        if type(readings) is not np.ndarray:
            readings = np.ma.filled(readings, np.nan)
        with np.errstate(over="ignore"):
            self._stepper.readings[:] = readings
        value, lower, upper, status, health = self._stepper.advance()
        if self._is_profile:
            return Step(value.copy(), lower.copy(), upper.copy(), _STATUSES[status], health.copy(), self._names)
        return Step(value[0], lower[0], upper[0], _STATUSES[status], health.copy(), self._names)
