"""The heat flux that explains a tile's surface temperature. Units are SI, with temperatures in degC."""

import numpy as np

from strikepoint.physics.arrays import Array
from strikepoint.physics.conduction import Slab

# In K^2. Properties change by about a thousandth for each K, so a linear step within this errs by about that much.
_LINEAR_RANGE = 2
_MOST_TRIALS, _PROBE = 12, 1e4


def flux_behind(slab: Slab, temperature: Array, times: Array) -> Array:
    """[time, places]: the mean flux since each place's previous frame. NaN in its first frame and its missing ones.

    A place starts at its first frame's temperature throughout its depth. Nothing is smoothed.
    """
    seen, flux = ~np.isnan(temperature), np.full(temperature.shape, np.nan)
    first = seen.argmax(axis=0)
    surface = np.nan_to_num(temperature[first, np.arange(len(first))])
    state, last_seen = slab.uniform(surface), times[first]
    due = seen & (times[:, None] > last_seen)
    for index, (time, everywhere) in enumerate(zip(times, due.all(axis=1), strict=True)):
        seconds = time - last_seen
        places = slice(None) if everywhere and seconds.all() else np.flatnonzero(due[index] & (seconds > 0))
        if (wanted := temperature[index, places]).size:
            change = np.abs(wanted - surface[places])
            state[..., places], flux[index, places] = _matched(
                slab, state[..., places], wanted, change, seconds[places]
            )
            surface[places], last_seen[places] = wanted, time
    return flux


def _matched(slab: Slab, state: Array, wanted: Array, change: Array, seconds: Array) -> tuple[Array, Array]:
    """The state and flux that end at the `wanted` temperature, which lies `change` from the last.

    The first guess is exact for constant properties. Secants mend a large miss, and a linear step the rest.
    """
    enthalpy, response = slab.linearised(state, seconds)
    unheated = slab.surface(enthalpy, 0.0)
    gain = (slab.surface(enthalpy + _PROBE * response[0], _PROBE) - unheated) / _PROBE
    flux = (wanted - unheated) / gain
    after, reached = slab.advance(state, flux, seconds)
    for _ in range(_MOST_TRIALS):
        miss = np.abs(wanted - reached)
        if not np.count_nonzero(unsettled := miss * (miss + change) > _LINEAR_RANGE):
            break
        more, before = unsettled * (wanted - reached) / gain, reached
        flux = flux + more
        after, reached = slab.advance(state, flux, seconds)
        # The temperature jumps slightly where a step starts to be halved, which must not turn a secant round.
        secant = np.divide(reached - before, more, out=gain.copy(), where=unsettled)
        gain = np.minimum(np.maximum(secant, gain / 2), gain * 2)
    more = (wanted - reached) / gain
    after[0] += more * response
    slab.table.look_up(after[0], after[1], after[2])
    return after, flux + more
