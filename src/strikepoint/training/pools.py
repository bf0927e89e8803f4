"""Examples that are worked out ahead, many at a time, and made anew every so many training steps."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

Pool = TypeVar("Pool")

# A pool is bounded in all three, whatever the dataset's size.
POOL_VALUES, POOL_STEPS, POOL_SHOTS = 40_000_000, 300_000, 300


def pool_size(width: int, steps: int) -> int:
    """For examples of `width` values, from a dataset of so many labelled steps."""
    return max(1, min(POOL_STEPS, POOL_VALUES // width, steps))


class Pools(Generic[Pool]):
    """Each pool follows from the seed and its number, so a resumed training meets the same examples."""

    def __init__(self, fill: Callable[[np.random.Generator], Pool], steps_per_pool: int, seed: int) -> None:
        self._fill, self._steps_per_pool, self._seed = fill, steps_per_pool, seed
        self._current: dict[int, Pool] = {}

    def at(self, step: int) -> Pool:
        if (number := step // self._steps_per_pool) not in self._current:
            self._current.clear()
            self._current[number] = self._fill(np.random.default_rng([self._seed, number]))
        return self._current[number]


def draw_batch(pool: tuple[Tensor, Tensor], size: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
    examples, labels = pool
    chosen = torch.from_numpy(generator.integers(len(examples), size=size))
    return examples.index_select(0, chosen), labels.index_select(0, chosen)
