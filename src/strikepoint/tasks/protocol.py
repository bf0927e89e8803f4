"""The robustness study's windows."""

import numpy as np
from numpy.typing import NDArray

STUDY_SECONDS = 0.15
STUDY_WINDOWS = 50
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def lead_in(length: int) -> int:
    """Steps ahead of a shot's first window. Without any, a fault there would leave no last value to fall back on."""
    return max(1, length // 5)


def study_length(rate: float) -> int:
    return max(1, round(STUDY_SECONDS * rate))


def evenly_spaced(steps: NDArray[np.intp], most: int, phase: float = 0.5) -> NDArray[np.intp]:
    count = min(most, len(steps))
    return steps[((np.arange(count) + phase) * len(steps) / max(1, count)).astype(np.intp)]


def window_ends(usable: NDArray[np.bool_], length: int, most: int, shot: int) -> NDArray[np.intp]:
    """Up to `most` usable steps that have a whole window and its lead-in behind them, or the last if none has.

    Their phase differs from shot to shot. A last window tied to the record's end would know when a shot disrupts.
    """
    steps = np.flatnonzero(usable)
    steps = steps[steps >= min(length + lead_in(length) - 1, steps.max(initial=0))]
    return evenly_spaced(steps, most, phase=shot * _GOLDEN_RATIO % 1)
