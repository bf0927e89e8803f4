"""The benchmark's windows of one shot, as read-only views of its signals."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from strikepoint.tokamark.definitions import BenchmarkTask, kind_of
from strikepoint.tokamark.traces import Trace

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Window:
    shot: int
    index: int
    """Among all of the shot's cuts."""
    cut: float
    """The time before which the input ends. It says nothing of a disruption."""
    input: dict[str, Trace]
    actuator: dict[str, Trace]
    output: dict[str, Trace]
    """Empty in a window that is to be predicted."""


def _padded(trace: Trace, step: float, start: float, end: float) -> Trace:
    """With NaN to beyond `start` and `end`."""
    time, values = trace.time.view(), trace.values.view()
    before, after = (math.ceil(gap / step) + 1 if gap > 0 else 0 for gap in (time[0] - start, end - time[-1]))
    if before or after:
        time = np.r_[time[0] - step * np.arange(before, 0, -1), time, time[-1] + step * np.arange(1, after + 1)]
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(before, after)], constant_values=np.nan)
    # Windows overlap, so a change to one would reach its neighbours.
    time.flags.writeable = values.flags.writeable = False
    return Trace(time, values)


class _Slices:
    """Where one signal's part of each window starts and stops."""

    def __init__(self, trace: Trace, starts: Indices, stops: Indices) -> None:
        self.trace, self.starts, self.stops = trace, starts, stops
        # Python's own numbers slice several times faster.
        self._ends = list(zip(starts.tolist(), stops.tolist(), strict=True))

    @classmethod
    def absent(cls, shape: tuple[int, ...], length: int, windows: int) -> "_Slices":
        nothing = Trace(np.broadcast_to(np.nan, length), np.broadcast_to(np.nan, (*shape, length)))
        return cls(nothing, np.zeros(windows, np.intp), np.full(windows, length))

    def __getitem__(self, window: int) -> Trace:
        (time, values), (start, stop) = self.trace, self._ends[window]
        if start >= 0 and stop <= len(time):
            return Trace(time[start:stop], values[..., start:stop])
        clamped = np.arange(start, stop).clip(0, len(time) - 1)
        return Trace(time[clamped], values[..., clamped])

    def any_value(self) -> NDArray[np.bool_]:
        counts, last = np.r_[0, self.trace.present.cumsum()], len(self.trace.time) - 1
        return np.asarray(counts[self.stops.clip(1, last + 1)] > counts[self.starts.clip(0, last)])


def _edges(traces: Mapping[str, Trace], names: tuple[str, ...], which: int) -> list[float]:
    """The first or last time with a value, of each of these signals that has any."""
    measured = (traces[name].time[traces[name].present] for name in names if name in traces)
    return [float(time[which]) for time in measured if len(time)]


class ShotWindows:
    def __init__(self, task: BenchmarkTask, number: int, traces: Mapping[str, Trace]) -> None:
        self.task, self.number = task, number
        self.cuts, self._traces = np.empty(0), {}
        self.start = min(_edges(traces, task.given, 0), default=math.inf)
        if self.start < (end := max(_edges(traces, task.outputs, -1), default=-math.inf)):
            self.cuts = np.arange(self.start + task.history, end - task.delay - task.horizon, task.stride)
            self._traces = {name: _padded(trace, kind_of(name).step, self.start, end) for name, trace in traces.items()}
        self._inputs = {name: self._given(name, False) for name in task.inputs}
        self._actuators = {name: self._given(name, True) for name in task.actuators}
        self._outputs = {name: self._output(name) for name in task.outputs}

    def _indices(self, name: str, times: NDArray[np.float64]) -> Indices:
        return np.asarray(np.rint((times - self._traces[name].time[0]) / kind_of(name).step), np.intp)

    def _given(self, name: str, ahead: bool) -> _Slices:
        task, kind = self.task, kind_of(name)
        past, future = kind.samples(task.history), ahead * (kind.samples(task.delay) + kind.samples(task.horizon))
        if name not in self._traces:
            return _Slices.absent(kind.shape, past + future, len(self.cuts))
        cuts = self._indices(name, self.cuts)
        starts = self._indices(name, np.full_like(self.cuts, self.start)) if task.whole_past else cuts - past
        return _Slices(self._traces[name], starts, cuts + future)

    def _output(self, name: str) -> _Slices:
        kind = kind_of(name)
        length = kind.samples(self.task.horizon)
        if name not in self._traces:
            return _Slices.absent(kind.shape, length, len(self.cuts))
        starts = self._indices(name, self.cuts + self.task.delay)
        return _Slices(self._traces[name], starts, starts + length)

    def scored(self) -> list[int]:
        """The windows that have a value of every output, and of some input or actuator."""
        given = [slices.any_value() for slices in (*self._inputs.values(), *self._actuators.values())]
        wanted = [slices.any_value() for slices in self._outputs.values()]
        return list(map(int, np.flatnonzero(np.any(given, axis=0) & np.all(wanted, axis=0))))

    def input(self, index: int, name: str) -> Trace:
        return self._inputs[name][index]

    def output(self, index: int) -> dict[str, Trace]:
        return {name: slices[index] for name, slices in self._outputs.items()}

    def window(self, index: int, answered: bool = True) -> Window:
        inputs, actuators = (
            {name: slices[index] for name, slices in role.items()} for role in (self._inputs, self._actuators)
        )
        output = self.output(index) if answered else {}
        return Window(self.number, index, float(self.cuts[index]), inputs, actuators, output)

    def __iter__(self) -> Iterator[Window]:
        return map(self.window, range(len(self.cuts)))
