"""Fewer steps to draw, chosen so that what lasts for one step is still there."""

import math

import numpy as np
from numpy.typing import NDArray

from strikepoint.tasks.task import Array

Steps = NDArray[np.intp]
# A line is broken where this many of its usual spacings pass without a value.
_SPACINGS_IN_A_GAP = 3


def heights(profiles: Array) -> Array:
    """The largest magnitude at each step; NaN where nothing was measured."""
    return np.asarray(np.fmax.reduce(np.abs(profiles), axis=1))


def highest_steps(values: Array, stretch: int) -> Steps:
    """The step with the highest value in each stretch, or the first where all are NaN."""
    padded = np.pad(np.where(np.isnan(values), -np.inf, values), (0, -len(values) % stretch), constant_values=-np.inf)
    return np.asarray(padded.reshape(-1, stretch).argmax(axis=1) + np.arange(0, len(values), stretch))


def pooled(profiles: Array, stretch: int) -> Array:
    """Of each stretch the profile with the highest peak, which an average would flatten."""
    return profiles[highest_steps(heights(profiles), stretch)]


def stretch_for(steps: int, most: int) -> int:
    """The length of the stretches of which two steps each can be kept."""
    return 1 if steps <= most else math.ceil(2 * steps / most)


def spacing(values: Array) -> int:
    """The usual steps from one value to the next, which is more than 1 for a diagnostic slower than the clock."""
    distances = np.diff(np.flatnonzero(np.isfinite(values)))
    return math.ceil(np.quantile(distances, 0.75)) if len(distances) else 1


def line_steps(values: Array, most: int) -> Steps:
    """The highest and lowest step of each stretch, and a step without a value in each real gap."""
    stretch, known = stretch_for(len(values), most), np.flatnonzero(np.isfinite(values))
    extremes = np.union1d(highest_steps(values, stretch), highest_steps(-values, stretch))
    gaps = known[:-1][np.diff(known) > _SPACINGS_IN_A_GAP * max(spacing(values), stretch)] + 1
    return np.union1d(np.intersect1d(extremes, known), gaps)
