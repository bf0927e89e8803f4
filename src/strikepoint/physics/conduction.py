"""Heat conduction into the depth of a tile, at many places side by side. Units are SI, with temperatures in degC.

The tile is a dozen or so finite volumes, thinnest at the surface. A step lets each mode of that grid relax
exponentially, at the mean diffusivity of the depths that it lives in, and then corrects for the change in properties:
an exponential Runge-Kutta method of second order. So the step may be of any length, conserves energy, and is exact in
time where properties are constant.
"""

import math
from typing import NamedTuple

import numpy as np

from strikepoint.physics.arrays import Array, Values
from strikepoint.physics.materials import Material, PropertyTable

# The first volume is as deep as heat gets in this time; the next grow by about e^_GROWTH, up to a share of the tile.
_SHORTEST_TIME, _GROWTH, _WIDEST_SHARE = 1e-5, 0.65, 1 / 6
# A step is halved where its correction passes this many of the table's steps (a few K each) plus this share.
_LARGEST_CORRECTION, _LARGEST_SHARE, _MOST_HALVINGS = 4, 0.01, 12
# Added to each step, since a clock may repeat a time.
_NO_TIME = 1e-30
SMOOTHING_TIME = 0.05
"""Of the recent load: several ELM periods, and short beside the seconds in which a tile heats through."""


class Cooling(NamedTuple):
    conductance: float
    temperature: float


def _grid(thickness: float, finest: float) -> tuple[Array, Array]:
    """The gaps between nodes, and the width of each node's volume.

    Faces lie on the same smooth map as nodes. Faces halfway between nodes would cost several percent.
    """
    widest = thickness * _WIDEST_SHARE
    scale, ratio = widest / _GROWTH, min(finest / widest, 1)
    end = math.asinh(math.sinh(thickness / scale) / ratio)
    depths = scale * np.arcsinh(ratio * np.sinh(np.linspace(0, end, 2 * math.ceil(end / _GROWTH) + 1)))
    return np.diff(depths[::2]), np.diff(depths[1::2], prepend=0, append=thickness)


