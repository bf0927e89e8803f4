"""Playing recorded shots: pause, seek, speed and the next shot."""

import asyncio
from collections.abc import Callable, Iterator

from strikepoint.monitor.board import Board
from strikepoint.monitor.messages import Batch, Begin, Order, Pace
from strikepoint.monitor.protocol import Command, Plain, Seek, Speed, Switch
from strikepoint.monitor.replay import Recording
from strikepoint.monitor.session import Session


class ReplaySession(Session):
    def __init__(self, board: Board, send: Callable[[Order], None], shots: Iterator[Recording], speed: float) -> None:
        super().__init__(board, send)
        self.speed, self._paused, self._shots = speed, False, shots
        self._wants_next, self._reading = asyncio.Event(), False
        self._send_pace()
        self._play(next(shots))

    async def run(self) -> None:
        while True:
            self._reading = True
            coming = await asyncio.to_thread(next, self._shots)
            self._reading = False
            await self._wants_next.wait()
            self._play(coming, rush=int(self._paused))

    def take(self, batch: Batch) -> None:
        super().take(batch)
        if self.board.steps == self._recording.steps and not self._paused:
            self._wants_next.set()

    def obey(self, command: Command) -> None:
        match command:
            case Switch():
                super().obey(command)
                if self._paused:  # No step is coming that would show the change.
                    self._play(self._recording, max(self._rush, self.board.steps))
            case Seek(time=time):
                step = round((time - self._recording.start) * self._rate)
                self._play(self._recording, min(max(step, 0) + 1, self._recording.steps))
            case Speed(speed=speed):
                self.speed = speed
                self._send_pace()
            case Plain(do="next"):
                self._wants_next.set()
            case Plain(do=wish):
                self._paused = wish == "pause"
                self._send_pace()

    def _play(self, recording: Recording, rush: int = 0) -> None:
        """Always from the first step, so that the state after a seek is that of a replay from the start."""
        self._recording, self._rush = recording, rush
        self._wants_next.clear()
        self.board.begin(recording.number, recording.start, recording)
        self._send(Begin(self.board.run, recording.readings, rush))

    def _send_pace(self) -> None:
        self._send(Pace(0.0 if self._paused else self.speed))

    def _activity(self) -> str:
        if self.board.steps < self._rush:
            return "seeking"
        if self._paused:
            return "paused"
        return "loading" if self._reading and self._wants_next.is_set() else "running"
