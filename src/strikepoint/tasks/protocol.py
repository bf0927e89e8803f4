"""The robustness study's windows."""

import numpy as np
from numpy.typing import NDArray

STUDY_SECONDS = 0.15
STUDY_WINDOWS = 50


def window_ends(usable: NDArray[np.bool_], length: int, most: int) -> NDArray[np.intp]:
    """Up to `most` evenly spaced usable steps that have a whole window behind them, or the last if none has."""
    steps = np.flatnonzero(usable)
    steps = steps[steps >= min(length - 1, steps.max(initial=0))]
    return steps[np.linspace(0, len(steps) - 1, min(most, len(steps)), dtype=np.intp)]
