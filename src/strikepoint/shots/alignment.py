"""Causal alignment: the value at grid time t comes from raw samples at or before t."""

from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from strikepoint.errors import InputError, listing, notices
from strikepoint.shots.clocks import Clock, find_clocks
from strikepoint.shots.holding import hold_ends
from strikepoint.shots.signals import held_name, time_axis
from strikepoint.shots.units import Floats

Flags = NDArray[np.bool_]

DEFAULT_RATE = 1000.0
MOST_STEPS = 20_000_000
MOST_VALUES = 1_000_000_000
# IMAS marks an empty value with -9e40 and netCDF with 9.97e36, and no measurement comes near either.
LARGEST_VALUE = 9e36
OWN_TIMES = "own_times"
"""The key of `encoding` that keeps an even clock which was moved onto the grid."""


def require_possible_rate(rate: float) -> None:
    if not 0 < rate < np.inf:
        raise InputError(f"a rate of {rate:g} Hz is impossible. Give --rate a positive number.")


def align(raw: xr.Dataset, rate: float = DEFAULT_RATE, *, keep_even_clock: bool = False) -> xr.Dataset:
    """Turn signals on any number of clocks into a shot whose times are whole multiples of 1 / `rate`.

    Fast signals are averaged over the last step; slow ones are held, and marked so. With `keep_even_clock`,
    signals that share one even clock of that rate keep it, and their gaps, exactly as they are.
    """
    require_possible_rate(rate)
    clocks, marks = find_clocks(raw), _held_marks(raw)
    signals = _timed_signals(raw, clocks, set(map(held_name, marks)))
    used = {variable.dims[0]: clocks[variable.dims[0]] for variable in signals.values()}
    first, *others = used.values()
    keep = keep_even_clock and not others and first.ticks_at(rate)
    if keep:
        times, grids = first.seconds, {}
    else:
        channels = sum(variable.size // len(variable) for variable in signals.values())
        ticks = _grid_ticks(list(used.values()), rate, channels)
        times, grids = ticks / rate, {name: _Grid(clock, ticks, rate) for name, clock in used.items()}

    variables, coordinates = {}, {"time": time_axis(times)}
    for name, variable in signals.items():
        values, held = _with_nan_for_missing(variable.values), marks.get(name)
        if not keep:
            values, held = grids[variable.dims[0]].resample(values, held)
        variables[name] = xr.Variable(("time", *variable.dims[1:]), values, variable.attrs, fastpath=True)
        if held is not None and held.any():
            coordinates[held_name(name)] = xr.Variable("time", held, fastpath=True)
        for axis in variable.dims[1:]:
            if (labels := raw.variables.get(axis)) is not None and labels.dims == (axis,):
                coordinates[str(axis)] = xr.Variable(axis, labels.values, labels.attrs)
    shot = xr.Dataset(variables, coordinates, raw.attrs)
    if (
        not others
        and len(times) == len(first.seconds)
        and abs(times[0] - first.seconds[0]) * rate > 1e-3
        and first.ticks_at(rate)
    ):
        shot.encoding[OWN_TIMES] = first.seconds
    return shot


def _held_marks(raw: xr.Dataset) -> dict[str, Flags]:
    """Which samples are copies, for signals that were aligned before. A table has the marks as columns."""
    marks = {}
    for name in map(str, raw.data_vars):
        if (mark := raw.variables.get(held_name(name))) is None:
            continue
        flags = mark.values
        if flags.dtype != bool and not np.isin(flags, (0, 1)).all():
            raise InputError(
                f"the name '{held_name(name)}' is kept for marking where '{name}' is held. "
                "Rename that signal with --signals."
            )
        marks[name] = flags.astype(bool)
    return marks


def _timed_signals(raw: xr.Dataset, clocks: dict[Hashable, Clock], marks: set[str]) -> dict[str, xr.Variable]:
    """Each numeric scalar or profile that has one clock, with time first."""
    signals, skipped = {}, []
    not_signals = marks | {clock.name for clock in clocks.values()}
    for name in raw.data_vars:
        if name in not_signals:
            continue
        variable = raw.variables[name]
        timed = [dimension for dimension in variable.dims if dimension in clocks]
        if len(timed) == 1 and variable.ndim <= 2 and variable.size and variable.dtype.kind in "fiub":
            signals[str(name)] = variable if variable.dims[0] == timed[0] else variable.transpose()
        else:
            skipped.append(str(name))
    for name in set(raw.coords) - not_signals - set(raw.dims):
        if clocks.keys() & raw.variables[name].dims:
            skipped.append(f"{name} (a coordinate)")
    if not signals:
        others = f", only {listing(skipped)}" if skipped else ""
        raise InputError(f"there is no numeric signal along its time axis{others}. Check that it is the right file.")
    if skipped:
        notices.warning("Left out, as not numeric signals or profiles in time: %s", listing(sorted(skipped)))
    return signals


def _grid_ticks(clocks: list[Clock], rate: float, channels: int) -> Floats:
    firsts, lasts = zip(*(clock.span(rate) for clock in clocks), strict=True)
    first, last = min(firsts), max(lasts)
    steps = last - first + 1
    if steps > MOST_STEPS or steps * channels > MOST_VALUES:
        raise InputError(
            f"time runs from {first / rate:g} to {last / rate:g} s, which at {rate:g} Hz passes the limit of "
            f"{MOST_STEPS:,} steps or {MOST_VALUES:,} values a shot. Remove any stray time, or lower --rate."
        )
    return np.arange(first, last + 1, dtype=np.float64)


def _with_nan_for_missing(values: NDArray[np.generic]) -> Floats:
    numbers: Floats = np.asarray(values, np.float32 if values.dtype.char == "f" else np.float64)
    beyond = np.abs(numbers) > LARGEST_VALUE
    return np.where(beyond, np.nan, numbers) if beyond.any() else numbers


def _empty_rows(columns: Floats) -> Flags:
    missing = np.isnan(columns)
    return missing[:, 0] if missing.shape[1] == 1 else np.asarray(missing.all(axis=1))


class _Grid:
    """Where one clock's samples fall on the grid, worked out once for all its signals."""

    def __init__(self, clock: Clock, ticks: Floats, rate: float) -> None:
        self.clock = clock
        self.rate = rate
        self.times = ticks / rate
        self.ends = clock.step_ends(ticks, rate)
        self.counts = np.diff(self.ends, prepend=0)
        self.filled = np.flatnonzero(self.counts)

    def resample(self, values: Floats, held: Flags | None) -> tuple[Floats, Flags]:
        """Values on the grid, and which of its steps are held. `held` marks raw samples that are copies."""
        columns = values.reshape(len(values), -1)
        means = self._average(columns if held is None else np.where(held[:, None], np.nan, columns))
        unmeasured = _empty_rows(means)
        if unmeasured.any():
            if held is not None:
                means[unmeasured] = self._average(columns)[unmeasured]
            self._hold(means, np.flatnonzero(~_empty_rows(columns)))
            unmeasured &= ~_empty_rows(means)
        return means.reshape(-1, *values.shape[1:]), unmeasured

    def _average(self, columns: Floats) -> Floats:
        if len(self.filled) == len(columns) == len(self.times):
            return columns.copy()
        means = np.full((len(self.times), columns.shape[1]), np.nan, columns.dtype)
        if len(self.filled) == len(columns):
            means[self.filled] = columns
            return means
        starts, counts = (self.ends - self.counts)[self.filled], self.counts[self.filled, None]
        if (missing := np.isnan(columns)).any():
            counts = counts - np.add.reduceat(missing, starts, dtype=np.intp)
            columns = np.where(missing, 0, columns)
        with np.errstate(invalid="ignore"):
            means[self.filled] = np.add.reduceat(columns, starts, dtype=np.float64) / counts
        return means

    def _hold(self, means: Floats, rows: NDArray[np.intp]) -> None:
        empty = _empty_rows(means)
        source = np.maximum.accumulate(np.where(empty, -1, np.arange(len(empty))))
        steps = np.flatnonzero(empty & (source >= 0))
        if not steps.size:
            return
        samples, sample_of_step = np.unique(np.searchsorted(rows, self.ends[steps]) - 1, return_inverse=True)
        ends = hold_ends(self.clock.seconds, rows, samples)[sample_of_step]
        slack = np.abs(ends) * self.clock.rounding + 1e-6 / self.rate
        steps = steps[self.times[steps] < ends - slack]
        means[steps] = means[source[steps]]
