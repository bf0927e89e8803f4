"""Arrays too long to load, which stay on disk and are read a slice at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

PIECE_VALUES = 4_000_000
"""So many values are in memory at once, of a file that has more."""

ReadSlice = Callable[[tuple[int | slice, ...]], NDArray[Any]]


class _Sliced(BackendArray):
    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, read: ReadSlice) -> None:
        self.shape, self.dtype, self.read = shape, np.dtype(dtype), read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self.read)


def lazy_array(shape: tuple[int, ...], dtype: DTypeLike, read: ReadSlice) -> Any:
    """Data for an `xarray.Variable`. `read` gets an integer or a forward slice for each axis, at any later time."""
    return indexing.LazilyIndexedArray(_Sliced(shape, dtype, read))
