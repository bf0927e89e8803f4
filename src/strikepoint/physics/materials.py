"""Thermal properties of tile materials, in SI units against temperature in degC."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from strikepoint.physics.arrays import Array, Values
from strikepoint.physics.integrals import running_integral

ZERO_CELSIUS = 273.15
_CELLS = 4096
_FAR = 1e15


class Material(NamedTuple):
    conductivity: Callable[[Array], Array]
    density: float
    heat_capacity: Callable[[Array], Array]

    @classmethod
    def constant(cls, conductivity: float, density: float, heat_capacity: float) -> Self:
        return cls(lambda at: np.full_like(at, conductivity), density, lambda at: np.full_like(at, heat_capacity))


def _tungsten_conductivity(celsius: Array) -> Array:
    """The fit of Tolias, arXiv:1703.06302, which holds from 300 K to melting."""
    kelvin = np.clip(celsius + ZERO_CELSIUS, 300, 3695)
    return np.asarray(149.441 - 0.045466 * kelvin + 1.3193e-5 * kelvin**2 - 1.484e-9 * kelvin**3 + 3.866e6 / kelvin**2)


def _tungsten_heat_capacity(celsius: Array) -> Array:
    return np.asarray(np.interp(celsius + ZERO_CELSIUS, (300, 1000, 2000), (131, 148, 172)))


def _graphite_conductivity(celsius: Array) -> Array:
    """Phonons carry the heat, so the resistance grows in step with temperature: 100 at 300 K and 60 at 1,000 K."""
    return np.asarray(100 / (1 + (np.clip(celsius + ZERO_CELSIUS, 300, 2000) - 300) / 1050))


def _graphite_heat_capacity(celsius: Array) -> Array:
    """From 710 at 300 K, through 1,750 at 1,000 K, towards the classical 3R a mole."""
    return np.asarray(2077 - 1367 * np.exp(-np.maximum(celsius + ZERO_CELSIUS - 300, 0) / 489.5))


MATERIALS = {
    "tungsten": Material(_tungsten_conductivity, 19_250, _tungsten_heat_capacity),
    # Typical of fine-grained grades, which differ by tens of percent.
    "graphite": Material(_graphite_conductivity, 1_800, _graphite_heat_capacity),
}


class PropertyTable:
    """Integrals of a material's properties over temperature, at even steps of enthalpy.

    Enthalpy is counted in those steps, so that its whole part is an index. Beyond the table properties are constant.
    """

    def __init__(self, material: Material) -> None:
        fine = np.linspace(-ZERO_CELSIUS, 4000, 2 * _CELLS)
        conductivity, capacity = material.conductivity(fine), material.density * material.heat_capacity(fine)
        joules = running_integral(capacity, fine)
        self.step = float(joules[-1]) / _CELLS
        """In J/m^3."""
        self.enthalpy: Array = np.concatenate([[-_FAR], np.arange(_CELLS + 1), [_FAR]])

        def tabulated(values: Array) -> Array:
            inner = np.interp(self.enthalpy[1:-1], joules / self.step, values)
            below, above = inner[0] - _FAR * (inner[1] - inner[0]), inner[-1] + _FAR * (inner[-1] - inner[-2])
            return np.concatenate([[below], inner, [above]])

        self.temperature = tabulated(fine)
        self.potential = tabulated(running_integral(conductivity, fine))
        """Kirchhoff's integral of conductivity, in W/m. Its gradient is the heat flux."""
        self._slopes = np.diff(self.potential[1:-1])
        self._intercepts = self.potential[1:-2] - self._slopes * self.enthalpy[1:-2]
        self.least_diffusivity = float(self._slopes.min()) / self.step

    def enthalpy_at(self, temperature: Values) -> Array:
        return np.asarray(np.interp(temperature, self.temperature, self.enthalpy))

    def temperature_at(self, enthalpy: Array) -> Array:
        return np.asarray(np.interp(enthalpy, self.enthalpy, self.temperature))

    def look_up(self, enthalpy: Array, potential: Array, slope: Array) -> None:
        """Fill in the potential and its slope against enthalpy, which is the diffusivity times `step`."""
        cells = enthalpy.astype(np.intp)
        self._slopes.take(cells, mode="clip", out=slope)
        self._intercepts.take(cells, mode="clip", out=potential)
        potential += slope * enthalpy
