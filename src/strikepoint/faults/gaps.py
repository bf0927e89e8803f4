"""Faults that remove values, leaving NaN."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from strikepoint.errors import InputError, listing
from strikepoint.faults.arguments import (
    Floats,
    Mask,
    Seed,
    as_count,
    as_generator,
    as_mask,
    as_share,
    as_values,
    channel_mask,
)
from strikepoint.faults.kernels import LEVELS, PIECE, as_windows, blank, draw_levels, pieces


def dropout(values: ArrayLike, share: float, rng: Seed) -> Floats:
    """Remove each value independently with probability `share`, which is rounded to a multiple of 1/65536."""
    array, threshold, generator = as_values(values), round(as_share(share) * LEVELS), as_generator(rng)
    flat, damaged = array.ravel(), np.empty(array.size, array.dtype)
    for start in range(0, flat.size, PIECE):
        piece = flat[start : start + PIECE]
        blank(piece, draw_levels(piece.size, generator) < threshold, out=damaged[start : start + PIECE])
    return damaged.reshape(array.shape)


def ablate(values: ArrayLike, channels: ArrayLike) -> Floats:
    """Remove whole channels."""
    damaged = as_values(values).copy()
    damaged.swapaxes(-1, -2)[channel_mask(channels, damaged)] = np.nan
    return damaged


def gap(values: ArrayLike, share: float, place: Literal["front", "random", "end"], rng: Seed | None = None) -> Floats:
    """Remove one stretch of time from all channels. Its length is `share` of the window, with halves rounded down."""
    damaged = as_values(values).copy()
    windows, time = as_windows(damaged), damaged.shape[-2]
    # The inner rounding makes a half of 0.07 * 50, which is 3.5000000000000004.
    length = math.ceil(round(as_share(share) * time, 9) - 0.5)
    match place:
        case "front":
            windows[:, :length] = np.nan
        case "end":
            windows[:, time - length :] = np.nan
        case "random":
            starts = as_generator(rng).integers(time - length + 1, size=len(windows))
            stretches = np.lib.stride_tricks.sliding_window_view(windows, length, axis=1, writeable=True)
            stretches[np.arange(len(windows)), starts] = np.nan
        case _:
            raise InputError(f"`place` is {place!r}. Give 'front', 'random' or 'end'.")
    return damaged


def replay(values: ArrayLike, patterns: ArrayLike, rng: Seed) -> Floats:
    """Give each window the gaps of a random one of `patterns`: bool [count, time, channels], true where missing."""
    array, masks = as_values(values), as_mask(patterns, "patterns")
    if masks.shape[1:] != array.shape[-2:] or not len(masks):
        time, channels = array.shape[-2:]
        raise InputError(f"`patterns` has shape {masks.shape}. Give [count, {time}, {channels}], with count above 0.")
    windows = as_windows(array)
    drawn = as_generator(rng).integers(len(masks), size=len(windows))
    damaged = np.empty(windows.shape, array.dtype)
    for piece in pieces(windows):
        blank(windows[piece], masks[drawn[piece]], out=damaged[piece])
    return damaged.reshape(array.shape)


def random_channels(values: ArrayLike, count: int, rng: Seed, widths: ArrayLike | None = None) -> Mask:
    """A mask [..., channels] of `count` distinct channels for each window.

    With `widths`, the number of channels of each signal in order, it holds `count` whole signals.
    """
    *batch, _, channels = as_values(values).shape
    sizes = np.ones(channels, int) if widths is None else np.asarray(widths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 1).any() or sizes.sum() != channels:
        raise InputError(f"`widths` is {listing(sizes.flat)}. List whole numbers above 0 that add up to {channels}.")
    if as_count(count, "count") > len(sizes):
        kind = "channels" if widths is None else "signals"
        raise InputError(f"`count` is {count}, more than there are {kind}. Give at most {len(sizes)}.")
    ranks = as_generator(rng).random((*batch, len(sizes))).argsort()
    return np.repeat(ranks < count, sizes.astype(np.intp), axis=-1)


def removed(original: ArrayLike, damaged: ArrayLike) -> Mask:
    """True where a fault took a value away. Gaps that were there before it are false."""
    was_missing, is_missing = _missing(original, damaged)
    return np.greater(is_missing, was_missing, out=is_missing)


def removed_share(original: ArrayLike, damaged: ArrayLike) -> float:
    """The share of the present values that a fault took away, or NaN if none was present."""
    was_missing, is_missing = _missing(original, damaged)
    present = was_missing.size - np.count_nonzero(was_missing)
    return float(np.count_nonzero(is_missing > was_missing) / present) if present else math.nan


def _missing(original: ArrayLike, damaged: ArrayLike) -> tuple[Mask, Mask]:
    before, after = as_values(original, "original"), as_values(damaged, "damaged")
    if before.shape != after.shape:
        raise InputError(
            f"`original` has shape {before.shape} and `damaged` {after.shape}. Give the same windows for both."
        )
    return np.isnan(before), np.isnan(after)
