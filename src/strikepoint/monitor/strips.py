"""The recent past in a fixed number of columns, and how arrays travel to the page."""

import base64

import numpy as np
from numpy.typing import ArrayLike

from strikepoint.tasks.task import Array

COLUMNS = 500


def packed(values: ArrayLike) -> str:
    """Float32 in base 64, which is quicker than JSON's numbers and keeps NaN."""
    with np.errstate(over="ignore"):
        return base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()


class Strips:
    """Named series. A column keeps the extreme of its `stride` steps, so that an ELM of one step survives."""

    def __init__(self, stride: int) -> None:
        self.stride = stride
        self.count = 0
        """Of all columns so far. The newest may still change."""
        self._rings: dict[str, Array] = {}

    def add(self, first: int, highest: dict[str, Array], lowest: dict[str, Array]) -> None:
        """Take series of [steps] or [steps, width] that begin at step `first`. Steps never given stay blank."""
        columns = (first + np.arange(len(next(iter(highest.values()))))) // self.stride
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        places, end = columns[starts] % COLUMNS, int(columns[-1]) + 1
        reused = np.arange(max(self.count, end - COLUMNS), end) % COLUMNS
        for extreme, series in ((np.fmax, highest), (np.fmin, lowest)):
            for name, values in series.items():
                if name not in self._rings:
                    self._rings[name] = np.full((COLUMNS, *values.shape[1:]), np.nan, np.float32)
                ring = self._rings[name]
                ring[reused] = np.nan
                ring[places] = extreme(ring[places], extreme.reduceat(values, starts))
        self.count = end

    def since(self, seen: int) -> dict[str, str]:
        """The columns up to the newest that a viewer lacks who has `seen` so many."""
        places = np.arange(max(0, seen - 1, self.count - COLUMNS), self.count) % COLUMNS
        return {name: packed(ring[places]) for name, ring in self._rings.items()}
