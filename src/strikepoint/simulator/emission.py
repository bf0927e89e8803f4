"""Light from the plasma, in the volts of a detector that sees about 1 in a usual shot."""

import numpy as np

from strikepoint.physics.arrays import Array
from strikepoint.simulator.discharge import Discharge


def d_alpha(discharge: Discharge) -> tuple[Array, Array, Array]:
    """At the outer target, the inner target and the midplane: it drops in H-mode and spikes at ELMs."""
    plasma, divertor = discharge.plasma, discharge.divertor
    recycling = plasma.density / 4 * (0.6 + 0.6 * plasma.wall_loading) * (1 - 0.55 * plasma.pedestal)
    bursts = plasma.elm_power + 0.3 * plasma.steady_power * discharge.events.disrupted
    diverted = discharge.equilibrium.diverted
    return (
        diverted * (recycling * (1 + 1.2 * divertor.detachment) + 0.6 * bursts),
        diverted * (recycling * (1.5 - 0.5 * divertor.detachment) + 0.8 * bursts**0.8),
        recycling * (1.2 - 0.8 * diverted) + 0.15 * plasma.gas_rate * plasma.present + 0.12 * bursts,
    )


def soft_x_rays(discharge: Discharge, chords: Array) -> Array:
    """Brightness, [time, chord], along lines that pass `chords` minor radii above the midplane."""
    plasma = discharge.plasma
    offset = chords - discharge.equilibrium.axis_height[:, None] / discharge.machine.minor_radius
    # A pedestal broadens the emission, and an island flattens its core.
    island = discharge.events.rotating_mode + discharge.events.locked_mode
    width = 0.45 + 0.15 * plasma.pedestal + 0.15 * island
    centre = (plasma.density / 4) ** 2 * plasma.temperature**1.5 * (1 + 0.3 * plasma.impurities) / width
    return np.asarray(centre[:, None] * np.exp(-((offset / width[:, None]) ** 2)))
