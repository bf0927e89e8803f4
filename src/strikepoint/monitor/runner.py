"""One model in the stepping process: its stream, its killed sensors, and its steps since the last batch."""

import numpy as np

from strikepoint.divertor.device import Device
from strikepoint.errors import InputError
from strikepoint.monitor.messages import Track
from strikepoint.runtime.model import Model
from strikepoint.runtime.stream import Step
from strikepoint.tasks.task import Array

_NO_TILE = "For the surface temperature, give --device with a file that describes the tile."


class Runner:
    def __init__(self, model: Model, device: Device) -> None:
        task = model.card.task
        self.dead = np.zeros(len(task.channels), bool)
        self.no_temperature = _NO_TILE
        self._stream = model.stream()
        if device.tile:
            try:
                self._stream, self.no_temperature = model.stream(device=device), ""
            except InputError as error:
                self.no_temperature = str(error)
        # The band follows the plasma too, so only a twin that keeps all its sensors shows what a kill costs.
        self._twin = model.stream() if model.card.design.name == "sentinel" and task.kind != "disruption" else None
        self._width = task.target.width
        self._rows: list[tuple[Array, Array, Array, Array]] = []
        self._alarms: list[bool] = []
        self._temperatures: list[tuple[float, float]] = []
        # The first step allocates, and would miss its deadline.
        self.step(np.full(len(self.dead), np.nan, np.float32))
        self.reset()

    def reset(self) -> None:
        self._stream.reset()
        if self._twin:
            self._twin.reset()
        self._forget()

    def step(self, readings: Array) -> None:
        self._intact: Step | None = self._twin.step(readings) if self._twin else None
        readings = np.where(self.dead, np.nan, readings)
        step = self._newest = self._stream.step(readings)
        last = slice(-self._width, None)
        self._rows.append((readings, step.value.ravel()[last], step.lower.ravel()[last], step.upper.ravel()[last]))
        self._alarms.append(bool(step.heat.alarm if step.heat else step.alarm))
        if step.heat:
            self._temperatures.append((step.heat.temperature.max(), step.heat.temperature_upper.max()))

    def take_track(self) -> Track:
        readings, value, lower, upper = (np.array(column, np.float32) for column in zip(*self._rows, strict=True))
        temperatures = np.array(self._temperatures, np.float32) if self._temperatures else None
        track = Track(readings, value, lower, upper, np.array(self._alarms), temperatures, self._newest, self._intact)
        self._forget()
        return track

    def _forget(self) -> None:
        self._rows, self._alarms, self._temperatures = [], [], []
