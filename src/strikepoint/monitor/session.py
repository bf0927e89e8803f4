"""What a replay and a live feed share: killed sensors, the board, and whether what it shows is fresh."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from strikepoint.errors import InputError, notices
from strikepoint.monitor.board import Board
from strikepoint.monitor.engine import time_allowed
from strikepoint.monitor.messages import Batch, Kill, Order
from strikepoint.monitor.protocol import Command, Switch

STALE_SECONDS, _CLEARLY_LATE = 1.0, 0.05


class Session(ABC):
    def __init__(self, board: Board, send: Callable[[Order], None]) -> None:
        self.board, self.speed = board, 1.0
        self._send, self._rate = send, board.sensors.rate
        self._dead: set[str] = set()
        self._last_batch = time.perf_counter()
        self._overload_named = False

    @abstractmethod
    def _activity(self) -> str:
        """`running`, or why no steps are due."""

    async def run(self) -> None:
        """Work beside the server until cancelled."""
        await asyncio.Event().wait()

    def take(self, batch: Batch) -> None:
        self._last_batch = time.perf_counter()
        self.board.add(batch)
        if not self._overload_named and (overload := self._overload()):
            notices.warning("The models cannot keep up: %s", overload)
            self._overload_named = True

    def obey(self, command: Command) -> None:
        if not isinstance(command, Switch):
            raise InputError(f"'{command.do}' needs a replay, and these samples are live.")
        named = set(command.sensors)
        dead = self._dead | named if command.do == "kill" else self._dead - named
        self._send(Kill(self.board.sensors.masks(dead)))
        self._dead = dead

    def status(self) -> dict[str, Any]:
        board = self.board
        return {
            "state": self._state(),
            "shot": board.number,
            "time": board.time_of(board.steps - 1) if board.steps else None,
            "speed": self.speed,
            "deadline": time_allowed(1 / self._rate, self.speed),
            "killed": sorted(self._dead),
            "overload": self._overload(),
            **board.timing.figures(),
        }

    def _overload(self) -> str:
        """Said only once steps really are late, since a mean over few steps is easily thrown."""
        timing = self.board.timing
        return timing.overload(self._rate * self.speed) if timing.behind > _CLEARLY_LATE else ""

    def _state(self) -> str:
        if time.perf_counter() - self._last_batch > STALE_SECONDS:
            return "stalled"
        activity = self._activity()
        return "behind" if activity == "running" and self.board.timing.behind > STALE_SECONDS else activity
