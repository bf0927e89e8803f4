"""ELMs as short bursts in the power on the target, and the steps between them."""

from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from strikepoint.physics.arrays import Array
from strikepoint.physics.peaks import Steps, highest_within, local_peaks, rises_and_widths

LONGEST_STEP = 2.5e-3
"""A slower clock cannot tell one ELM from the next."""
_REACH = 0.01  # s on either side of a peak, within which the power must come down
_LONGEST_HALF_WIDTH = 6e-3
_SHORTEST_PERIOD, _LONGEST_PERIOD = 1e-3, 0.2
# A burst must pass all three: over the noise, over the load beside it, and over the shot's usual load.
_NOISE_DEVIATIONS, _SHARE_OF_LEVEL, _SHARE_OF_USUAL = 7.0, 0.5, 0.1
_TAIL = 0.05  # of its height, at which a burst has ended
_FEWEST_DIPS, _DIPS_A_WINDOW = 8, 101


class Elms(NamedTuple):
    """One value an ELM. The first three are indices of steps."""

    start: Steps
    """The last step before the rise."""
    peak: Steps
    end: Steps
    """The first step after the fall."""

    def during(self, steps: int) -> NDArray[np.bool_]:
        inside = np.zeros(steps, bool)
        for start, end in zip(self.start, self.end, strict=True):
            inside[start + 1 : end] = True
        return inside

    def energies(self, time: Array, power: Array) -> Array:
        """The integral of `power` above its level just before each ELM."""
        energies, earliest = [], 0
        for start, end in zip(self.start, self.end, strict=True):
            span = slice(start, end + 1)
            energies.append(np.trapezoid(power[span] - _level(power, start, earliest), time[span]))
            earliest = end
        return np.array(energies, float)

    def between(self, time: Array) -> NDArray[np.bool_]:
        """The later half of each wait for the next ELM, when the last one's heat has gone."""
        quiet = np.zeros(len(time), bool)
        for end, start in zip(self.end[:-1], self.start[1:], strict=True):
            quiet[(end + start + 1) // 2 : start + 1] = time[start] - time[end] <= _LONGEST_PERIOD
        return quiet


def find_elms(time: Array, power: Array) -> Elms:
    """In `power` of any unit, which has no NaN, at `time` in s. A burst rises and falls again, as no step does."""
    if len(time) < 3 or (step := float(np.median(np.diff(time)))) <= 0:
        return Elms(*np.empty((3, 0), np.intp))
    reach = min(max(round(_REACH / step), 2), len(time))
    peaks = local_peaks(power, widest=reach)
    peaks = highest_within(power, peaks[power[peaks] >= 0], _SHORTEST_PERIOD / step)
    noise = _noise(power, peaks)
    # A foot is the lowest of many steps, so noise alone puts it this many deviations under the load.
    deviations = _NOISE_DEVIATIONS + np.sqrt(2 * np.log(reach))
    least = np.maximum(deviations * noise, _SHARE_OF_USUAL * np.quantile(np.abs(power), 0.9))
    rises, halves = rises_and_widths(power, peaks, reach, least)
    bursts = (rises > _SHARE_OF_LEVEL * np.abs(power[peaks] - rises)) & (halves * step <= _LONGEST_HALF_WIDTH)
    return _spans(power, reach, *(values[bursts].tolist() for values in (peaks, rises, halves, noise)))


def _spans(
    power: Array, reach: int, peaks: list[int], rises: list[float], halves: list[float], noise: list[float]
) -> Elms:
    # Neighbours part at the lowest step between them.
    borders = [*(one + int(power[one:other].argmin()) for one, other in pairwise(peaks)), len(power) - 1]
    spans, earliest, at = [], 0, power.item
    for peak, rise, half, deviation, latest in zip(peaks, rises, halves, noise, borders, strict=False):
        start, top = peak - 1, at(peak)
        while start > max(earliest, peak - reach) and (
            at(start) > top - rise / 2 or at(start) - at(start - 1) > _TAIL * rise / half
        ):
            start -= 1
        level = _level(power, start, earliest)
        if top - level <= _NOISE_DEVIATIONS * deviation:
            continue  # Noise on the crest of a slow swell, which lent it its height.
        tail = power[peak + 1 : min(latest, peak + reach) + 1]
        level = max(level, tail.item(tail.argmin()))
        earliest = peak + 1 + int((tail <= level + _TAIL * (top - level)).argmax())
        spans.append((start, peak, earliest))
    return Elms(*np.array(spans, np.intp).reshape(-1, 3).T)


def _level(power: Array, start: int, earliest: int) -> float:
    return float(median(power[max(start - 2, earliest) : start + 1].tolist()))


def _noise(power: Array, steps: Steps) -> Array:
    """The deviation at those steps, from how the dips differ: frequent ELMs leave no other step alone."""
    dips = local_peaks(-power, widest=len(power))
    # In white noise, the median differences between steps and between dips are 0.95 and 0.7 deviations.
    if len(dips) < _FEWEST_DIPS:
        return np.full(len(steps), np.median(np.abs(np.diff(power))) / 0.95)
    changes = np.abs(np.diff(power[dips]))
    usual = median_filter(changes, min(_DIPS_A_WINDOW, len(changes)), mode="mirror")
    return np.asarray(np.interp(steps, dips[1:], usual / 0.7))
