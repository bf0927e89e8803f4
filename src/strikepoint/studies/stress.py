"""`stress`: how a model breaks as its sensors fail."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strikepoint.errors import InputError, listing, notices
from strikepoint.runtime.model import Model, open_model
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.shots.signals import Signal
from strikepoint.studies.cells import Cell, Mask, further_cells, ranking_cells, study_cells
from strikepoint.studies.stress_scores import StressScores
from strikepoint.studies.trials import Trials
from strikepoint.studies.unseen import unseen_shots
from strikepoint.tasks.disruption import Lookahead
from strikepoint.tasks.protocol import STUDY_SECONDS, STUDY_WINDOWS, evenly_spaced

ALARM_WINDOWS = 1000
LONGEST_WINDOW = 10_000
_MOST_PATTERN_VALUES = 20_000_000


def stress(
    model: str | Path | Model,
    dataset: str | Path | Dataset,
    *,
    beside: Sequence[str | Path | Model] = (),
    window: float = STUDY_SECONDS,
    windows: int | None = None,
    scenarios: Sequence[str] | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Errors and alarms under each fault and imputer, in plain values; None stands for undefined.

    Faults lie in `windows` stretches a shot, of `window` seconds each. The models `beside` meet the same ones.
    """
    models, dataset = [open_model(one) for one in (model, *beside)], open_dataset(dataset)
    task = models[0].card.task
    if not (math.isfinite(window) and 2 <= round(window * task.rate) <= LONGEST_WINDOW):
        limits = f"{2 / task.rate:g} to {LONGEST_WINDOW / task.rate:g}"
        raise InputError(f"the window cannot be {window:g} s. Give --window in seconds, from {limits}.")
    if windows is None:
        windows = ALARM_WINDOWS if task.kind == "disruption" else STUDY_WINDOWS
    if windows < 1 or seed < 0:
        raise InputError("--windows takes a whole number from 1 up, and --seed one from 0 up.")
    for other in models[1:]:
        ours, theirs = _question(models[0]), _question(other)
        if differing := next((key for key in ours if ours[key] != theirs[key]), None):
            raise InputError(
                f"{other.path} differs from {models[0].path} in its {differing}, so the two cannot be scored on the "
                "same faults. Stress them one at a time."
            )
    unseen = [unseen_shots(one, dataset) for one in models]
    if not (shots := sorted(set(unseen[0]).intersection(*unseen))):
        raise InputError(f"{dataset.path} has no shot that none of these models has seen. Train them with one --split.")
    if len(shots) < len(unseen[0]):
        notices.warning(
            "Left out, as a model beside this one has seen them: shots %s", listing(sorted({*unseen[0]} - {*shots}))
        )
    length = round(window * task.rate)
    patterns = _gap_patterns(models[0], dataset, shots, length)
    signals = _with_groups(models[0], dataset)
    cells = _chosen(
        [*study_cells(signals), *further_cells(signals, len(patterns) > 0), *ranking_cells(signals)], scenarios
    )
    applying = [cell for cell in cells if not isinstance(cell.damage, str)]
    results, sizes = [], np.array(models[0].card.scaling.moments, np.float32).T
    for one in models:
        trials = Trials(one.pipeline, sizes, applying, length, patterns, seed)
        results.append(StressScores(one, dataset, trials, shots, windows).summary(cells))
    return {**results[0], "beside": results[1:]}


def _question(model: Model) -> dict[str, object]:
    task = model.card.task
    ahead = {"horizon": task.horizon, "warning limits": task.warning} if isinstance(task, Lookahead) else {}
    return {"task": task.kind, "target": task.target.name, "rate": task.rate, "inputs": task.channels, **ahead}


def _with_groups(model: Model, dataset: Dataset) -> list[Signal]:
    """The model's inputs, in the groups of this dataset's signal table where that has any."""
    groups = {name: signal.group for name, signal in dataset.signals.items() if signal.group}
    return [
        signal.model_copy(update={"group": groups.get(signal.name, signal.group)}) for signal in model.card.task.inputs
    ]


def _chosen(cells: list[Cell], scenarios: Sequence[str] | None) -> list[Cell]:
    if scenarios is None:
        return cells

    wanted = {name.lower().replace("-", " ").replace("_", " ") for name in scenarios}
    known = list(dict.fromkeys(name for cell in cells for name in (cell.part, cell.scenario)))
    if unknown := sorted((wanted or {""}) - set(known)):
        raise InputError(f"there is no scenario '{unknown[0]}'. Give --scenarios from: {', '.join(known)}.")
    return [cell for cell in cells if wanted & {cell.part, cell.scenario}]


def _gap_patterns(model: Model, dataset: Dataset, shots: list[int], length: int) -> Mask:
    """Windows of these shots that have gaps, true where a value is missing."""
    channels = len(model.card.task.channels)
    most = max(1, _MOST_PATTERN_VALUES // (length * channels))
    patterns = [np.empty((0, length, channels), bool)]
    for number in shots[:: -(-len(shots) // most)]:
        missing = np.isnan(model.card.task.inputs_of(model.on_own_clock(dataset[number])))
        if len(missing) >= length:
            gaps = np.concatenate([[0], missing.any(axis=1).cumsum()])
            starts = evenly_spaced(
                np.flatnonzero(gaps[length:] > gaps[:-length]), min(STUDY_WINDOWS, -(-most // len(shots)))
            )
            patterns.append(sliding_window_view(missing, length, axis=0)[starts].swapaxes(1, 2))
    return np.concatenate(patterns)
