"""What sets one simulated tokamak apart from another.

Units are those of `strikepoint.physics`. Each shot draws its own value from every `Range`.
"""

import zlib
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

Range: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Heater:
    name: str
    power: Range
    use: float  # the share of shots that switch it on
    absorption: float
    delay: float  # how long its fast particles take to heat the plasma
    lower_hybrid: bool = False


@dataclass(frozen=True)
class Target:
    """The outer divertor target, and the camera that views it. Positions are in mm along the target."""

    radius: float
    pixels: int
    pitch: float
    power_share: float  # of the power that crosses the separatrix
    flux_expansion: float
    strike_position: Range
    sweep_amplitude: Range
    width_regression: Literal[14, 15]


@dataclass(frozen=True)
class Machine:
    name: str
    major_radius: float
    minor_radius: float
    elongation: Range
    toroidal_field: Range
    current: Range
    greenwald_fraction: Range
    duration: Range  # from breakdown to the end of the current
    ramp_time: Range
    lead_time: float  # how long the record runs before breakdown
    pace: float  # the time scale of the programme's changes and of the plasma's slow state
    heaters: tuple[Heater, ...]
    target: Target
    threshold_multiplier: float  # on the scaling for the L-H threshold
    seeding_use: float  # the share of shots with neon
    perturbation_use: float  # the share of shots with resonant magnetic perturbations
    disruptivity: float  # the share of shots that disrupt
    quench_multiplier: Range  # on the fastest quench of a conventional tokamak

    def generator(self, number: int, purpose: str) -> np.random.Generator:
        """Random numbers for one part of one shot, which do not depend on what other parts draw."""
        return np.random.default_rng([number, zlib.crc32(f"{self.name} {purpose}".encode())])
