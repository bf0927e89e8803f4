"""Array steps without branches, since a random mask makes `np.where` mispredict on every other value."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strikepoint.faults.arguments import Floats, Mask

PIECE = 1 << 16  # values that fit the processor's cache, together with their temporaries
CARRY_PIECE = 1 << 19  # `carry_forward` gains more from long rows than from the cache
_LONG_ROW = 2000  # values, from which a loop over time costs less than a second pass
LEVELS = 1 << 16


def as_windows(array: NDArray[Any]) -> NDArray[Any]:
    """[..., time, channels] as [windows, time, channels]: a view if the array is contiguous."""
    return array.reshape(-1, *array.shape[-2:])


def pieces(windows: NDArray[Any], size: int = PIECE) -> Iterator[slice]:
    count = max(1, size // (windows.shape[1] * windows.shape[2]))
    return (slice(start, start + count) for start in range(0, len(windows), count))


def draw_levels(count: int, generator: np.random.Generator) -> NDArray[np.uint16]:
    """Uniform whole numbers below LEVELS, four from each step of the generator."""
    # Not `random_raw`, which leaves the upper half empty for the 32-bit MT19937.
    words = generator.integers(1 << 64, size=(count + 3) // 4, dtype=np.uint64)
    return words.astype("<u8", copy=False).view("<u2")[:count]


def blank(values: Floats, mask: Mask, out: Floats) -> None:
    """Write `values` to a separate `out`, with NaN under `mask`: any float becomes NaN once it has NaN's bits."""
    bits = _bits(out)
    np.copyto(bits, mask)
    bits *= _bits(np.array(np.nan, out.dtype))
    bits |= _bits(values)


def select(mask: Mask, chosen: Floats, other: Floats, out: Floats) -> None:
    """`np.where(mask, chosen, other)`, written to an `out` that may be `chosen` but not `other`."""
    bits = np.bitwise_xor(_bits(chosen), _bits(other), out=_bits(out))
    bits *= mask
    bits ^= _bits(other)


def carry_forward(windows: Floats) -> None:
    """Replace each NaN of contiguous [windows, time, channels] by the last value before it, in place."""
    if not np.isnan(windows.min(initial=0)):
        return
    # With time first, a step of all windows is one long row. Moving its channels as one item speeds the transpose.
    steps = windows.view(f"V{windows.shape[2] * windows.itemsize}").swapaxes(0, 1)
    by_time = steps.copy()
    rows = by_time.view(windows.dtype)
    if rows[0].size < _LONG_ROW:
        _carry_in_pairs(rows)
    else:
        for earlier, later in pairwise(rows):
            _inherit(later, earlier)
    steps[:] = by_time


def _carry_in_pairs(steps: Floats) -> None:
    """A prefix scan: as little arithmetic as two passes, without a Python loop over time."""
    if len(steps) > 1:
        _inherit(steps[1::2], steps[:-1:2])
        _carry_in_pairs(steps[1::2])
        _inherit(steps[2::2], steps[1:-1:2])


def _inherit(later: Floats, earlier: Floats) -> None:
    # fmax and fmin skip NaN, so this leaves `later` where it is present and takes `earlier` elsewhere.
    np.fmin(np.fmax(earlier, later), later, out=later)


def _bits(array: Floats) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")
