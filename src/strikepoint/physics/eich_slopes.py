"""The Eich profile with its derivatives, in single precision, as the inner loop of a fit needs them."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from strikepoint.physics.arrays import Array

STRIKE, LOG_DECAY, LOG_SPREADING, HEIGHT, BACKGROUND = range(5)
PARAMETERS = 5

# Smaller exponentials would make subnormal products, on which processors are very slow.
_LEAST_EXPONENT = -25.0
_KNEE = 2.5
# With t = knee / (knee + z), erfcx(z) / t is so smooth on 0 < t <= 1 that this polynomial is good to a millionth.
# It takes a fraction of the time of SciPy's function, which has no vector instructions.
_HALF_ERFCX: list[float] = (
    Chebyshev.interpolate(lambda t: erfcx(_KNEE / t - _KNEE) / (2 * t), 8, domain=[0, 1])
    .convert(kind=Polynomial)
    .coef.astype(float)
    .tolist()
)


def eich_with_slopes(parameters: Array, positions: Array, directions: Array) -> Array:
    """[6, rows, positions]: the derivative by each of the `parameters` [rows, 5], and last the profile itself.

    A direction is 1 where the scrape-off layer lies towards higher positions, and -1 otherwise.
    """
    strike, log_decay, log_spreading, height, background = parameters.T.astype(np.float32)[..., None]
    ratio = np.exp(log_spreading - log_decay) / 2
    scale = directions[:, None].astype(np.float32) * np.exp(-log_spreading)
    result = np.empty((PARAMETERS + 1, len(parameters), len(positions)), np.float32)
    by_strike, by_decay, by_spreading, shape, by_background, profile = result

    distance = positions.astype(np.float32) - strike
    distance *= scale
    argument = ratio - distance
    gaussian = _exp(-np.square(distance))
    # exp(ratio^2 - 2 ratio distance) erfc(argument) / 2, with erfc(-z) = 2 - erfc(z) so that nothing overflows.
    np.multiply(_half_erfcx(np.abs(argument)), gaussian, out=shape)
    np.copysign(shape, argument, out=shape)
    shape += _exp(ratio * (argument - distance)) * np.signbit(argument)

    np.multiply(shape, height, out=profile)
    gaussian *= height / math.sqrt(math.pi)
    by_distance = gaussian - 2 * ratio * profile
    np.multiply(by_distance, -scale, out=by_strike)
    argument *= profile
    np.multiply(gaussian - 2 * argument, ratio, out=by_decay)
    by_distance *= distance
    by_distance += by_decay
    np.negative(by_distance, out=by_spreading)
    by_background[:] = 1
    profile += background
    return result


def _exp(exponent: Array) -> Array:
    """In place, for exponents that matter only where they are negative."""
    return np.asarray(np.exp(np.clip(exponent, _LEAST_EXPONENT, 0, out=exponent), out=exponent))


def _half_erfcx(argument: Array) -> Array:
    t = _KNEE / (_KNEE + argument)
    total = _HALF_ERFCX[-1] * t
    for coefficient in _HALF_ERFCX[-2::-1]:
        total += coefficient
        total *= t
    return total
