"""What the operators ask of a shot, and how the shot is fated to end."""

import enum
from dataclasses import dataclass

import numpy as np

from strikepoint.physics.arrays import Array
from strikepoint.physics.confinement import greenwald_density
from strikepoint.simulator.machine import Heater, Machine, Range
from strikepoint.simulator.waveforms import RATE, pulse, ramp

TAIL = 0.04  # how long the record runs after the plasma
PRECURSOR_SHARE = 0.8  # of the shots that disrupt
RECOVERY_SHARE = 0.35  # of the shots that do not


class Ending(enum.Enum):
    HEALTHY = enum.auto()
    RECOVERED = enum.auto()
    WARNED_DISRUPTION = enum.auto()
    SUDDEN_DISRUPTION = enum.auto()

    @property
    def disrupts(self) -> bool:
        return self in (Ending.WARNED_DISRUPTION, Ending.SUDDEN_DISRUPTION)


@dataclass(frozen=True)
class Programme:
    number: int
    time: Array
    ending: Ending
    end_time: float  # of the ramp-down, or of the disruption that comes first
    toroidal_field: float
    elongation: float
    current: Array
    density: Array
    heating: dict[Heater, Array]
    strike_position: Array
    seeding: Array  # the neon valve, from 0 to 1
    perturbation: Array  # the coils that shrink ELMs, from 0 to 1


def plan_shot(machine: Machine, number: int) -> Programme:
    generator = machine.generator(number, "programme")
    ramp_up, ramp_down = generator.uniform(*machine.ramp_time, 2)

    # The length is drawn apart from the ending, so the clock says nothing about the label. A disruption
    # cuts a longer plan short, and the plan's waveforms run on as if nothing had happened.
    ending = _draw_ending(machine, generator)
    end_time = _draw_duration(machine.duration, generator)
    unused = ramp_down / 2 + _draw_duration(machine.duration, generator) - machine.duration[0]
    planned_end = end_time + unused * ending.disrupts
    time = np.arange(-round(machine.lead_time * RATE), round((end_time + TAIL) * RATE)) / RATE

    span = end_time - ramp_up - ramp_down
    flat_top = _FlatTop(time, ramp_up, planned_end - ramp_down, span, machine.pace, generator)
    envelope = np.minimum(ramp(time, 0, ramp_up) ** 0.8, ramp(time, planned_end, flat_top.stop))
    current = envelope * flat_top.levels(machine.current, change=0.25)
    greenwald_fraction = flat_top.levels(machine.greenwald_fraction, change=0.6)
    seeding = flat_top.window(machine.seeding_use, latest=0.6) * flat_top.levels((0.3, 1.0), change=1.0)
    return Programme(
        number=number,
        time=time,
        ending=ending,
        end_time=end_time,
        toroidal_field=generator.uniform(*machine.toroidal_field),
        elongation=generator.uniform(*machine.elongation),
        current=current,
        density=greenwald_fraction * greenwald_density(current, machine.minor_radius),
        heating={heater: _plan_heating(heater, flat_top) for heater in machine.heaters},
        strike_position=_plan_strike_position(machine, flat_top),
        seeding=seeding,
        perturbation=flat_top.window(machine.perturbation_use, latest=0.6) * generator.uniform(0.5, 1.0),
    )


def _draw_ending(machine: Machine, generator: np.random.Generator) -> Ending:
    fate, precursor = generator.random(2)
    if fate < machine.disruptivity:
        return Ending.WARNED_DISRUPTION if precursor < PRECURSOR_SHARE else Ending.SUDDEN_DISRUPTION
    return Ending.RECOVERED if precursor < RECOVERY_SHARE else Ending.HEALTHY


def _draw_duration(limits: Range, generator: np.random.Generator) -> float:
    """A truncated exponential: having lasted long then says little about how soon a shot will end."""
    shortest, longest = limits
    folds = 1.5
    return float(shortest - (longest - shortest) / folds * np.log1p(generator.random() * np.expm1(-folds)))


@dataclass(frozen=True)
class _FlatTop:
    """Draws waveforms that act between the ramps of the current."""

    time: Array
    start: float
    stop: float
    span: float  # spaces the changes, and leaves out what a disruption cuts off, lest they give it away
    pace: float
    generator: np.random.Generator

    def moment(self, earliest: float, latest: float) -> float:
        """A time between two fractions of the span."""
        return self.start + self.span * self.generator.uniform(earliest, latest)

    def window(self, use: float, latest: float) -> Array:
        """A pulse that starts by the fraction `latest`, in the share `use` of shots; zero in the rest."""
        start = self.moment(0, latest)
        stop = max(self.stop + self.span * self.generator.uniform(-0.25, 0.1), start + self.pace / 2)
        return pulse(self.time, start, stop, self.pace / 25) * float(self.generator.random() < use)

    def levels(self, limits: Range, change: float) -> Array:
        """A level within `limits` that, in the share `change` of shots, moves towards another."""
        first, second = self.generator.uniform(*limits, 2)
        start = self.moment(0.1, 0.7)
        progress = ramp(self.time, start, start + self.pace * self.generator.uniform(0.4, 2.0))
        return np.asarray(first + 0.7 * (second - first) * progress * (self.generator.random() < change))


def _plan_heating(heater: Heater, flat_top: _FlatTop) -> Array:
    power = flat_top.window(heater.use, latest=0.3) * flat_top.levels(heater.power, change=0.5)
    period = flat_top.pace * flat_top.generator.uniform(0.3, 1.2)
    if flat_top.generator.random() < 0.15:
        power = power * (flat_top.time % period < 0.6 * period)
    return power


def _plan_strike_position(machine: Machine, flat_top: _FlatTop) -> Array:
    amplitude = flat_top.generator.uniform(*machine.target.sweep_amplitude)
    period = machine.pace * flat_top.generator.uniform(0.6, 2.5)
    start = flat_top.moment(0, 0.4)
    phase = 2 * np.pi * np.maximum(flat_top.time - start, 0) / period
    triangle = 2 / np.pi * np.arcsin(np.sin(phase))
    sweep = amplitude * triangle * float(flat_top.generator.random() < 0.55)
    return np.asarray(flat_top.levels(machine.target.strike_position, change=0.5) + sweep)
