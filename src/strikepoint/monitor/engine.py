"""The schedule: when each step falls due, and whether it ended in time."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from strikepoint.monitor.messages import Batch, Begin, Feed, Kill, Order, Pace, Tally
from strikepoint.monitor.runner import Runner
from strikepoint.tasks.task import Array

BATCH_SECONDS, MOST_BATCH_STEPS = 0.04, 200


def time_allowed(tick: float, speed: float) -> float:
    """One tick of the models' clock, which slow motion stretches."""
    return tick / min(speed or 1, 1)


class Engine:
    """A step misses its deadline if it ends over a tick after it fell due, for any reason.

    No step is skipped and the schedule is not moved, so a stall counts against every step that it delays.
    """

    def __init__(
        self,
        runners: Sequence[Runner],
        rate: float,
        post: Callable[[Batch], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._runners, self._tick, self._post, self._clock = runners, 1 / rate, post, clock
        self._speed = 1.0
        self._tally = Tally()
        self._costs: list[float] = []
        self._delays: list[float] = []
        self._next_batch = clock()
        self._begin(Begin(run=0))

    def obey(self, order: Order) -> None:
        match order:
            case Begin():
                self._begin(order)
            case Feed():
                self._feeds.append(order)
            case Pace(speed) if speed != self._speed:
                self._speed, self._due = speed, self._clock()
            case Kill(masks):
                for runner, dead in zip(self._runners, masks, strict=True):
                    runner.dead = dead

    def idle_time(self) -> float:
        """Seconds until there is work, unless an order comes."""
        return max(0.0, min(self._next_step(), self._next_batch) - self._clock())

    def work(self) -> None:
        """Take the next step if it is due, and post a batch if that is."""
        shot_ended = False
        if self._next_step() <= self._clock():
            if self._recorded is None:
                self._step_live()
            else:
                self._step_recorded(self._recorded)
                shot_ended = self._steps == len(self._recorded[0])
        if shot_ended or len(self._delays) >= MOST_BATCH_STEPS or self._next_batch <= self._clock():
            self.post_batch()

    def post_batch(self) -> None:
        tracks = [runner.take_track() for runner in self._runners] if self._delays else []
        costs = np.array(self._costs, np.float32).reshape(-1, len(self._runners))
        self._post(Batch(self._run, self._steps, tracks, costs, np.array(self._delays, np.float32), self._tally))
        self._costs, self._delays = [], []
        self._next_batch = self._clock() + BATCH_SECONDS

    def _begin(self, order: Begin) -> None:
        for runner in self._runners:
            runner.reset()
        self._run, self._recorded, self._rush = order
        self._feeds: deque[Feed] = deque()
        self._steps = self._row = 0
        self._costs, self._delays = [], []
        self._due = self._clock()

    def _next_step(self) -> float:
        if self._feeds or self._steps < self._rush:
            return -math.inf
        playing = self._speed and self._recorded and self._steps < len(self._recorded[0])
        return self._due if playing else math.inf

    def _step_recorded(self, readings: list[Array]) -> None:
        if self._steps < self._rush:
            self._step(readings, self._steps, due=None)
            self._due = self._clock()
        else:
            self._step(readings, self._steps, self._due)
            self._due += self._tick / self._speed

    def _step_live(self) -> None:
        """The first row of a message falls due on arrival, and each further row a tick later."""
        readings, arrived = self._feeds[0]
        self._step(readings, self._row, arrived + self._row * self._tick)
        self._row += 1
        if self._row == len(readings[0]):
            self._feeds.popleft()
            self._row = 0

    def _step(self, readings: list[Array], row: int, due: float | None) -> None:
        started = ended = self._clock()
        for runner, rows in zip(self._runners, readings, strict=True):
            runner.step(rows[row])
            before, ended = ended, self._clock()
            self._costs.append(ended - before)
        self._steps += 1
        delay = math.nan if due is None else ended - min(due, started)
        self._delays.append(delay)
        if due is not None:
            steps, missed, worst, busy = self._tally
            allowed = time_allowed(self._tick, self._speed)
            self._tally = Tally(steps + 1, missed + (delay > allowed), max(worst, delay), busy + ended - started)
