"""Integrals by trapezoids, and the gaps in a clock, over which no single sample may stretch."""

import numpy as np

from strikepoint.physics.arrays import Array

_STEPS_OF_A_GAP = 5
_LEVEL_TIME = 0.02  # s, several times as long as an ELM


def running_integral(values: Array, points: Array) -> Array:
    """From zero at the first point. Importing scipy.integrate takes longer than a shot's conduction."""
    return np.append(0, np.cumsum(np.diff(points) * (values[1:] + values[:-1]) / 2))


def steps_and_gaps(times: Array) -> tuple[Array, Array]:
    """The step that ends at each time, and the seconds of absent frames before it: one long step between short ones."""
    spans = np.diff(times)
    spans = np.concatenate([spans[:1], spans])
    beside = np.maximum(np.r_[np.inf, spans[:-1]], np.r_[spans[1:], np.inf])
    steps = np.where((spans > _STEPS_OF_A_GAP * beside) & (beside > 0), beside, spans)
    return steps, spans - steps


def energy(power: Array, times: Array) -> float:
    """A gap gets a line between the median powers on its two sides, since one from an ELM's peak would overstate it."""
    steps, gaps = steps_and_gaps(times)
    total = np.trapezoid(power, steps.cumsum())
    for after in np.flatnonzero(gaps):
        count = max(round(_LEVEL_TIME / steps[after]), 3)
        total += gaps[after] * (np.median(power[:after][-count:]) + np.median(power[after:][:count])) / 2
    return float(total)
