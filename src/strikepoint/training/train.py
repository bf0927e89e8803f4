"""`train`: everything that can be refused is checked before PyTorch's slow parts load."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from strikepoint.atomic import require_unused
from strikepoint.errors import InputError, concerning
from strikepoint.models.registry import DEFAULT_MODEL, Design
from strikepoint.runtime.model import Model, load
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.shots.splits import DEFAULT_SHARES
from strikepoint.tasks.choosing import TaskOptions, choose_task
from strikepoint.training.budget import Budget, training_seconds
from strikepoint.training.parts import choose_split


def train(
    dataset: str | Path | Dataset,
    out: str | Path,
    *,
    task: str = "reconstruct",
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    horizon: float | None = None,
    average: bool = False,
    planned: Sequence[str] | None = None,
    warning: Sequence[float] | None = None,
    false_alarm_rate: float | None = None,
    model: str = DEFAULT_MODEL,
    preset: str = "small",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    split: Sequence[float] | str | Path = DEFAULT_SHARES,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """Train a model and write its folder. The same call goes on with a training that was interrupted.

    `split` is three shares or a CSV file of shot and part. `settings` changes single values of the preset.
    """
    require_unused(Path(out))
    seconds = training_seconds(minutes, steps)
    if not 0 <= seed < 2**63:
        raise InputError(f"the seed cannot be {seed}. Give --seed a whole number from 0 up.")
    dataset = open_dataset(dataset)
    with concerning(dataset.path):
        chosen = choose_task(
            dataset, task, TaskOptions(target, inputs, horizon, average, planned, warning, false_alarm_rate)
        )
    parts = choose_split(dataset, chosen, split, seed)
    design = Design.of(model, preset, settings or {}, chosen.kind, chosen.rate)

    from strikepoint.training.job import Job

    Job(dataset, chosen, parts, design, seed, Budget(steps, seconds)).run(Path(out))
    return load(out)
