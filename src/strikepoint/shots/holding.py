"""How long a slow signal's sample stands in for the grid steps after it."""

import numpy as np
from numpy.typing import NDArray

from strikepoint.shots.units import Floats

HOLD_PERIODS = 1.5
LONGEST_HOLD = 1.0
_RECENT_INTERVALS = 7


def hold_ends(row_times: Floats, rows: NDArray[np.intp], samples: NDArray[np.intp]) -> Floats:
    """The time at which each of `samples` stops being held.

    `rows` are the clock's rows that have a value, and `samples` index into them. The period is the median of
    the latest intervals, so later samples change nothing; only the opening rate counts as known in advance.
    """
    times = row_times[rows]
    intervals = np.diff(times)
    if not intervals.size:
        return times[samples]
    count = min(_RECENT_INTERVALS, len(intervals))
    newest = np.maximum(samples, count) - 1
    period = np.median(intervals[newest[:, None] - np.arange(count)], axis=1)
    ends = times[samples] + np.minimum(HOLD_PERIODS * period, LONGEST_HOLD)

    # An empty row where the next sample was due is a failed sample, not a row of some other signal's clock.
    following = np.minimum(rows[samples] + 1, len(row_times) - 1)
    shortest = np.minimum.accumulate(intervals)[newest]
    empty = ~np.isin(following, rows, kind="table")
    failed = empty & (row_times[following] - times[samples] >= 0.9 * shortest)
    return np.where(failed, np.minimum(ends, row_times[following]), ends)
