"""Training and validation shots, standardised by the training shots alone."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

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
        if not training.label_count or not validation.label_count:
            raise InputError(
                f"{dataset.path}: '{task.target.name}' is never measured in the training or in the validation "
                "shots. Choose another --target or --split."
            )
        scaling = learn_scaling(training)
        empty = [name for name, habits in zip(task.channels, scaling.channels, strict=True) if habits is None]
        if empty == task.channels:
            raise InputError(f"{dataset.path}: no input has a value in the training shots. Name other --inputs.")
        if empty:
            notices.warning("Ignored, as no training shot has a value of them: %s", listing(empty))
        sensors = Sensors(scaling)
        for store in (training, validation):
            for index, (readings, labels) in enumerate(store):
                inputs = sensors.whole_shot(torch.from_numpy(readings)).numpy()
                if store is training:
                    raw.append(Example(readings, labels[:, :0]))
                store[index] = Example(inputs, scaling.standardise_target(labels))
        yield Prepared(scaling, training, validation, sensors, raw)
