"""Peaks of a trace, as `scipy.signal` defines them. Importing that takes longer than a whole shot's analysis."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter1d

from strikepoint.physics.arrays import Array

Steps = NDArray[np.intp]


def local_peaks(trace: Array, widest: int) -> Steps:
    """The steps above both neighbours, and the middles of flat tops of at most `widest` steps."""
    moves = np.flatnonzero(trace[1:] != trace[:-1])
    rising = (trace[1:] > trace[:-1])[moves]
    turns = np.flatnonzero(rising[:-1] > rising[1:])
    first, last = moves[turns] + 1, moves[turns + 1]
    return ((first + last) // 2)[last - first < widest]


def highest_within(trace: Array, peaks: Steps, distance: float) -> Steps:
    """The peaks with no higher one less than `distance` steps away. Of equal ones, the first."""
    heights, kept = trace[peaks], np.ones(len(peaks), bool)
    # Peaks are at least two steps apart.
    for shift in range(1, min(math.ceil(distance / 2), len(peaks))):
        near, higher = peaks[shift:] - peaks[:-shift] < distance, heights[shift:] > heights[:-shift]
        kept[:-shift] &= ~(near & higher)
        kept[shift:] &= ~near | higher
    return peaks[kept]


def rises_and_widths(trace: Array, peaks: Steps, reach: int, least: Array) -> tuple[Array, Array]:
    """Each peak's height over the higher of its feet within `reach` steps, and its width at half that height.

    Both are NaN for a peak that rises by `least` or less.
    """
    padded, (rises, widths) = np.pad(trace, reach, mode="edge"), np.full((2, len(peaks)), np.nan)
    lowest = minimum_filter1d(padded, reach + 1, origin=-((reach + 1) // 2))
    tall = np.flatnonzero(trace[peaks] - np.maximum(lowest[peaks], lowest[peaks + reach]) > least)
    around = sliding_window_view(padded, 2 * reach + 1)[peaks[tall]]
    # [side, peak, steps away from it]
    drops = around[:, reach, None] - np.array([around[:, reach::-1], around[:, reach:]])
    rise = np.where(np.logical_or.accumulate(drops < 0, axis=2), 0, drops).max(axis=2).min(axis=0)
    enough = rise > least[tall]
    drops, rise, tall = drops[:, enough], rise[enough], tall[enough]
    crossed = (drops >= rise[:, None] / 2).argmax(axis=2)
    inner, outer = np.moveaxis(np.take_along_axis(drops, crossed[..., None] - [1, 0], axis=2), 2, 0)
    rises[tall], widths[tall] = rise, (crossed - (outer - rise / 2) / (outer - inner)).sum(axis=0)
    return rises, widths
