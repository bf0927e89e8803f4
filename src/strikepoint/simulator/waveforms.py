"""Building blocks for signals on the 1 kHz clock. None of them looks ahead."""

import numpy as np
from scipy.signal import lfilter

from strikepoint.physics.arrays import Array, Values

RATE = 1000
STEP = 1 / RATE


def ramp(values: Values, start: float, stop: float) -> Array:
    """0 where `values` is at `start`, 1 where it is at `stop`, and level beyond both."""
    return np.asarray(np.clip((values - start) / (stop - start), 0.0, 1.0))


def pulse(time: Array, start: float, stop: float, edge: float) -> Array:
    """A trapezium that leaves 0 at `start` and is back at `stop`."""
    return np.minimum(ramp(time, start, start + edge), ramp(time, stop, stop - edge))


def lag(values: Array, time_constant: float) -> Array:
    """The first-order response to `values`, from rest."""
    memory = np.exp(-STEP / time_constant)
    return np.asarray(lfilter([1 - memory], [1, -memory], values), dtype=float)


def relax(goal: Array, time_constant: Array) -> Array:
    """As `lag`, with a time constant that changes from step to step."""
    level, levels = 0.0, []
    for aim, memory in zip(goal.tolist(), np.exp(-STEP / time_constant).tolist(), strict=True):
        level = aim + (level - aim) * memory
        levels.append(level)
    return np.array(levels)


def wander(generator: np.random.Generator, steps: int, time_constant: float) -> Array:
    """Noise of unit variance that forgets its past in `time_constant`."""
    memory = np.exp(-STEP / time_constant)
    kicks = generator.standard_normal(steps)
    kicks[1:] *= np.sqrt(1 - memory**2)
    return np.asarray(lfilter([1], [1, -memory], kicks), dtype=float)


def rate_of_change(values: Array) -> Array:
    """The mean derivative over the last step."""
    return np.diff(values, axis=0, prepend=values[:1]) / STEP


def integral(values: Array) -> Array:
    """The running integral of step averages."""
    return np.cumsum(values, axis=0) * STEP
