"""Samples from a sender, put on the models' clock."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from strikepoint.errors import InputError
from strikepoint.monitor.board import Board
from strikepoint.monitor.engine import BATCH_SECONDS
from strikepoint.monitor.messages import Begin, Feed, Order
from strikepoint.monitor.protocol import MOST_ROWS, Samples
from strikepoint.monitor.session import STALE_SECONDS, Session

LONGEST_GAP = MOST_ROWS
MOST_WAITING_STEPS = 2000
_NEW_SHOT = 'Give a new "shot" to begin one.'


class LiveSession(Session):
    def __init__(self, board: Board, send: Callable[[Order], None]) -> None:
        super().__init__(board, send)
        self._has_sender = False
        self._fed = 0
        self._fresh_until = -math.inf

    @contextmanager
    def sender(self) -> Iterator[None]:
        """A sender that reconnects goes on with the same shot."""
        if self._has_sender:
            raise InputError("another sender is connected, and the monitor takes one at a time.")
        self._has_sender = True
        try:
            yield
        finally:
            self._has_sender = False

    def greeting(self) -> dict[str, Any]:
        return {"rate": self._rate, "channels": self.board.sensors.names, "units": self.board.sensors.units}

    async def feed(self, samples: Samples, arrived: float) -> None:
        """Check all before anything changes. A sender that is ahead of the models is made to wait."""
        width = len(self.board.sensors.names)
        if wrong := [len(row) for row in samples.values if len(row) != width]:
            raise InputError(f"a row has {width} values, in the order of the greeting's channels, not {wrong[0]}.")
        # Many senders name the shot in every message, which must not cool the tile or clear an alarm.
        goes_on = (
            samples.shot == self.board.number and samples.time > self.board.time_of(self._fed - 1) + 0.5 / self._rate
        )
        begins = not self._fed or not (samples.shot is None or goes_on)
        gap = 0 if begins else self._gap_before(samples.time)
        if begins:
            # The last steps of the old shot may yet raise an alarm.
            await self._backlog_down_to(0)
            self.board.begin(samples.shot, samples.time)
            self._send(Begin(self.board.run))
            self._fed = 0
        await self._backlog_down_to(MOST_WAITING_STEPS)
        rows = np.full((gap + len(samples.values), width), np.nan)
        rows[gap:] = np.array(samples.values, float)
        self._send(Feed(self.board.sensors.share_out(rows), arrived))
        self._fed += len(rows)
        self._fresh_until = time.perf_counter() + STALE_SECONDS + 1 / self._rate

    def _gap_before(self, seconds: float) -> int:
        expected = self.board.time_of(self._fed)
        gap = round((seconds - expected) * self._rate)
        if gap < 0:
            raise InputError(f"time {seconds:.12g} is past: the next step is at {expected:.12g}. {_NEW_SHOT}")
        if gap > LONGEST_GAP:
            raise InputError(f"time {seconds:.12g} is over {LONGEST_GAP:,} steps after {expected:.12g}. {_NEW_SHOT}")
        return gap

    async def _backlog_down_to(self, steps: int) -> None:
        while self._fed - self.board.steps > steps:
            await asyncio.sleep(BATCH_SECONDS / 4)

    def _activity(self) -> str:
        if not self._has_sender:
            return "waiting"
        return "running" if time.perf_counter() < self._fresh_until else "silent"
