"""Training and validation shots, standardised by the training shots alone."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from strikepoint.conditioning.habits import learn_scaling
from strikepoint.conditioning.learned import Scaling
from strikepoint.conditioning.sensors import Sensors
from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.progress import track
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.splits import Split
from strikepoint.tasks.task import Task
from strikepoint.tasks.windows import Example, ShotStore


@dataclass(frozen=True)
class Prepared:
    scaling: Scaling
    training: ShotStore
    validation: ShotStore
    sensors: Sensors
    readings: ShotStore
    """The training shots' inputs in physical units, for faults to be injected into."""


@contextmanager
def prepare(dataset: Dataset, task: Task, split: Split) -> Iterator[Prepared]:
    widths = len(task.channels), task.target.width
    with (
        closing(ShotStore(*widths)) as training,
        closing(ShotStore(*widths)) as validation,
        closing(ShotStore(widths[0], 0)) as raw,
    ):
        for number in track([*split.train, *split.validation], "Reading shots"):
            shot = dataset[number]
            with concerning(dataset.file(number)):
                example = Example(task.inputs_of(shot), task.labels_of(shot))
            (training if number in split.train else validation).append(example)
        scaling = learn_scaling(training)
        sensors = Sensors(scaling)
        for store, numbers in [(training, split.train), (validation, split.validation)]:
            for index, (readings, labels) in enumerate(store):
                if store is training:
                    raw.append(Example(readings, labels[:, :0]))
                    _report_glitches(numbers[index], readings, task, scaling)
                labels = scaling.standardise_target(scaling.credible_labels(labels, numbers[index]))
                store[index] = Example(sensors.whole_shot(torch.from_numpy(readings)).numpy(), labels)
        with concerning(dataset.path):
            if not training.label_count or not validation.label_count:
                raise InputError(
                    f"'{task.target.name}' is never measured in the training or in the validation shots. "
                    "Choose another --target or --split."
                )
            _report_habits(task, scaling)
        yield Prepared(scaling, training, validation, sensors, raw)


def _report_glitches(shot: int, readings: np.ndarray, task: Task, scaling: Scaling) -> None:
    extremes = zip(task.channels, scaling.channels, np.fmin.reduce(readings), np.fmax.reduce(readings), strict=True)
    if names := [
        name for name, habits, low, high in extremes if habits and (low < habits.lowest or high > habits.highest)
    ]:
        notices.warning("Shot %s has values far beyond all others, taken as missing: %s", shot, listing(names))


def _report_habits(task: Task, scaling: Scaling) -> None:
    channels = dict(zip(task.channels, scaling.channels, strict=True))
    if not any(habits and habits.highest > habits.lowest for habits in scaling.channels):
        raise InputError("no input has values that vary in the training shots. Name other --inputs.")
    if empty := [name for name, habits in channels.items() if habits is None]:
        notices.warning("Ignored, as no training shot has a value of them: %s", listing(empty))
    if resting := [name for name, habits in channels.items() if habits and habits.longest_flat is None]:
        notices.warning("Never taken as stuck, as they are flat for much of a training shot: %s", listing(resting))
