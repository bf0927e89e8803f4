"""What the scores share: maps of [targets, time], in which NaN marks a value without a label."""

import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.float64]


def mean_where_defined(values: Map) -> float:
    """The mean over the values that are not NaN, or NaN if there are none."""
    defined = ~np.isnan(values)
    return float(values[defined].mean()) if defined.any() else float("nan")
