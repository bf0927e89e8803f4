"""Training examples in which signals have been dead for a while.

Trends stand still through a gap, so such an example is a shot's own trends, each signal's from an earlier step.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from strikepoint.conditioning.history import NEVER_SEEN, Past
from strikepoint.conditioning.trends import Trends
from strikepoint.models.trend_reader import TrendReader
from strikepoint.shots.signals import Signal
from strikepoint.tasks.windows import ShotStore

Steps = NDArray[np.integer[Any]]

_BLACKOUTS, _ABSENT, _MOST_DEAD, _MAIN_DEAD = 0.3, 0.08, 0.8, 0.4
_VALUES_AT_ONCE = 40_000
_SCALING_VALUES, _SCALING_SHOTS = 600_000, 100


def draw_outages(
    count: int, signals: Sequence[Signal], main: Signal | None, reach: int, share: float, generator: np.random.Generator
) -> Steps:
    """[count, channels]: for how many steps each has been dead, which in `share` of the examples some have.

    Outages last up to a few times `reach`, or the whole shot. The signal `main` has more than its share of them.
    """
    failing, severity, everything, absent, length = generator.random((5, count, 1))
    chances = np.maximum(_MOST_DEAD * severity**2, [_MAIN_DEAD * (signal == main) for signal in signals])
    dead = (generator.random(chances.shape) < chances) | (everything < _BLACKOUTS)
    steps = np.where(absent < _ABSENT, NEVER_SEEN, 0.1 * reach * 80**length)
    steps = np.where(everything < _BLACKOUTS, 1.2 * reach * length, steps)
    outages = np.ceil(steps).astype(np.intp) * (dead & (failing < share))
    return np.repeat(outages, [signal.width for signal in signals], axis=1)


def past_with_outages(trends: Trends, inputs: Tensor, steps: Steps, outages: Steps) -> Past:
    """The past at `steps` of one shot's inputs [time, channels], as [steps, rows, channels]."""
    last_alive = torch.from_numpy(steps[:, None] - outages)
    values = torch.zeros(len(steps), trends.channels, trends.rows)
    age = torch.full(last_alive.shape, NEVER_SEEN)
    state, length = trends.initial_state(1), max(256, _VALUES_AT_ONCE // trends.channels)
    for start in range(0, int(last_alive.max()) + 1, length):
        past, state = trends(inputs[None, start : start + length], state)
        example, channel = torch.nonzero((last_alive >= start) & (last_alive < start + length), as_tuple=True)
        step = last_alive[example, channel] - start
        values[example, channel], age[example, channel] = (
            past.values[0, step, :, channel],
            past.age[0, step, 0, channel],
        )
    return Past(values.mT, (age + torch.from_numpy(outages))[:, None])


def learn_scales(network: TrendReader, shots: ShotStore, generator: np.random.Generator) -> None:
    """From steps without any outage."""
    pasts = []
    for shot, steps in shots.random_steps_by_shot(
        generator, min(shots.label_count, max(2000, _SCALING_VALUES // shots.inputs)), _SCALING_SHOTS
    ):
        alive = np.zeros((len(steps), shots.inputs), np.intp)
        pasts.append(past_with_outages(network.trends, torch.from_numpy(shots[shot].inputs), steps, alive))
    network.learn_scales(Past(*map(torch.cat, zip(*pasts, strict=True))))
