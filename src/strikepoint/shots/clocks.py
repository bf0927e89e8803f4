"""Raw time axes: finding them, and placing their samples on the even grid."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from strikepoint.errors import InputError
from strikepoint.shots.units import Floats

SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanosecond", "nanoseconds"], 1e-9),
}
# Diagnostics sample at 10 Hz or more, so a slower fastest clock without a unit may well count milliseconds.
SLOWEST_PLAUSIBLE_STEP = 0.2
_CLOCK_NAME = re.compile(r"t|times?|time[_\- ].+|.+[_\- ]time", re.IGNORECASE)


def is_clock_name(name: Hashable) -> bool:
    return _CLOCK_NAME.fullmatch(str(name)) is not None


@dataclass(frozen=True)
class Clock:
    name: str
    seconds: Floats
    rounding: float
    """Relative precision of the number type that the times came in."""
    states_unit: bool

    @classmethod
    def of(cls, name: str, variable: xr.Variable) -> "Clock":
        times = variable.to_numpy()
        unit = str(variable.attrs.get("units", "")).strip().lower()
        if times.dtype.kind == "m":
            times, unit = times / np.timedelta64(1, "s"), "s"
        if not unit and (suffix := re.split(r"[_\- ]", name.lower())[-1]) in SECONDS_IN:
            unit = suffix
        if times.dtype.kind not in "fiu" or (unit and unit not in SECONDS_IN):
            raise InputError(
                f"the clock '{name}' is not in s, ms, us or ns. Give time as numbers on the shot's own clock."
            )
        if not np.isfinite(times).all():
            raise InputError(f"the clock '{name}' has missing times. Remove the samples that lack one.")
        if (backwards := np.flatnonzero(times[1:] < times[:-1])).size:
            index = backwards[0]
            raise InputError(
                f"the clock '{name}' runs backwards, from {times[index]:g} to {times[index + 1]:g} at sample "
                f"{index + 2}. Sort the samples by time or, if they are of several shots, add a shot column."
            )
        # Times that were once float32 keep its rounding, whatever type holds them now.
        single = times.dtype.kind == "f" and np.array_equal(times, times.astype(np.float32))
        rounding = float(np.finfo(np.float32).eps if single else 4 * np.finfo(np.float64).eps)
        return cls(name, times.astype(np.float64) * SECONDS_IN.get(unit, 1.0), rounding, bool(unit))

    def _slack(self, ticks: Floats) -> Floats:
        # The floor covers clocks that were built by adding up a step.
        return np.clip(np.abs(ticks) * self.rounding, 1e-6, 0.5)

    def span(self, rate: float) -> tuple[int, int]:
        """The grid ticks whose steps hold the first and the last sample."""
        ticks = self.seconds[[0, -1]] * rate
        first, last = np.ceil(ticks - self._slack(ticks))
        return int(first), int(last)

    def step_ends(self, ticks: Floats, rate: float) -> NDArray[np.intp]:
        """For each grid tick, how many samples lie at or before it."""
        ends = np.searchsorted(self.seconds, (ticks + self._slack(ticks)) / rate, side="right")
        ends[ticks >= self.span(rate)[1]] = len(self.seconds)
        return ends

    def ticks_at(self, rate: float) -> bool:
        """Whether this is already an even clock of that rate, wherever it starts."""
        ticks = self.seconds * rate
        drift = ticks - ticks[0] - np.arange(len(ticks))
        return bool((np.abs(drift) <= 1e-3 + 2 * self._slack(ticks)).all())


def find_clocks(raw: xr.Dataset) -> dict[Hashable, Clock]:
    """The clock of each dimension that has one: a variable along it with a clock's name or unit."""
    found: dict[Hashable, tuple[int, Hashable]] = {}
    for name, variable in raw.variables.items():
        if variable.ndim != 1 or not variable.size:
            continue
        dimension = variable.dims[0]
        timed = str(variable.attrs.get("units", "")).lower() in SECONDS_IN
        # A signal such as `confinement_time` is no clock, so looser names count for coordinates only.
        evidence = [
            str(name).lower() == "time",
            name == dimension and (is_clock_name(name) or timed),
            name in raw.coords and is_clock_name(name) and not str(name).endswith("_held"),
            str(name).lower() == "t" and timed,
        ]
        if any(evidence) and evidence.index(True) < found.get(dimension, (len(evidence),))[0]:
            found[dimension] = (evidence.index(True), name)
    if not found:
        raise InputError("there is no time axis. Name the column or coordinate of sample times 'time'.")
    clocks = {dimension: Clock.of(str(name), raw.variables[name]) for dimension, (_, name) in found.items()}
    _require_known_unit(list(clocks.values()))
    return clocks


def _require_known_unit(clocks: list[Clock]) -> None:
    unstated = [clock for clock in clocks if not clock.states_unit and clock.seconds[-1] > clock.seconds[0]]
    steps = [float(np.median(np.diff(np.unique(clock.seconds[:1000])))) for clock in unstated]
    if steps and min(steps) >= SLOWEST_PLAUSIBLE_STEP:
        raise InputError(
            f"the clock '{unstated[0].name}' states no unit and advances by {steps[0]:g}, which could be seconds "
            "or milliseconds. State the unit: name it time_ms or time_s, or give its unit with --signals."
        )
