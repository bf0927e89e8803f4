"""Truth for conduction that shares no numerics with the product: series, and SciPy on a fine grid."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.sparse import diags


def semi_infinite(flux, steps, effusivity):
    """The rise at the end of each step: every change of flux adds the response to a constant one."""
    ends = np.cumsum(steps)
    ages = np.maximum(ends[:, None] - (ends - steps), 0)
    return 2 / effusivity * np.sqrt(ages / np.pi) @ np.diff(flux, prepend=0, axis=0)


def cooled_slab(flux, times, conductivity, capacity, thickness, cooling):
    """The rise under a constant flux, from the coolant's temperature."""
    biot = cooling * thickness / conductivity
    roots = np.array([brentq(lambda x: x * np.tan(x) - biot, n * np.pi, (n + 0.5) * np.pi - 1e-9) for n in range(400)])
    weights = 2 * (roots**2 + biot**2) / (roots**2 * (roots**2 + biot**2 + biot))
    decays = np.exp(-np.outer(times, roots**2) * conductivity / capacity / thickness**2)
    return flux * thickness / conductivity * (1 + 1 / biot - decays @ weights)


def fine_grid(material, thickness, start, stretches, cooling=(0, 0), nodes=150):
    """The surface temperature after each step of `stretches`, which are (flux, steps, seconds a step)."""
    gaps = np.diff(thickness * np.sinh(np.linspace(0, 6, nodes)) / np.sinh(6))
    widths = (np.append(gaps, 0) + np.append(0, gaps)) / 2
    neighbours = diags([1.0, 1.0, 1.0], [-1, 0, 1], (nodes, nodes))

    def warming(_, temperature, flux):
        inner = -material.conductivity((temperature[1:] + temperature[:-1]) / 2) * np.diff(temperature) / gaps
        flows = np.concatenate([[flux], inner, [cooling[0] * (temperature[-1] - cooling[1])]])
        return -np.diff(flows) / (widths * material.density * material.heat_capacity(temperature))

    temperature, surface = np.full(nodes, float(start)), []
    for flux, steps, seconds in stretches:
        times = seconds * np.arange(1, steps + 1)
        solved = solve_ivp(
            warming, (0, times[-1]), temperature, "BDF", times, args=(flux,), rtol=1e-5, jac_sparsity=neighbours
        )
        temperature = solved.y[:, -1]
        surface.append(solved.y[0])
    return np.concatenate(surface)


def sampled(stretches):
    """The flux and the length of each step."""
    flux, steps, seconds = zip(*stretches, strict=True)
    return np.repeat(flux, steps).astype(float), np.repeat(seconds, steps).astype(float)
