"""The heat flux that explains a tile's surface temperature. Units are SI, with temperatures in degC."""

import numpy as np

from strikepoint.physics.arrays import Array
from strikepoint.physics.conduction import Slab

_TOLERANCE, _MOST_TRIALS = 1e-3, 12
_PROBE = 1e4


def flux_behind(slab: Slab, temperature: Array, times: Array) -> Array:
    """[time, places]: the mean flux since each place's previous frame. NaN in its first frame and its missing ones.

    A place starts at its first frame's temperature throughout its depth. Nothing is smoothed.
    """
    seen, flux = ~np.isnan(temperature), np.full(temperature.shape, np.nan)
    first = seen.argmax(axis=0)
    state = slab.uniform(np.nan_to_num(temperature[first, np.arange(len(first))]))
    last_seen = times[first]
    for index, time in enumerate(times):
        if (places := np.flatnonzero(seen[index] & (time > last_seen))).size:
            state[..., places], flux[index, places] = _matched(
                slab, state[..., places], temperature[index, places], time - last_seen[places]
            )
            last_seen[places] = time
    return flux


def _matched(slab: Slab, state: Array, wanted: Array, seconds: Array) -> tuple[Array, Array]:
    """The state and flux that end at the `wanted` temperature, by secants. The first is exact for constants."""
    flux = np.zeros(len(wanted))
    after, reached = slab.advance(state, flux, seconds)
    gain = (slab.advance(state, flux + _PROBE, seconds)[1] - reached) / _PROBE
    for _ in range(_MOST_TRIALS):
        miss = wanted - reached
        if not (unsettled := np.abs(miss) > _TOLERANCE).any():
            break
        change, before = np.where(unsettled, miss / gain, 0), reached
        flux += change
        after, reached = slab.advance(state, flux, seconds)
        # The temperature jumps slightly where a step starts to be halved, which must not turn a secant round.
        secant = np.divide(reached - before, change, out=gain.copy(), where=unsettled)
        gain = np.clip(secant, gain / 2, gain * 2)
    return after, flux
