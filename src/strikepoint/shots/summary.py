"""What a dataset holds: its shots, and each signal's unit, range and gaps."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from strikepoint.progress import track
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.shots.signals import Signal, held_steps


@dataclass
class _Tally:
    signal: Signal
    minimum: float = np.inf
    maximum: float = -np.inf
    present_steps: float = 0
    held_steps: int = 0
    longest_gap: int = 0
    absent_from: list[int] = field(default_factory=list)

    def add(self, number: int, shot: xr.Dataset) -> None:
        stored = shot.variables.get(self.signal.name)
        if stored is None or not (present := np.isfinite(stored.to_numpy().reshape(len(stored), -1))).any():
            self.absent_from.append(number)
            return
        self.minimum = min(self.minimum, float(np.nanmin(stored.to_numpy())))
        self.maximum = max(self.maximum, float(np.nanmax(stored.to_numpy())))
        self.present_steps += present.sum() / present.shape[1]
        self.held_steps += int(held_steps(shot, self.signal.name).sum())
        gaps = np.diff(np.flatnonzero(np.any(present, axis=1)), prepend=-1, append=len(present)) - 1
        self.longest_gap = max(self.longest_gap, int(gaps.max()))

    def summary(self, steps: int, rate: float) -> dict[str, Any]:
        return {
            **self.signal.model_dump(include={"name", "unit", "group", "role", "description"}),
            "channels": self.signal.width,
            "minimum": self.minimum if self.present_steps else None,
            "maximum": self.maximum if self.present_steps else None,
            "missing_share": float(1 - self.present_steps / steps),
            "held_share": self.held_steps / steps,
            "longest_gap": self.longest_gap / rate,
            "absent_from": self.absent_from,
        }


def inspect(dataset: str | Path | Dataset) -> dict[str, Any]:
    """Summarise a dataset in plain values. Times are in seconds, and shares are of all steps of all shots."""
    dataset = open_dataset(dataset)
    tallies = [_Tally(signal) for signal in dataset.signals.values()]
    for number in track(dataset.shots, "Reading shots"):
        shot = dataset[number]
        for tally in tallies:
            tally.add(number, shot)
    steps = sum(record.steps for record in dataset.records.values())
    return {
        "data": dataset.origin(dataset.shots),
        "rate": dataset.rate,
        "shots": [record.model_dump() for record in dataset.records.values()],
        "signals": [tally.summary(steps, dataset.rate) for tally in tallies],
    }
