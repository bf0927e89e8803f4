"""What conditioning learns from shots, as a model folder stores it."""

import math

import numpy as np
from pydantic import Field

from strikepoint.conditioning.glitches import without_glitches
from strikepoint.errors import notices
from strikepoint.metrics.alarms import Course, Series
from strikepoint.settings import Settings
from strikepoint.tasks.task import Array


class ChannelHabits(Settings):
    """How one input channel behaved in the training shots, in its own unit."""

    mean: float
    deviation: float
    lowest: float
    highest: float
    smallest_peak: float
    """The least, over shots, of a shot's largest magnitude."""
    longest_flat: int | None
    """Most steps without change at a value other than zero; None if it is flat for much of a shot."""
    longest_zero: int | None
    """Most steps at exactly zero; None if it is zero for much of a shot."""
    largest_drop: float
    """The largest magnitude from which it stepped to exactly zero."""


class Scaling(Settings):
    channels: tuple[ChannelHabits | None, ...]
    """None for a channel that no training shot has."""
    target_mean: float
    target_deviation: float
    """One mean and deviation serve all target channels, so that a profile keeps its shape."""
    label_limits: tuple[float, float] | None = None
    """A measured target beyond these is a glitch."""

    @property
    def moments(self) -> list[tuple[float, float]]:
        """Each channel's mean and deviation."""
        return [(habits.mean, habits.deviation) if habits else (0.0, 1.0) for habits in self.channels]

    def credible_labels(self, labels: Array, shot: int) -> Array:
        credible = without_glitches(labels, np.array(self.label_limits or (-np.inf, np.inf)))
        if count := np.isnan(credible).sum() - np.isnan(labels).sum():
            notices.warning("Shot %s: left out %s of the target's values, as far beyond all others.", shot, count)
        return credible

    def standardise_target(self, values: Array) -> Array:
        return (values - self.target_mean) / self.target_deviation

    def target_in_unit(self, values: Array) -> Array:
        return values * self.target_deviation + self.target_mean


class BandWidths(Settings):
    """The band's reach, in units of the network's spread, at rising standardised levels of the prediction."""

    levels: tuple[float, ...] = (0.0,)
    reaches: tuple[float, ...] = (1.0,)
    growth: tuple[float, ...] = (1.0,)
    """A factor for each knot of a forecast."""


def with_odds(risk: Series, factor: float) -> Series:
    """The risk whose odds are `factor` times as high. Thresholds lie close to 1, where a ratio of risks says little."""
    return np.asarray(factor * risk / (1 - risk + factor * risk))


class AlarmRule(Settings):
    """A timer starts when the score passes `threshold`, and the alarm fires when it reaches `dwell` seconds."""

    threshold: float
    release: float = 1.0
    """The timer is cancelled when a risk's odds fall to this share of the threshold's."""
    dwell: float = 0.0

    def dwell_steps(self, rate: float) -> int:
        return math.ceil(round(self.dwell * rate, 6))

    def course(self, time: Series, score: Series, rate: float, disruption: float | None) -> Course:
        """For a score at every step: the highest threshold at which this release and dwell would have fired by then."""
        from scipy.ndimage import minimum_filter1d

        if steps := self.dwell_steps(rate):
            lowest = minimum_filter1d(score, steps + 1, origin=steps // 2)
            time, score = time[steps:], np.minimum(score[:-steps], with_odds(lowest[steps:], 1 / self.release))
        return Course.of(time, score, disruption)


class Alarms(Settings):
    """What the shots that a model has seen say about warning of disruptions."""

    rules: dict[str, AlarmRule]
    """By the name of the model or baseline."""
    healthy_shots: int
    """How many the thresholds rest on."""
    out_of_fold: dict[str, int] = Field(default_factory=dict)
    """How often each outcome came about on the shots that set a disruption model's rule."""
    median_peak_current: float | None = None
