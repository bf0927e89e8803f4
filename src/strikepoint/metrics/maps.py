"""What the scores share: maps of [targets, time], in which NaN marks a value without a label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.floating[Any]]

# In data ranges. Further out, the squares of single precision would lose the small differences between neighbours.
_LARGEST_SINGLE = 4


def as_maps(truth: NDArray[Any], prediction: NDArray[Any], data_range: float) -> tuple[Map, Map]:
    """Both in one precision. Single precision stays so where that is enough, which halves the time."""
    single = np.result_type(truth, prediction) == np.float32 and 1e-9 < data_range < 1e9
    ends = (extreme.reduce(values, axis=None) for values in (truth, prediction) for extreme in (np.fmin, np.fmax))
    precision = np.float32 if single and max(map(abs, ends)) < _LARGEST_SINGLE * data_range else float
    return np.ascontiguousarray(truth, precision), np.ascontiguousarray(prediction, precision)


def mean_where_defined(values: Map) -> float:
    """The mean over the values that are not NaN, or NaN if there are none."""
    if np.isnan(total := values.sum()):
        total = (values := values[~np.isnan(values)]).sum()
    return float(total) / values.size if values.size else float("nan")
