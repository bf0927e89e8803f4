"""How long a slow signal's sample stands in for the grid steps after it."""

import numpy as np
from numpy.typing import NDArray

from strikepoint.shots.units import Floats

HOLD_PERIODS = 1.5
LONGEST_HOLD = 1.0
# A first sample has no rate yet, so it is given that of the slowest diagnostics.
_SLOWEST_PERIOD = 0.1
_RECENT_INTERVALS = 7


def hold_ends(row_times: Floats, rows: NDArray[np.intp], samples: NDArray[np.intp]) -> Floats:
    """The time at which each of `samples` stops being held.

    `rows` are the clock's rows that have a value, and `samples` index into them. The period is the median of
    the latest intervals, so later samples change nothing. One fact counts as known in advance: whether the
    empty rows after a first sample are failures or belong to a faster signal's clock.
    """
    times = row_times[rows]
    intervals = np.diff(times) if len(times) > 1 else np.zeros(1)
    newest = np.maximum(samples - 1, 0)
    recent = intervals[np.maximum(newest[:, None] - np.arange(_RECENT_INTERVALS), 0)]
    period = np.where(samples > 0, np.sort(recent)[:, _RECENT_INTERVALS // 2], _SLOWEST_PERIOD)
    ends: Floats = times[samples] + np.minimum(HOLD_PERIODS * period, LONGEST_HOLD)

    # An empty row where the next sample was due is a failed sample, not a row of some other signal's clock.
    following = np.minimum(rows[samples] + 1, len(row_times) - 1)
    empty = (following > rows[samples]) & (following != rows[np.minimum(samples + 1, len(rows) - 1)])
    shortest = np.minimum.accumulate(np.where(intervals > 0, intervals, np.inf))[newest]
    shortest[samples == 0] = intervals[:_RECENT_INTERVALS].min()
    failed = empty & (row_times[following] - times[samples] >= 0.9 * shortest)
    return np.where(failed, np.minimum(ends, row_times[following]), ends)
