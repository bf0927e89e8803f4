"""One profile from many steps, which a moving strike point does not smear."""

import numpy as np
from scipy.ndimage import median_filter

from strikepoint.physics.arrays import Array

_SMOOTHING_STEPS = 9
_LEAST_SHARE_KNOWN = 0.25


def strike_shifts(strike_points: Array) -> Array:
    """How far each step's strike point lies from their median. All zero if too many of them are NaN."""
    known = np.flatnonzero(np.isfinite(strike_points))
    if len(known) < _LEAST_SHARE_KNOWN * len(strike_points):
        return np.zeros(len(strike_points))
    # A fit's own scatter is no movement, and following it would sharpen the mean with noise.
    smooth = median_filter(strike_points[known], min(_SMOOTHING_STEPS, len(known)), mode="nearest")
    return np.asarray(np.interp(np.arange(len(strike_points)), known, smooth) - np.median(smooth))


def shifted_back(values: Array, positions: Array, shifts: Array) -> Array:
    """`values` [time, positions] less each step's shift, by whole pixels, since interpolating would widen them."""
    order = np.argsort(positions)
    rising = positions[order]
    middles = (rising[1:] + rising[:-1]) / 2
    edges = np.concatenate([[2 * rising[0] - middles[0]], middles, [2 * rising[-1] - middles[-1]]])
    pixels = np.searchsorted(edges, positions + shifts[:, None]) - 1
    inside = pixels.clip(0, len(positions) - 1)
    return np.where(pixels == inside, np.take_along_axis(values, order[inside], axis=1), np.nan)


def mean_profile(flux: Array, errors: Array | None = None) -> tuple[Array, Array | None]:
    """The mean over time and its error, at the pixels that have at least half as many values as the best one."""
    measured = np.isfinite(flux)
    counts = measured.sum(axis=0)
    counts = np.where(2 * counts >= max(counts.max(), 1), counts, np.nan)
    error = None if errors is None else np.sqrt(np.sum(errors**2, axis=0, where=measured)) / counts
    return np.sum(flux, axis=0, where=measured) / counts, error
