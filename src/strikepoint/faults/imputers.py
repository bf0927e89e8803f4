"""Fill missing values.

`where` is a bool mask of the values to replace, whatever they hold, and by default is every NaN. Pass
`removed(original, damaged)` to fill what a fault took and leave the natural gaps as they are.
"""

import numpy as np
from numpy.typing import ArrayLike

from strikepoint.errors import InputError
from strikepoint.faults.arguments import Floats, Mask, as_floats, as_mask, as_values, per_channel, spread
from strikepoint.faults.kernels import CARRY_PIECE, as_windows, blank, carry_forward, pieces, select


def fill_zero(values: ArrayLike, where: ArrayLike | None = None) -> Floats:
    """Fill with zero in the signal's own unit, which is what a dead sensor reads."""
    array = as_values(values)
    return fill_mean(array, np.zeros(array.shape[-1]), where)


def fill_mean(values: ArrayLike, means: ArrayLike, where: ArrayLike | None = None) -> Floats:
    """Fill with `means` [channels]. Take them from training data: the test set's own would leak."""
    array, levels = as_values(values), as_floats(means, "means")
    if levels.shape != array.shape[-1:]:
        raise InputError(f"`means` has shape {levels.shape}. Give one for each of the {array.shape[-1]} channels.")
    windows, masks = as_windows(array), _masks(where, array)
    # A whole window of them lets NumPy run one long loop instead of a short one for each step.
    filling = np.tile(levels.astype(array.dtype), (array.shape[-2], 1))
    filled = np.empty(windows.shape, array.dtype)
    for piece in pieces(windows):
        mask = np.isnan(windows[piece]) if masks is None else masks[piece]
        select(mask, filling, windows[piece], out=filled[piece])
    return filled.reshape(array.shape)


def fill_last(values: ArrayLike, where: ArrayLike | None = None, before: ArrayLike | None = None) -> Floats:
    """Fill with the last present value, or NaN if there is none.

    `before` [..., channels] is the last value ahead of the window.
    """
    array = as_values(values)
    windows, masks = as_windows(array), _masks(where, array)
    ahead = per_channel(np.nan if before is None else before, array, "before").reshape(-1, array.shape[-1])
    filled = np.empty(windows.shape, array.dtype)
    for piece in pieces(windows, CARRY_PIECE):
        held = filled[piece]
        if masks is None:
            held[:] = windows[piece]
        else:
            blank(windows[piece], masks[piece], out=held)
        if before is not None:
            np.copyto(held[:, 0], ahead[piece], where=np.isnan(held[:, 0]))
        carry_forward(held)
        if masks is not None:
            select(masks[piece], held, windows[piece], out=held)
    return filled.reshape(array.shape)


def _masks(where: ArrayLike | None, values: Floats) -> Mask | None:
    return None if where is None else as_windows(spread(as_mask(where, "where"), values.shape, "where"))
