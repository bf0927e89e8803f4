"""Silent faults: the sensor still reports, but wrongly, from the window's first step to its last.

What was missing stays missing, and nothing else becomes so. Each size is a number, or broadcasts to [..., channels].
"""

import numpy as np
from numpy.typing import ArrayLike

from strikepoint.errors import InputError
from strikepoint.faults.arguments import (
    Floats,
    Seed,
    as_count,
    as_floats,
    as_generator,
    as_share,
    as_values,
    channel_mask,
    per_channel,
    spread,
)
from strikepoint.faults.kernels import LEVELS, carry_forward, draw_levels


def stuck(values: ArrayLike, channels: ArrayLike) -> Floats:
    """Hold each channel at its first present value."""
    failing = _Failing(values, channels)
    return failing.replaced(_first_present(failing.series))


def silent_zero(values: ArrayLike, channels: ArrayLike) -> Floats:
    """Read zero, as a dead sensor that nobody has flagged does."""
    failing = _Failing(values, channels)
    return failing.replaced(np.zeros(1, failing.series.dtype))


def drift(values: ArrayLike, channels: ArrayLike, size: ArrayLike) -> Floats:
    """Add an offset that rises linearly from zero at the first step to `size` at the last."""
    failing = _Failing(values, channels)
    # Counted backwards, so that a window of one step gets the whole offset.
    ramp = np.linspace(1, 0, failing.series.shape[1], dtype=failing.series.dtype)[::-1].copy()
    failing.series += failing.sizes(size, "size") * ramp
    return failing.result()


def gain(values: ArrayLike, channels: ArrayLike, factor: ArrayLike) -> Floats:
    """Multiply by `factor`, as a wrong calibration does."""
    failing = _Failing(values, channels)
    failing.series *= failing.sizes(factor, "factor")
    return failing.result()


def clip(values: ArrayLike, channels: ArrayLike, low: ArrayLike, high: ArrayLike) -> Floats:
    """Saturate at `low` and `high`. An infinite limit leaves that side open."""
    failing = _Failing(values, channels)
    lows, highs = failing.sizes(low, "low", open_end=-np.inf), failing.sizes(high, "high", open_end=np.inf)
    if (lows > highs).any():
        raise InputError("`low` is above `high` on a chosen channel. Give the lower limit first.")
    np.clip(failing.series, lows, highs, out=failing.series)
    return failing.result()


def spikes(values: ArrayLike, channels: ArrayLike, size: ArrayLike, share: float, rng: Seed) -> Floats:
    """Move each sample up or down by `size` with probability `share`, which is rounded to a multiple of 1/65536."""
    failing, threshold = _Failing(values, channels), round(as_share(share) * LEVELS)
    # Drawn for every channel, so that the spikes of one do not depend on which others fail.
    levels = draw_levels(failing.values.size, as_generator(rng)).reshape(*failing.chosen.shape, failing.series.shape[1])
    levels = levels[failing.chosen]
    signs = (levels & 1).astype(np.int8) * 2 - 1
    failing.series += failing.sizes(size, "size") * (signs * (levels < threshold))
    return failing.result()


def delay(values: ArrayLike, channels: ArrayLike, steps: int, before: ArrayLike | None = None) -> Floats:
    """Report what was measured `steps` earlier.

    `before` [..., at least `steps`, channels] holds the samples ahead of the window. Where the earlier sample is
    missing, the last present one stands in; with none, as at the start without `before`, the first present one does.
    """
    failing, steps = _Failing(values, channels), as_count(steps, "steps")
    time = failing.series.shape[1]
    if before is None:
        ahead = _first_present(failing.series).repeat(min(steps, time), axis=1)
    else:
        ahead = failing.samples_ahead(before, steps)
    history = np.concatenate([ahead, failing.series], axis=1, dtype=failing.series.dtype)
    history[:, :1] = _first_present(history)
    carry_forward(history[:, :, None])
    start = max(0, ahead.shape[1] - steps)
    return failing.replaced(history[:, start : start + time])


def sign_flip(values: ArrayLike, channels: ArrayLike) -> Floats:
    """Reverse the sign, as swapped leads do."""
    return gain(values, channels, -1)


class _Failing:
    """A copy of the failing channels as `series` [count, time], so that healthy ones cost no arithmetic."""

    def __init__(self, values: ArrayLike, channels: ArrayLike) -> None:
        self.values = as_values(values)
        self.chosen = channel_mask(channels, self.values)
        self.series: Floats = self.values.swapaxes(-1, -2)[self.chosen]

    def sizes(self, numbers: ArrayLike, name: str, open_end: float = np.nan) -> Floats:
        """One number for each series, as a column."""
        sizes = per_channel(numbers, self.values, name)[self.chosen].astype(self.series.dtype)
        if (unusable := sizes[~np.isfinite(sizes) & (sizes != open_end)]).size:
            raise InputError(f"`{name}` is {unusable[0]} on a chosen channel. Give a finite number.")
        return sizes[:, None]

    def samples_ahead(self, before: ArrayLike, steps: int) -> Floats:
        array, channels = as_floats(before, "before"), self.values.shape[-1]
        if array.ndim < 2 or array.shape[-2] < steps or array.shape[-1] != channels:
            raise InputError(f"`before` has shape {array.shape}. Give [..., at least {steps}, {channels}].")
        return spread(array, (*self.values.shape[:-2], *array.shape[-2:]), "before").swapaxes(-1, -2)[self.chosen]

    def replaced(self, readings: Floats) -> Floats:
        # Clipping to a single value gives that value, but keeps NaN.
        np.minimum(np.maximum(self.series, readings, out=self.series), readings, out=self.series)
        return self.result()

    def result(self) -> Floats:
        damaged = self.values.copy()
        damaged.swapaxes(-1, -2)[self.chosen] = self.series
        return damaged


def _first_present(series: Floats) -> Floats:
    return np.take_along_axis(series, np.isnan(series).argmin(axis=1, keepdims=True), axis=1)
