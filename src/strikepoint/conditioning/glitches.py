"""Values so far from all others that a few of them would set a channel's scale, as real archives have."""

import numpy as np
from numpy.typing import NDArray

from strikepoint.tasks.task import Array

# In widths of the range that holds most of each shot. A disruption's heat flux can be hundreds of those.
INPUT_GLITCH, LABEL_GLITCH = 300, 10_000
_MOST_SAMPLED = 1000

Limits = NDArray[np.float64]


def usual_range(values: Array) -> Limits:
    """[2, channels]: the 1st and 99th percentile of one shot's [time, channels], or NaN."""
    present = values[np.isfinite(values).any(axis=1)]
    ordered = np.sort(present[:: 1 + len(present) // _MOST_SAMPLED], axis=0)
    if not len(ordered):
        return np.full((2, values.shape[1]), np.nan)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    margin = np.minimum(np.ceil(0.01 * last), last // 2).astype(int)
    return np.take_along_axis(ordered, np.stack([margin, last - margin]), axis=0).astype(np.float64)


def glitch_limits(ranges: list[Limits], widths: float) -> Limits:
    """[2, channels], from each shot's usual range. A channel that is usually flat has no limits."""
    low, high = np.fmin.reduce(ranges)[0], np.fmax.reduce(ranges)[1]
    reach = widths * np.maximum(high - low, 0.1 * np.maximum(np.abs(low), np.abs(high)))
    return np.where(high > low, [low - reach, high + reach], [[-np.inf], [np.inf]])


def without_glitches(values: Array, limits: Limits) -> Array:
    return np.where((values < limits[0]) | (values > limits[1]), np.float32(np.nan), values)
