"""What a network is told about its inputs and outputs when it is built."""

from dataclasses import dataclass
from typing import NamedTuple

from strikepoint.conditioning.learned import Scaling
from strikepoint.shots.signals import Axis, Signal
from strikepoint.tasks.disruption import Disruption, Lookahead
from strikepoint.tasks.forecast import Forecast
from strikepoint.tasks.task import Task


class Own(NamedTuple):
    """The input that a forecast continues, and the line from its standardised values to the target's."""

    columns: slice
    gains: tuple[float, ...]
    offsets: tuple[float, ...]


@dataclass(frozen=True)
class Ports:
    inputs: int
    targets: int
    window: int
    signals: tuple[Signal, ...]
    zeros: tuple[float, ...]
    """Where each channel's physical zero lies once it is standardised."""
    own: Own | None = None
    """For a disruption, the plasma current."""
    knots: tuple[int, ...] = ()
    reach: int = 1
    """The steps that a forecast or the longest warning looks ahead."""
    deviations: tuple[float, ...] = ()
    """Each channel's, in its own unit."""
    axis: Axis | None = None
    """Of a reconstructed profile."""

    @classmethod
    def bare(cls, inputs: int, targets: int, window: int) -> "Ports":
        signals = tuple(Signal(name=str(channel)) for channel in range(inputs))
        return cls(inputs, targets, window, signals, (0.0,) * inputs)

    @classmethod
    def of(cls, task: Task, scaling: Scaling, window: int) -> "Ports":
        moments = scaling.moments
        shared = len(moments), task.label_width, window, task.fed, tuple(-mean / spread for mean, spread in moments)
        if not isinstance(task, Lookahead):
            return cls(*shared, deviations=tuple(spread for _, spread in moments), axis=task.target.axis)
        own = None
        if signal := task.current if isinstance(task, Disruption) else task.target:
            columns = task.columns_of(signal)
            gains = tuple(spread / scaling.target_deviation for _, spread in moments[columns])
            offsets = tuple((mean - scaling.target_mean) / scaling.target_deviation for mean, _ in moments[columns])
            own = Own(columns, gains, offsets)
        if isinstance(task, Forecast):
            return cls(*shared, own, tuple(task.knots.tolist()), task.horizon_steps)
        return cls(*shared, own, reach=round(task.warning.longest * task.rate))
