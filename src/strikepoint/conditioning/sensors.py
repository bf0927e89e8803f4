"""From raw readings to standardised inputs: sensor health, then scaling."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from strikepoint.conditioning.learned import ChannelHabits, Scaling
from strikepoint.conditioning.scans import Events, State, delayed, newest
from strikepoint.conditioning.status import Health

# Distances beyond the training range, in widths of that range.
UNUSUAL_BEYOND = 0.1
CLIPPED_BEYOND = 1.0
WILD_BEYOND = 3.0
# A reading is rejected when it passes what training showed by this factor.
TOLERANCE = 3.0
_NEVER = 1e30


class Trace(NamedTuple):
    """What a channel's past says of each reading."""

    zero: Tensor
    unchanged_for: Tensor
    last_magnitude: Tensor
    """The magnitude of the latest reading that was not zero."""


def initial_trace_state(batch: int, channels: int, device: torch.device | None = None) -> State:
    zeros = torch.zeros(batch, 1, channels, device=device)
    return zeros, zeros, zeros


def trace(readings: Tensor, present: Tensor, state: State) -> tuple[Trace, State]:
    previous, unchanged_for, last_magnitude = state
    latest = Events(present).latest(readings, previous)
    unchanged_for = Events(latest != delayed(latest, previous)).age(unchanged_for)
    zero = readings == 0
    last_magnitude = Events(present & ~zero).latest(readings.abs(), last_magnitude)
    state = newest(latest), newest(unchanged_for), newest(last_magnitude)
    return Trace(zero, unchanged_for, last_magnitude), state


def _patience(steps: int | None) -> float:
    return _NEVER if steps is None else TOLERANCE * steps


def _width(habits: ChannelHabits) -> float:
    # A constant channel still has the width of its rounding.
    return max(habits.highest - habits.lowest, 1e-4 * abs(habits.highest), 1e-30)


class Sensors(nn.Module):
    """Turns physical readings into standardised inputs, with NaN for each one that is missing or rejected."""

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()

        def each(value: Callable[[ChannelHabits], float], untrained: float = 1.0) -> Tensor:
            values = [untrained if habits is None else value(habits) for habits in scaling.channels]
            return nn.Buffer(torch.tensor(values, dtype=torch.float32), persistent=False)

        self.mean = each(lambda habits: habits.mean)
        self.deviation = each(lambda habits: habits.deviation)
        self.middle = each(lambda habits: (habits.lowest + habits.highest) / 2)
        self.unusual = each(lambda habits: (0.5 + UNUSUAL_BEYOND) * _width(habits))
        self.wild = each(lambda habits: (0.5 + WILD_BEYOND) * _width(habits), untrained=-1)
        self.floor = each(lambda habits: habits.lowest - CLIPPED_BEYOND * _width(habits))
        self.ceiling = each(lambda habits: habits.highest + CLIPPED_BEYOND * _width(habits))
        self.flat_limit = each(lambda habits: _patience(habits.longest_flat))
        self.zero_limit = each(lambda habits: _patience(habits.longest_zero))
        self.drop_limit = each(lambda habits: TOLERANCE * habits.largest_drop)
        self.if_absent = each(lambda _: Health.MISSING, untrained=Health.UNTRAINED)
        self.if_wild = each(lambda _: Health.WILD, untrained=Health.UNTRAINED)

    def initial_state(self, batch: int) -> State:
        return initial_trace_state(batch, len(self.mean), self.mean.device)

    def forward(self, readings: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """Inputs and each channel's `Health`, both shaped like `readings`, and the next state."""
        distance = (readings - self.middle).abs()
        plausible = distance <= self.wild
        past, state = trace(readings, plausible, state)
        stuck = past.unchanged_for >= self.flat_limit
        silent = (past.unchanged_for >= self.zero_limit) | (past.last_magnitude > self.drop_limit)

        health = (distance > self.unusual).float()
        health = torch.where(
            past.zero,
            torch.where(silent, float(Health.ZERO), health),
            torch.where(stuck, float(Health.STUCK), health),
        )
        health = torch.where(plausible, health, torch.where(readings.isnan(), self.if_absent, self.if_wild))
        scaled = (readings.clamp(self.floor, self.ceiling) - self.mean) / self.deviation
        return torch.where(health < float(Health.MISSING), scaled, torch.nan), health, state

    def whole_shot(self, readings: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and health for one shot's readings [time, channels]."""
        inputs, health, _ = self.forward(readings[None], self.initial_state(1))
        return inputs[0], health[0]
