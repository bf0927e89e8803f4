"""Levenberg-Marquardt for many small problems at once, each with its own damping and its own end."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strikepoint.physics.arrays import Array

Rows = NDArray[np.intp]
Products = Callable[[Array, Rows], Array]
"""From the parameters [rows, n] of some problems to the products [rows, n + 1, n + 1] of the model's n derivatives
and the residuals (data less model) with one another."""

TOLERANCE = 1e-4
"""The share of the squared residuals that a further step must promise to remove."""
_MOST_STEPS = 40
_FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-6


class Limits(NamedTuple):
    """One value a parameter."""

    lowest: Array
    highest: Array
    longest_step: Array


class Solution(NamedTuple):
    parameters: Array
    cost: Array
    """The sum of the squared residuals."""
    converged: NDArray[np.bool_]


def minimise(products: Products, start: Array, rows: Rows, limits: Limits, negligible_cost: float) -> Solution:
    """Solve the problems `rows` from `start` [rows, n]. Those that are done cost no further time."""
    parameters = start.clip(limits.lowest, limits.highest)
    known = products(parameters, rows)
    damping, active = np.full(len(rows), _FIRST_DAMPING), np.arange(len(rows))
    for _ in range(_MOST_STEPS):
        step, promise = _step(known[active], parameters[active], damping[active], limits)
        unfinished = promise > TOLERANCE * known[active, -1, -1] + negligible_cost
        active, step = active[unfinished], step[unfinished]
        if not active.size:
            break
        step /= np.abs(step / limits.longest_step).max(axis=1, keepdims=True).clip(1)
        trial = (parameters[active] + step).clip(limits.lowest, limits.highest)
        found = products(trial, rows[active])
        gain = known[active, -1, -1] - found[:, -1, -1]
        better = gain > 0
        parameters[active[better]], known[active[better]] = trial[better], found[better]
        # A step that keeps little of its promise has overshot, and undamped ones would zigzag.
        change = np.where(gain > 0.25 * promise[unfinished], 0.2, np.where(better, 3, 10))
        damping[active] = np.maximum(damping[active] * change, _LEAST_DAMPING)
    converged = np.ones(len(rows), bool)
    converged[active] = False
    return Solution(parameters, known[:, -1, -1], converged)


def damped(curvature: Array, damping: Array | float) -> Array:
    """With a larger diagonal, which makes it invertible even where a parameter has no effect."""
    index = np.arange(curvature.shape[1])
    result = curvature.astype(float)
    result[:, index, index] = (result[:, index, index] + 1e-12) * (1 + damping)
    return result


def _step(products: Array, parameters: Array, damping: Array, limits: Limits) -> tuple[Array, Array]:
    """The step, and about how much it should lower the cost."""
    descent = products[:, :-1, -1]
    blocked = np.where(descent > 0, parameters >= limits.highest, parameters <= limits.lowest)
    curvature = damped(products[:, :-1, :-1], np.where(blocked, 1e12, damping[:, None]))
    step = np.linalg.solve(curvature, descent[..., None])[..., 0]
    return step, np.einsum("rp,rp->r", step, descent)
