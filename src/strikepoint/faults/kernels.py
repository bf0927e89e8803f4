"""Array steps without branches, since a random mask makes `np.where` mispredict on every other value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strikepoint.faults.arguments import Floats, Mask

PIECE = 1 << 16  # values that fit the processor's cache, together with their temporaries
LEVELS = 1 << 16


def as_windows(array: NDArray[Any]) -> NDArray[Any]:
    """[..., time, channels] as [windows, time, channels]: a view if the array is contiguous."""
    return array.reshape(-1, *array.shape[-2:])


def pieces(windows: NDArray[Any]) -> Iterator[slice]:
    count = max(1, PIECE // (windows.shape[1] * windows.shape[2]))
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
    """Replace each NaN of [windows, time, channels] by the last value before it, in place."""
    reach = 1
    while reach < windows.shape[1] and np.isnan((later := windows[:, reach:]).min(initial=0)):
        # fmax and fmin skip NaN, so this is `later` where it is present and the earlier value elsewhere.
        np.fmin(np.fmax(windows[:, :-reach], later), later, out=later)
        reach *= 2


def _bits(array: Floats) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")
