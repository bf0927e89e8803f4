"""From the power that crosses the separatrix to the heat flux on the outer target."""

from dataclasses import dataclass

import numpy as np

from strikepoint.physics import widths
from strikepoint.physics.arrays import Array
from strikepoint.physics.detachment import detachment_qualifier, divertor_pressure
from strikepoint.physics.profile import eich_profile, flux_for_power
from strikepoint.simulator.equilibrium import Equilibrium
from strikepoint.simulator.instabilities import Instabilities
from strikepoint.simulator.machine import Machine
from strikepoint.simulator.plasma import Plasma
from strikepoint.simulator.programme import Programme
from strikepoint.simulator.waveforms import lag, wander

L_MODE_BROADENING = 1.8
ELM_BROADENING = 2.2
QUENCH_BROADENING = 2.5
RADIATION_SHARE = 0.12  # of the divertor's radiation, which falls evenly on the target
TURBULENCE = 0.055  # the relative scatter of the target's power and widths, which no signal shows


@dataclass(frozen=True)
class Divertor:
    position: Array
    heat_flux: Array  # MW/m^2, [time, position]
    target_power: Array
    radiated_power: Array
    detachment: Array  # from 0 when attached to 1
    neutral_pressure: Array  # Pa
    target_temperature: Array  # of the electrons, in eV


def load_divertor(
    machine: Machine, programme: Programme, plasma: Plasma, equilibrium: Equilibrium, events: Instabilities
) -> Divertor:
    generator = machine.generator(programme.number, "divertor")
    steps, target = len(programme.time), machine.target
    decay_scatter, spreading_scatter, power_scatter = (
        1 + TURBULENCE * wander(generator, steps, time) for time in (machine.pace, 0.02, 0.01)
    )
    decay, spreading = _midplane_widths(machine, programme, plasma, equilibrium)

    pressure = np.maximum(divertor_pressure(plasma.density * (0.29 + 0.11 * plasma.wall_loading)), 1e-3)
    qualifier = detachment_qualifier(
        plasma.steady_power, machine.major_radius, pressure, decay + 1.64 * spreading, plasma.neon
    )
    qualifier = lag(np.minimum(qualifier, 20), machine.pace / 20)
    detachment = (1 - events.disrupted) / (1 + qualifier**3)

    # ELMs burn through most of the cushion of neutrals that stops the steady load.
    steady = plasma.steady_power * 0.9 * (1 - 0.75 * detachment)
    elms = plasma.elm_power * (1 - 0.3 * detachment)
    radiated = (plasma.steady_power + plasma.elm_power - steady - elms) * equilibrium.diverted
    share = target.power_share * (0.8 + 0.2 * np.tanh(-equilibrium.separatrix_balance / 12))
    share *= equilibrium.diverted * power_scatter
    steady, elms = steady * share, elms * share

    # Lower-hybrid waves drive currents in the scrape-off layer, which lead power to a second stripe.
    wave_share = plasma.lower_hybrid_power / np.maximum(plasma.heating_power, 0.2)
    striped = steady * wave_share * (0.2 + 0.35 * plasma.greenwald_fraction.clip(0, 1))
    stripe_distance = equilibrium.flux_expansion * (10 + 2.2 * equilibrium.safety_factor.clip(0, 10))

    position = np.arange(target.pixels) * target.pitch
    distance = position - equilibrium.strike_position[:, None]
    expansion = equilibrium.flux_expansion * (1 + (QUENCH_BROADENING - 1) * events.disrupted)
    decay = decay * expansion * decay_scatter
    spreading = spreading * expansion * spreading_scatter
    heat_flux = _footprint(machine, steady - striped, distance, decay, spreading * (1 + 0.6 * detachment))
    heat_flux += _footprint(machine, striped, distance - stripe_distance[:, None], 2.5 * expansion, spreading)
    elm_decay = decay * ELM_BROADENING * np.exp(0.08 * wander(generator, steps, 0.003))
    heat_flux += _footprint(machine, elms, distance, elm_decay, 1.2 * spreading)
    background = RADIATION_SHARE * radiated
    heat_flux += flux_for_power(background[:, None], target.radius, target.pixels * target.pitch)
    return Divertor(
        position=position,
        heat_flux=heat_flux,
        target_power=steady + elms + background,
        radiated_power=radiated,
        detachment=detachment,
        neutral_pressure=pressure,
        target_temperature=1 + 60 * qualifier**2 / (25 + qualifier**2),
    )


def _midplane_widths(
    machine: Machine, programme: Programme, plasma: Plasma, equilibrium: Equilibrium
) -> tuple[Array, Array]:
    """lambda_q and S between ELMs."""
    if machine.target.width_regression == 14:
        decay = widths.decay_length_14(equilibrium.poloidal_field)
    else:
        power = np.maximum(plasma.steady_power, 0.1)
        decay = widths.decay_length_15(equilibrium.poloidal_field, power, machine.major_radius, machine.minor_radius)
    greenwald_fraction = plasma.greenwald_fraction.clip(0.2, 1)
    spreading = widths.spreading(
        plasma.scaling_current, programme.toroidal_field, machine.minor_radius, greenwald_fraction
    )
    return decay * (1 + (L_MODE_BROADENING - 1) * (1 - plasma.pedestal)), np.asarray(spreading)


def _footprint(machine: Machine, power: Array, distance: Array, decay: Array, spreading: Array) -> Array:
    """The Eich profile that carries `power`, computed only at the steps that have any."""
    flux = np.zeros_like(distance)
    active = power > 1e-6
    scale = flux_for_power(power[active, None], machine.target.radius, decay[active, None])
    flux[active] = scale * eich_profile(distance[active], decay[active, None], spreading[active, None])
    return flux
