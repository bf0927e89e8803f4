"""What the scores share: maps of [targets, time], in which NaN marks a value without a label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.floating[Any]]


def mean_where_defined(values: Map) -> float:
    """The mean over the values that are not NaN, or NaN if there are none."""
    if np.isnan(total := values.sum()):
        total = (values := values[~np.isnan(values)]).sum()
    return float(total) / values.size if values.size else float("nan")
