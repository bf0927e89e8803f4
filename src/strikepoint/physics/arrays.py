"""The array types that the formulas take and return, and their way into JSON."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Values: TypeAlias = float | Array


def plain(value: ArrayLike) -> float | None:
    """A number as JSON can hold it. A flag stays a flag."""
    number: float = np.asarray(value).item()
    return number if np.isfinite(number) else None
