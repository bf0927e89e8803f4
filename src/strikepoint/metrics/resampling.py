"""Intervals that count shots, not samples, as independent."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
RESAMPLES = 1000
_BLOCKS = 20  # in which they are drawn, so that counting stays in the processor's cache

Interval = tuple[float, float] | None


@lru_cache(maxsize=4)
def shot_counts(shots: int) -> NDArray[np.float64]:
    """[1 + resamples, shots]: how often each is drawn. The first row is the shots as they are."""
    generator, counts = np.random.default_rng(0), np.ones((1 + RESAMPLES, shots))
    for rows in np.split(counts[1:], _BLOCKS):
        drawn = generator.integers(shots, size=rows.shape) + shots * np.arange(len(rows))[:, None]
        rows[:] = np.bincount(drawn.ravel(), minlength=rows.size).reshape(rows.shape)
    counts.flags.writeable = False
    return counts


def interval(resampled: NDArray[np.float64]) -> Interval:
    """From a score for each row of `shot_counts`. None if resampling cannot move it, as with one shot."""
    defined = np.sort(resampled[1:][np.isfinite(resampled[1:])])
    if not len(defined) or defined[0] == defined[-1]:
        return None
    ranks = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2 * (len(defined) - 1)
    low, high = np.interp(ranks, np.arange(len(defined)), defined)
    return float(low), float(high)


def student_interval(value: float, spreads: Sequence[tuple[float, int]]) -> Interval:
    """Welch's, from independent parts of the value's variance, each with its degrees of freedom."""
    from scipy.special import stdtrit

    if not np.isfinite(value) or not (variance := sum(part for part, _ in spreads)) > 0:
        return None
    freedom = 1 / sum((part / variance) ** 2 / degrees for part, degrees in spreads)
    reach = stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
    return float(value - reach), float(value + reach)


def share_interval(hits: float, shots: int) -> Interval:
    """Clopper and Pearson's exact interval, which unlike resampling is honest about 0 of 20."""
    from scipy.special import betaincinv

    if not shots:
        return None
    tail = (1 - CONFIDENCE) / 2
    low = betaincinv(hits, shots - hits + 1, tail) if hits else 0
    high = betaincinv(hits + 1, shots - hits, 1 - tail) if hits < shots else 1
    return float(low), float(high)
