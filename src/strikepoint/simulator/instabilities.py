"""Precursors, and the quenches that end a plasma."""

from dataclasses import dataclass

import numpy as np

from strikepoint.physics.arrays import Array
from strikepoint.physics.geometry import cross_section
from strikepoint.physics.quench import fastest_quench_time
from strikepoint.simulator.machine import Machine
from strikepoint.simulator.programme import Ending, Programme
from strikepoint.simulator.waveforms import STEP, ramp

SPIKE_TIME = 1e-3  # from the thermal quench to the start of the current quench
LAST_CURRENT = 0.12  # the share of its peak at which a ramp-down loses the plasma


@dataclass(frozen=True)
class Instabilities:
    """Precursors are 0 in a quiet plasma and near 1 in one that is about to disrupt."""

    rotating_mode: Array
    locked_mode: Array
    impurity_influx: Array
    vertical_drift: Array
    disrupted: Array  # 0 before the thermal quench, and 1 after it
    surviving_current: Array  # the share of the current that the final quench has left


def draw_instabilities(machine: Machine, programme: Programme) -> Instabilities:
    generator = machine.generator(programme.number, "instabilities")
    time = programme.time
    kind = generator.choice(["tearing", "radiation", "vertical"], p=[0.55, 0.3, 0.15])
    precursor = _draw_precursor(programme, generator)
    tearing = precursor * (kind == "tearing")
    locked = ramp(tearing, 0.5, 0.75)  # a large island drags on the wall until it stops
    return Instabilities(
        rotating_mode=tearing * (1 - locked),
        locked_mode=tearing * locked,
        impurity_influx=precursor * (kind == "radiation"),
        vertical_drift=precursor * (kind == "vertical") * generator.choice([-1, 1]),
        disrupted=ramp(time, programme.end_time, programme.end_time + STEP) * programme.ending.disrupts,
        surviving_current=_draw_quench(machine, programme, generator),
    )


def _draw_precursor(programme: Programme, generator: np.random.Generator) -> Array:
    """Those that recover grow like those that do not, and their sizes overlap."""
    time, end = programme.time, programme.end_time
    growth = min(float(np.exp(generator.uniform(np.log(0.03), np.log(0.25)))), 0.6 * end)
    if programme.ending is Ending.WARNED_DISRUPTION:
        return generator.uniform(0.7, 1.2) * ramp(time, end - growth, end) ** 1.3
    if programme.ending is Ending.RECOVERED:
        peak = generator.uniform(0.4, 0.7) * end
        size = generator.uniform(0.3, 0.8)
        onset = max(peak - growth * size, 0.2 * end)
        return size * ramp(time, onset, peak) ** 1.3 * ramp(time, peak + (peak - onset) / 2, peak)
    return np.zeros_like(time)


def _draw_quench(machine: Machine, programme: Programme, generator: np.random.Generator) -> Array:
    fastest = float(fastest_quench_time(cross_section(machine.minor_radius, programme.elongation)))
    quench_time = fastest * generator.uniform(*machine.quench_multiplier)
    if programme.ending.disrupts:
        start, spike = programme.end_time, generator.uniform(0.05, 0.2)
    else:
        # Even a good ramp-down ends in a small quench, which is not a disruption.
        held = programme.current > LAST_CURRENT * programme.current.max()
        start, spike = programme.time[held][-1], 0.0
    # A quench lasts a few steps, so each sample is the mean of ten instants in the last step.
    since = programme.time[:, None] - np.arange(10) * STEP / 10 - start
    fall = ramp(since, SPIKE_TIME + quench_time, SPIKE_TIME)
    return np.asarray(((1 + spike * ramp(since, 0, SPIKE_TIME / 3)) * fall).mean(axis=1))
