"""The Eich heat-flux profile (Eich et al., PRL 107, 215001)."""

import math

import numpy as np
from scipy.special import log_ndtr

from strikepoint.physics.arrays import Array, Values


def eich_profile(distance: Values, decay_length: Values, spreading: Values) -> Array:
    """q / q0 at `distance` from the strike point, which is negative in the private region.

    The three lengths share one unit and are measured along the target, so `decay_length` is lambda_q
    times the flux expansion. The profile integrates to `decay_length`.
    """
    ratio = spreading / (2 * decay_length)
    # In the private region the exponential overflows where the error function underflows, so the two
    # are multiplied as logarithms. erfc(z) / 2 is the normal distribution function at -sqrt(2) z.
    log_erfc = log_ndtr(math.sqrt(2) * (np.asarray(distance) / spreading - ratio))
    return np.asarray(np.exp(ratio**2 - distance / decay_length + log_erfc))


def flux_for_power(power: Values, target_radius: Values, width: Values) -> Values:
    """The flux in MW/m^2 that spreads `power` over a ring `width` mm wide: q0, given the decay length."""
    return power / (2 * math.pi * target_radius * width * 1e-3)
