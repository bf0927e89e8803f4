"""The time scale of a current quench, and what the plasma current says about how a shot ended."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from strikepoint.physics.arrays import Array, Values

# Levels are shares of the peak current, and times are in seconds.
DISRUPTIVE_LEVEL = 1 / 3  # most ramp-downs end in a small quench from below this
GONE_LEVEL = 0.1
SHORTEST_PLASMA = 0.03
_RETURNED_LEVEL = 0.15
_LOUDEST_NOISE = 0.1
_FINEST_STEP = 1e-3
_MEDIAN_STEPS = 5
_SPIKE_SHARE, _SPIKE_RISE_TIME = 0.05, 5e-3


def fastest_quench_time(cross_section: Values) -> Values:
    """The shortest quench of a conventional tokamak with this cross-section in m^2 (NF 47 S128).

    A quench time is the time from 80% to 20% of the current, divided by 0.6.
    """
    return 1.67e-3 * cross_section


@dataclass(frozen=True)
class ShotEnding:
    verdict: Literal["disrupted", "healthy", "undetermined"]
    time: float = np.nan
    """When the current quench starts. NaN unless disrupted."""


_UNDETERMINED = ShotEnding("undetermined")


def ending_from_current(time: Array, current: Array) -> ShotEnding:
    """Judge a shot by how its current falls. `time` rises, in seconds; `current` has any unit and sign."""
    if (plasma := _Plasma.of(time, current)) is None:
        return _UNDETERMINED
    # Larger devices have both longer shots and slower quenches, but a long pulse does not slow either fall.
    fastest_ramp = float(np.clip(0.04 * plasma.duration, 0.04, 2.0))
    slowest_quench = float(np.clip(0.02 * plasma.duration, 0.01, 0.15))
    slowest_quench = min(slowest_quench + 2 * plasma.step, fastest_ramp / 1.5)  # sampling blurs a fall

    if plasma.fall_time(DISRUPTIVE_LEVEL, GONE_LEVEL) <= slowest_quench:
        return _UNDETERMINED if plasma.sensor_died() else ShotEnding("disrupted", plasma.knee(slowest_quench))
    steepest = min(plasma.fall_time(low + 0.3, low) for low in np.linspace(GONE_LEVEL, 0.6, 11))
    if steepest < fastest_ramp or plasma.fell_unseen() or plasma.spiked_in_last(2 * fastest_ramp):
        return _UNDETERMINED
    return ShotEnding("healthy")


@dataclass(frozen=True)
class _Plasma:
    """A current as a share of its peak, without glitches, up to the first sample at which it is gone for good."""

    time: Array
    level: Array
    afterwards: Array
    step: float
    noise: float

    @classmethod
    def of(cls, time: Array, current: Array) -> "_Plasma | None":
        """None unless the record shows a plasma and its end."""
        time, current = _usable_samples(time, current)
        if len(time) < 2 * _MEDIAN_STEPS:
            return None
        # Unlike a mean, a running median leaves a quench as steep as it is.
        padded = np.pad(current, _MEDIAN_STEPS // 2, mode="edge")
        smooth = np.sort(np.lib.stride_tricks.sliding_window_view(padded, _MEDIAN_STEPS))[:, _MEDIAN_STEPS // 2]
        if not (peak := max(smooth[1:-1].min(), smooth[1:-1].max(), key=abs)):
            return None
        level = np.clip(smooth / peak, -1, 1)  # the median leaves a glitch on the first or last sample
        # For white noise the median second difference is 1.65 deviations, and ramps add nothing to it.
        noise = float(np.median(np.abs(np.diff(current, 2))) / 1.65 / abs(peak))
        if noise > _LOUDEST_NOISE or level[1:-1].min() < -DISRUPTIVE_LEVEL:
            return None
        last_high = int(np.flatnonzero(level >= DISRUPTIVE_LEVEL)[-1])
        stop = last_high + int(np.argmax(level[last_high:] < GONE_LEVEL)) + 1
        if level[stop - 1] >= GONE_LEVEL or (level[stop:] > _RETURNED_LEVEL + 3 * noise).any():
            return None
        plasma = cls(time[:stop], level[:stop], level[stop:], float(np.median(np.diff(time))), noise)
        lasting = np.count_nonzero(plasma.level >= GONE_LEVEL) >= _MEDIAN_STEPS and plasma.duration >= SHORTEST_PLASMA
        return plasma if lasting else None

    @property
    def duration(self) -> float:
        return float(self.time[-1] - self.time[np.argmax(self.level >= GONE_LEVEL)])

    def fall_time(self, high: float, low: float) -> float:
        """How long the whole peak current would take to vanish, at the pace of the last fall between two levels."""
        return (self._last_time_at(low) - self._last_time_at(high)) / (high - low)

    def knee(self, fall_time: float) -> float:
        """The time from which the current falls faster than that."""
        return float(self.time[np.argmax(self.level + (self.time - self.time[-1]) / fall_time)])

    def sensor_died(self) -> bool:
        """A steady reading that jumps to exactly zero, or on its last sample, is no evidence of a quench."""
        return bool(self.level[-3] > 0.9 * self.level[-4] and not self.afterwards.any())

    def fell_unseen(self) -> bool:
        """Whether a gap or a slow clock could hide a quench."""
        return bool(np.diff(self.level[self._last_index_at(0.9) :]).min() < -DISRUPTIVE_LEVEL)

    def spiked_in_last(self, seconds: float) -> bool:
        """A thermal quench makes the current jump, and the decay that follows can be as slow as a ramp-down."""
        late = (self.time > self.time[-1] - seconds) & (self.level >= DISRUPTIVE_LEVEL)
        later = np.interp(self.time[late] + max(_SPIKE_RISE_TIME, 2 * self.step), self.time, self.level)
        return bool((later - self.level[late] > np.maximum(_SPIKE_SHARE * self.level[late], 4 * self.noise)).any())

    def _last_index_at(self, level: float) -> int:
        return int(np.flatnonzero(self.level >= level)[-1])

    def _last_time_at(self, level: float) -> float:
        above = self._last_index_at(level)
        return float(np.interp(level, self.level[[above + 1, above]], self.time[[above + 1, above]]))


def _usable_samples(time: Array, current: Array) -> tuple[Array, Array]:
    """The samples that were measured, averaged down to about 1 kHz so that a spike looks alike at any rate."""
    measured = np.isfinite(time) & np.isfinite(current)
    if (nonzero := np.flatnonzero(measured & (current != 0))).size:
        # Exact zeros between readings are a sensor that dropped out and came back.
        measured[nonzero[0] : nonzero[-1]] &= current[nonzero[0] : nonzero[-1]] != 0
    time, current = time[measured].astype(float), current[measured].astype(float)
    if len(time) < 2 or np.median(np.diff(time)) > _FINEST_STEP / 1.5:
        return time, current
    _, bins, counts = np.unique(np.ceil(time / _FINEST_STEP), return_inverse=True, return_counts=True)
    return np.bincount(bins, time) / counts, np.bincount(bins, current) / counts
