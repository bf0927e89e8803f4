"""Many damaged copies of the same windows through a model, each from the state at its window's start."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from strikepoint.conditioning.scans import State
from strikepoint.runtime.pipeline import Pipeline
from strikepoint.tasks.task import Array

# Series that take a step together: enough to outweigh each operation's overhead, and few enough for the cache.
_SERIES_AT_ONCE = 24_000
_MOST_VALUES = 20_000_000
_MOST_COPIES = 16


def windows_at_once(length: int, channels: int) -> int:
    return max(1, min(_SERIES_AT_ONCE, _MOST_VALUES // length) // channels)


def _repeated(state: State, copies: int) -> State:
    return tuple(torch.cat([part] * copies) for part in state)


class Branches:
    def __init__(self, pipeline: Pipeline, clean: Array, start: State) -> None:
        """`clean` is [windows, time, channels], and `start` has a state for each window."""
        self.pipeline, self.clean, self.start = pipeline, clean, start
        self.most_series = windows_at_once(*clean.shape[1:]) * clean.shape[2]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.pipeline.device)

    def values(self, copies: Iterator[Array]) -> Iterator[Array]:
        """For each copy, the model's value at the last step of each window."""
        batches = self._by_channel(copies) if self.pipeline.network.by_channel else self._whole(copies)
        for values in batches:
            yield from values.cpu().numpy().reshape(-1, len(self.clean), values.shape[-1])

    def _whole(self, copies: Iterator[Array]) -> Iterator[Tensor]:
        while some := list(islice(copies, max(1, self.most_series // self.clean[:, 0].size))):
            yield self.pipeline.newest(self._tensor(np.concatenate(some)), _repeated(self.start, len(some)))

    def _by_channel(self, copies: Iterator[Array]) -> Iterator[Tensor]:
        """Up to the last step only the channels that a fault changed are run again, which are mostly few."""
        late = self.pipeline.advance(self._tensor(self.clean[:, :-1]), self.start)
        bits = self.clean.view(np.int32)
        while True:
            changed, series, last_steps = [], [], []
            for copy in islice(copies, _MOST_COPIES):
                changed.append((copy.view(np.int32) != bits).any(axis=1))
                series.append(copy.swapaxes(1, 2)[changed[-1]][:, :-1])
                last_steps.append(copy[:, -1:].copy())
                if sum(map(len, series)) >= self.most_series / 2:
                    break
            if not changed:
                return
            state = _repeated(late, len(changed))
            window, channel = map(self._tensor, np.nonzero(np.concatenate(changed)))
            if len(window):
                self._rerun(self._tensor(np.concatenate(series)), window, channel, state)
            yield self.pipeline.newest(self._tensor(np.concatenate(last_steps)), state)

    def _rerun(self, series: Tensor, window: Tensor, channel: Tensor, into: State) -> None:
        """Run `series` [count, time] as the channels of one shot, and put their states in their places."""
        start = tuple(
            part[window % len(self.clean), ..., channel].movedim(0, -1)[None].contiguous() for part in self.start
        )
        for whole, part in zip(into, self.pipeline.advance(series.T[None], start, channel), strict=True):
            whole[window, ..., channel] = part[0].movedim(-1, 0)
