"""Building blocks for signals on the 1 kHz clock. None of them looks ahead."""

import numpy as np
from scipy.linalg.blas import dtbsv

from strikepoint.physics.arrays import Array, Values

RATE = 1000
STEP = 1 / RATE


def ramp(values: Values, start: float, stop: float) -> Array:
    """0 where `values` is at `start`, 1 where it is at `stop`, and level beyond both."""
    return np.asarray(np.clip((values - start) / (stop - start), 0.0, 1.0))


def pulse(time: Array, start: float, stop: float, edge: float) -> Array:
    """A trapezium that leaves 0 at `start` and is back at `stop`."""
    return np.minimum(ramp(time, start, start + edge), ramp(time, stop, stop - edge))


def lag(values: Array, time_constant: Values) -> Array:
    """The first-order response to `values`, from rest. The time constant may change from step to step."""
    memory = np.exp(-STEP / time_constant)
    return _remembered((1 - memory) * values, memory)


def _remembered(kicks: Array, memory: Values) -> Array:
    """y[n] = memory[n] y[n - 1] + kicks[n], which is a triangular system with two diagonals."""
    diagonals = np.ones((2, len(kicks)), order="F")
    diagonals[0] = -memory
    return np.asarray(dtbsv(1, diagonals, kicks, trans=1, diag=1))


def wander(generator: np.random.Generator, steps: int, time_constant: float) -> Array:
    """Noise of unit variance that forgets its past in `time_constant`."""
    memory = np.exp(-STEP / time_constant)
    kicks = generator.standard_normal(steps)
    kicks[1:] *= np.sqrt(1 - memory**2)
    return _remembered(kicks, memory)


def rate_of_change(values: Array) -> Array:
    """The mean derivative over the last step."""
    return np.diff(values, axis=0, prepend=values[:1]) / STEP


def integral(values: Array) -> Array:
    """The running integral of step averages."""
    return np.cumsum(values, axis=0) * STEP
