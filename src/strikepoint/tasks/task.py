"""What every task has, and the simplest: a target signal from other signals at the same times."""

from typing import ClassVar, Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from strikepoint.settings import Settings
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.signals import Signal, held_steps
from strikepoint.shots.spelling import matched_to, respellings
from strikepoint.tasks.protocol import window_ends

Array = NDArray[np.float32]


class Task(Settings):
    way_to_labels: ClassVar[str] = "Choose another --target."

    kind: str
    rate: float
    target: Signal
    inputs: tuple[Signal, ...]

    @property
    def fed(self) -> tuple[Signal, ...]:
        """The signals that a model is fed, in the order of its channels."""
        return self.inputs

    @property
    def owners(self) -> list[int]:
        """For each channel, which of the inputs it comes from."""
        return [place for place, signal in enumerate(self.inputs) for _ in signal.channels]

    @property
    def channels(self) -> list[str]:
        return [channel for signal in self.fed for channel in signal.channels]

    @property
    def units(self) -> list[str]:
        return [signal.unit for signal in self.fed for _ in signal.channels]

    @property
    def label_width(self) -> int:
        return self.target.width

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Of one step's value, as the user gets it."""
        return (self.target.width,) if self.target.axis else ()

    @property
    def lead_times(self) -> NDArray[np.float64] | None:
        """The seconds ahead of each point, where the output is a trajectory."""
        return None

    @property
    def label_name(self) -> str:
        return f"a value of '{self.target.name}'"

    def labelled_shots(self, dataset: Dataset) -> list[int]:
        known = [signal.name for signal in (*self.inputs, self.target)]
        names = {own: given for given, own in respellings(dataset.signals, known).items()}
        return dataset.shots_with(names.get(self.target.name, self.target.name))

    def matched(self, shot: xr.Dataset) -> xr.Dataset:
        """With its signals named and grouped as the task's are, whatever their letter case or columns."""
        # With the target among the known names, it never stands in for an input that is spelled like it.
        return matched_to(shot, (*self.inputs, self.target))

    def columns_of(self, signal: Signal) -> slice:
        """Where an input lies among the channels."""
        first = sum(before.width for before in self.fed[: self.fed.index(signal)])
        return slice(first, first + signal.width)

    def inputs_of(self, shot: xr.Dataset) -> Array:
        """[time, input channels] in the task's units, NaN for missing."""
        shot = self.matched(shot)
        with np.errstate(over="ignore"):
            return np.concatenate([signal.read(shot) for signal in self.inputs], axis=1, dtype=np.float32)

    def measured(self, shot: xr.Dataset) -> Array:
        """[time, target channels], NaN wherever the target was not measured."""
        shot = self.matched(shot)
        held = held_steps(shot, self.target.name)
        return np.where(held[:, None], np.nan, self.target.read(shot)).astype(np.float32)

    def labels_from(self, measured: Array) -> Array:
        """[time, label width]: what a network learns from at each step, NaN for unknown."""
        return measured

    def truth(self, measured: Array) -> Array:
        """[time, values]: the right answer to the robustness study's window that ends at each step, NaN for unknown."""
        return measured

    def window_ends(self, truth: Array, length: int, most: int, shot: int) -> NDArray[np.intp]:
        """The last steps of up to `most` such windows."""
        return window_ends(np.isfinite(truth).sum(axis=1) > 0, length, most, shot)


class Reconstruction(Task):
    kind: Literal["reconstruct"] = "reconstruct"