class Slab:
    """A state is [3, depth, places]: the enthalpy, the potential and its slope, as `PropertyTable` has them."""

    def __init__(
        self, material: Material, thickness: float, cooling: Cooling | None = None, surface_layer: float | None = None
    ) -> None:
        self.table = table = PropertyTable(material)
        self.layer_resistance = 1 / surface_layer if surface_layer else 0.0
        gaps, self.widths = _grid(thickness, math.sqrt(table.least_diffusivity * _SHORTEST_TIME))
        differences = np.diff(np.eye(len(self.widths)), axis=0)
        stiffness = differences.T @ (differences / gaps[:, None])
        self._back_correction = None
        if cooling:
            # The modes take the loss as linear in the potential. What that gets wrong is added at each step.
            leak = cooling.conductance / material.conductivity(np.array([cooling.temperature], float))[0]
            stiffness[-1, -1] += leak
            loss = cooling.conductance * (table.temperature - cooling.temperature)
            self._back_correction = leak * table.potential - loss
        scales = self.widths[:, None] ** -0.5
        eigenvalues, vectors = np.linalg.eigh(scales * stiffness * scales.T)
        self.modes = scales * vectors
        # An insulated tile has a mode that never decays. One that takes ages instead needs no case of its own.
        self.eigenvalues = np.maximum(eigenvalues, 1e-12 / thickness**2)
        self._inflow = -stiffness
        self._to_modes = self.modes.T / self.eigenvalues[:, None]
        self._project = self.modes.T * self.widths
        self._to_rates = -self.eigenvalues[:, None] * self.modes.T * self._project / table.step
        self._to_enthalpy = self.modes * self.eigenvalues / table.step
        self._flux_to_enthalpy = self._to_enthalpy * self._to_modes[:, 0]

    def uniform(self, temperatures: Array) -> Array:
        """The state of a tile that has, at each place, one temperature throughout."""
        state = np.empty((3, len(self.widths), len(temperatures)))
        state[0] = self.table.enthalpy_at(temperatures)
        self.table.look_up(*state)
        return state

    def energy(self, state: Array) -> Array:
        """In J/m^2, from an arbitrary zero."""
        return np.asarray(self.table.step * self.widths @ state[0])

    def pending(self, state: Array, flux: Values) -> Array:
        """[modes, places]: how much potential each mode has yet to gain, if `flux` goes on."""
        inflow = self._inflow.dot(state[1])
        inflow[0] += flux
        if self._back_correction is not None:
            inflow[-1] += np.interp(state[0, -1], self.table.enthalpy, self._back_correction)
        return np.asarray(self._to_modes.dot(inflow))

    def advance(self, state: Array, flux: Array, seconds: Values) -> tuple[Array, Array]:
        """The new state and surface temperature after a constant `flux`. No place depends on another."""
        state = self._advance(state, flux, seconds + _NO_TIME, _MOST_HALVINGS)
        return state, self.surface(state[0, 0], flux)

    def surface(self, enthalpy: Array, flux: Values) -> Array:
        """The temperature that a camera sees, from the `enthalpy` of the first volume."""
        temperature = self.table.temperature_at(enthalpy)
        return temperature + self.layer_resistance * flux if self.layer_resistance else temperature

    def linearised(self, state: Array, seconds: Values) -> tuple[Array, Array]:
        """A step with fixed properties: the first volume's enthalpy without flux, and each depth's gain per W/m^2."""
        rates = self._to_rates.dot(state[2])
        shares = np.expm1(rates * seconds) / rates
        unheated = state[0, 0] + self._to_enthalpy[0].dot(shares * self.pending(state, 0.0))
        return unheated, self._flux_to_enthalpy.dot(shares)

    def _advance(self, state: Array, flux: Array, seconds: Values, halvings: int) -> Array:
        after = np.empty(state.shape)
        enthalpy, potential, slope = after[0], after[1], after[2]
        rates = self._to_rates.dot(state[2])
        exponents = rates * seconds
        decays = np.expm1(exponents)
        falls = decays * self.pending(state, flux)
        np.add(state[0], self._to_enthalpy.dot(falls / rates), out=enthalpy)
        self.table.look_up(enthalpy, potential, slope)

        # The properties moved on meanwhile. What the potential gained too much has relaxed in part, and is taken out.
        potential -= state[1]
        excess = self._project.dot(potential)
        excess += falls
        decays /= exponents
        decays -= 1
        excess *= decays
        excess /= rates
        correction = self._to_enthalpy.dot(excess)
        enthalpy -= correction
        self.table.look_up(enthalpy, potential, slope)

        if correction[0].dot(correction[0]) <= _LARGEST_CORRECTION**2:
            return after
        (rough,) = (np.abs(correction[0]) > _LARGEST_CORRECTION + _LARGEST_SHARE * np.abs(enthalpy[0])).nonzero()
        if rough.size and halvings:
            half = np.broadcast_to(seconds, flux.shape)[rough] / 2
            midway = self._advance(state[..., rough], flux[rough], half, halvings - 1)
            after[..., rough] = self._advance(midway, flux[rough], half, halvings - 1)
        return after


class RecentLoad:
    """An exponential mean of the flux, which at first is the mean of what there has been.

    `from_rest` counts the time before as unheated instead, so that one early spike is no lasting load.
    """

    def __init__(self, places: int, from_rest: bool = False) -> None:
        self.flux = np.zeros(places)
        self._weight = float(from_rest)

    def add(self, flux: Array, seconds: float) -> None:
        if share := -math.expm1(-seconds / SMOOTHING_TIME):
            self._weight += share * (1 - self._weight)
            self.flux += share / self._weight * (flux - self.flux)


def _bridged(flux: Array, steps: Array) -> Array:
    """Gaps get the recent load. Holding the last sample would stretch an ELM over the whole gap."""
    if not (missing := np.isnan(flux)).any():
        return flux
    flux, recent = flux.copy(), RecentLoad(flux.shape[1])
    for row, gaps, seconds in zip(flux, missing, steps.tolist(), strict=True):
        np.copyto(row, recent.flux, where=gaps)
        recent.add(row, seconds)
    return flux


def temperature_under(slab: Slab, flux: Array, steps: Array, start: float) -> Array:
    """[time, places] at the end of each of `steps`, under its mean `flux`. NaN outside a place's samples."""
    state, temperature = slab.uniform(np.full(flux.shape[1], start)), np.empty(flux.shape)
    for index, (row, seconds) in enumerate(zip(_bridged(flux, steps), steps.tolist(), strict=True)):
        state, temperature[index] = slab.advance(state, row, seconds)
    if (missing := np.isnan(flux)).any():
        temperature[np.logical_and.accumulate(missing) | np.logical_and.accumulate(missing[::-1])[::-1]] = np.nan
    return temperature
