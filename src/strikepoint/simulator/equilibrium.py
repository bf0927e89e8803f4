"""The plasma's shape and position, and where its separatrix meets the target."""

from dataclasses import dataclass

import numpy as np
from scipy.constants import mu_0

from strikepoint.physics.arrays import Array
from strikepoint.physics.geometry import cross_section, poloidal_field
from strikepoint.simulator.instabilities import Instabilities
from strikepoint.simulator.machine import Machine
from strikepoint.simulator.plasma import Plasma
from strikepoint.simulator.programme import Programme
from strikepoint.simulator.waveforms import lag, ramp, wander


@dataclass(frozen=True)
class Equilibrium:
    diverted: Array  # 0 while the plasma leans on a limiter, and 1 once it has an X-point
    elongation: Array
    triangularity: Array
    poloidal_field: Array
    poloidal_beta: Array
    normalised_beta: Array
    internal_inductance: Array
    safety_factor: Array
    axis_radius: Array
    axis_height: Array
    separatrix_balance: Array  # mm between the two separatrices; below 0 favours the viewed divertor
    commanded_strike: Array  # where the coils alone would put the strike point
    strike_position: Array
    flux_expansion: Array


def solve_equilibrium(machine: Machine, programme: Programme, plasma: Plasma, events: Instabilities) -> Equilibrium:
    generator = machine.generator(programme.number, "equilibrium")
    steps, pace = len(programme.time), machine.pace
    major, minor, target = machine.major_radius, machine.minor_radius, machine.target
    current = plasma.scaling_current

    diverted = ramp(plasma.current, 0.55 * machine.current[0], 0.8 * machine.current[0])
    grown = lag(ramp(plasma.current, 0, 0.8 * machine.current[0]), pace / 30)
    elongation = 1.2 + (programme.elongation - 1.2 + 0.008 * wander(generator, steps, pace)) * grown
    field = np.asarray(poloidal_field(current, minor, elongation))
    volume = 2 * np.pi * major * cross_section(minor, elongation)
    pressure_term = 2 * mu_0 * plasma.stored_energy * 1e6 / (1.5 * volume)
    poloidal_beta = pressure_term / field**2
    cylindrical_q = 2.5 * minor**2 * programme.toroidal_field * (1 + elongation**2) / (major * current)

    # The current peaks as it soaks in or as the edge cools; a pedestal or lower-hybrid drive broadens it.
    peaking = 0.45 * plasma.present - 0.2 * plasma.pedestal - 0.05 * plasma.lower_hybrid_power
    inductance = generator.uniform(0.7, 0.85) + lag(peaking, pace) + 0.25 * events.impurity_influx
    shift = poloidal_beta + inductance / 2 - 1
    height = minor * (0.003 * wander(generator, steps, pace / 10) + 0.08 * events.vertical_drift)

    # Eddy currents delay the coils' field, and the shape controller is slow to undo a change in pressure.
    request = programme.strike_position
    commanded = request[0] + lag(request - request[0], pace / 20)
    uncorrected = shift - 0.6 * lag(shift, pace / 2)
    strike = commanded + 22 * uncorrected + 400 * height + 0.4 * wander(generator, steps, pace / 4)
    outwards = (strike - np.mean(target.strike_position)) / (target.pixels * target.pitch)
    return Equilibrium(
        diverted=diverted,
        elongation=elongation,
        triangularity=(generator.uniform(0.45, 0.6) - 0.25 * outwards) * grown,
        poloidal_field=field,
        poloidal_beta=poloidal_beta,
        normalised_beta=100 * pressure_term * minor / (programme.toroidal_field * current),
        internal_inductance=inductance,
        safety_factor=cylindrical_q * (1.1 + 1.2 * (minor / major) ** 2),
        axis_radius=major + 0.08 * minor * shift,
        axis_height=height,
        separatrix_balance=generator.uniform(-25, -5) + 500 * height,
        commanded_strike=commanded,
        strike_position=strike,
        flux_expansion=target.flux_expansion * (1 - 0.9 * outwards) * (elongation / 1.75) ** 0.5,
    )
