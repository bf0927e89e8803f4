"""Type-I ELMs: the pedestal fills, reaches its limit and empties."""

import numpy as np
from numpy.typing import NDArray

from strikepoint.physics.arrays import Array
from strikepoint.simulator.waveforms import STEP

RISE_TIME = 5e-4
SPAN = 6  # the steps that an ELM's energy takes to leave


def elm_power(inflow: Array, limit: Array, h_mode: NDArray[np.bool_], generator: np.random.Generator) -> Array:
    """The ELMs' power, averaged over each step, from a pedestal that `inflow` fills up to `limit` MJ.

    All that flows in comes out again: a pedestal also empties when its H-mode ends.
    """
    steps = len(inflow)
    margins = np.exp(0.22 * generator.standard_normal(steps)).tolist()
    onsets = generator.random(steps)
    released = np.zeros(steps)
    stored, margin = 0.0, 1.0
    rows = zip((inflow * STEP).tolist(), limit.tolist(), h_mode.tolist(), strict=True)
    for step, (gain, most, confined) in enumerate(rows):
        stored += gain
        if stored > (most * margin if confined else 0.0):
            released[step], stored, margin = stored, 0.0, margins[step]

    # An ELM starts anywhere in its step, and the pulse t exp(-t) is shared out between the next steps.
    starts = np.flatnonzero(released)
    age = (np.arange(1, SPAN + 1) - onsets[starts, None]) * STEP / RISE_TIME
    delivered = 1 - (1 + age) * np.exp(-age)
    shares = np.diff(delivered / delivered[:, -1:], prepend=0.0)
    energy = np.zeros(steps + SPAN)
    np.add.at(energy, starts[:, None] + np.arange(SPAN), released[starts, None] * shares)
    return energy[:steps] / STEP
