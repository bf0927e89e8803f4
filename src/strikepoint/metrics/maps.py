"""What the scores share: maps of [targets, time], in which NaN marks a value without a label."""

import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.float64]


def mean_where_defined(values: Map, weights: Map | None = None) -> float:
    """The mean over the values that are not NaN, or NaN if there are none."""
    defined = ~np.isnan(values)
    if not defined.any():
        return float("nan")
    return float(np.average(values[defined], weights=None if weights is None else weights[defined]))
