"""`stress`: how a model breaks as its sensors fail."""

import math
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strikepoint.errors import InputError, listing, notices
from strikepoint.metrics.alarms import Course, alarm_scores
from strikepoint.metrics.nrmse import Floats, Nrmse, squared_errors
from strikepoint.metrics.resampling import CONFIDENCE, RESAMPLES, interval, plain
from strikepoint.progress import track
from strikepoint.runtime.model import Model, open_model
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.shots.signals import Signal
from strikepoint.studies.cells import Cell, Mask, further_cells, ranking_cells, study_cells
from strikepoint.studies.questions import Questions
from strikepoint.studies.trials import IMPUTERS, NO_IMPUTER, Trials, imputers_of
from strikepoint.studies.unseen import alarm_terms, heading, read_labelled, require_scored, unseen_shots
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
        results.append(_Outcome(one, dataset, trials, shots, windows).summary(cells))
    return {**results[0], "beside": results[1:]}


def _question(model: Model) -> dict[str, object]:
    task = model.card.task
    ahead = {"horizon": task.horizon, "warning limits": task.warning} if isinstance(task, Lookahead) else {}
    return {"task": task.kind, "target": task.target.name, "rate": task.rate, "inputs": task.channels, **ahead}


def _harm(scores: dict[str, Any]) -> tuple[float, ...]:
    """For an alarm: the shots that it gets wrong, and then how well its risk still ranks them."""
    alarms = scores["alarms"]
    return alarms["disruptive"] - alarms["true"] + alarms["false"], -(alarms["auc"] or 0)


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


class _Outcome:
    """One model through all trials."""

    def __init__(self, model: Model, dataset: Dataset, trials: Trials, shots: list[int], windows: int) -> None:
        self.model, self.dataset, self.trials, self.windows = model, dataset, trials, windows
        task, alarms, number = model.card.task, model.card.alarms, count(1)
        self.runs = {cell[1:3]: {imputer: next(number) for imputer in imputers_of(cell)} for cell in trials.cells}
        self.errors: list[list[Floats]] = [[] for _ in range(next(number))]
        self.courses: list[list[Course]] = [[] for _ in self.errors]
        self.rule = next(iter(alarms.rules.values())) if alarms else None
        self.nrmse, self.removed = Nrmse(), np.zeros((len(trials.cells), 2))
        self.scored: list[int] = []
        for shot_number in track(shots, f"Stressing {model.card.design.name}"):
            shot, (readings, measured) = read_labelled(model, dataset, shot_number)
            if len((asked := Questions.of(task, shot, measured, trials.length, windows)).ends):
                self._add(shot_number, readings, asked)
        require_scored(model, dataset, shots, self.scored)
        self.nrmse.close()
        counts = dict(zip(self.runs, self.removed, strict=True))
        self.shares = {key: float(gone / present) if present else None for key, (present, gone) in counts.items()}

    def _add(self, shot: int, readings: Floats, asked: Questions) -> None:
        answers, removed = self.trials.answers(shot, readings, asked)
        self.scored.append(shot)
        self.removed += removed
        self.nrmse.add_shot(asked.truth, asked.quench)
        record = self.dataset.records[shot]
        for given, errors, courses in zip(answers, self.errors, self.courses, strict=True):
            errors.append(squared_errors(given, asked.truth, asked.quench))
            if self.rule and record.ending_known:
                courses.append(asked.course(given, self.rule, record))

    def _resampled(self, run: int) -> Floats:
        return self.nrmse.resampled(self.errors[run])[:, 0]

    def _rmse(self, run: int) -> Floats:
        return self.nrmse.rmse(self.errors[run])[:, 0]

    def _scores(self, run: int) -> dict[str, Any]:
        card, scores = self.model.card, self.nrmse.scores(self.errors[run])
        with np.errstate(invalid="ignore", divide="ignore"):
            change = self._rmse(run) / self._rmse(0) - 1
        rmse = scores["rmse_in_unit"]
        scores |= {
            "mse": None if rmse is None else (rmse / card.scaling.target_deviation) ** 2,
            "change": plain(change[0]),
            "change_interval": interval(change),
        }
        if self.rule and self.courses[run] and isinstance(card.task, Lookahead):
            scores["alarms"] = alarm_scores(self.courses[run], self.rule.threshold, card.task.warning)
        return scores

    def _cell(self, cell: Cell) -> dict[str, Any]:
        described = {"scenario": cell.scenario, "case": cell.case, "severity": cell.severity}
        if isinstance(cell.damage, str) or self.shares[cell[1:3]] == 0:
            reason = cell.damage if isinstance(cell.damage, str) else "it removes nothing from these shots"
            return {**described, "applies": False, "reason": reason, "removed_share": None, "imputers": {}}
        return {
            **described,
            "applies": True,
            "removed_share": self.shares[cell[1:3]],
            "imputers": {imputer: self._scores(run) for imputer, run in self.runs[cell[1:3]].items()},
        }

    def _robustness(self) -> dict[str, Any]:
        """Over the study's cells: its score, and the mean error that the score alone would hide."""
        runs = [self.runs[cell[1:3]] for cell in self.trials.cells if cell.part == "study" and self.shares[cell[1:3]]]
        if not runs:
            return {"score": None, "score_interval": None, "cells": 0, "faulted": {}}
        errors = {imputer: np.array([self._resampled(run[imputer]) for run in runs]) for imputer in IMPUTERS}
        with np.errstate(invalid="ignore", divide="ignore"):
            score = (self._resampled(0) / errors["zero"]).mean(axis=0)
        means = {imputer: by_cell.mean(axis=0) for imputer, by_cell in errors.items()}
        return {
            "score": plain(score[0]),
            "score_interval": interval(score),
            "cells": len(runs),
            "faulted": {name: {"nrmse": plain(mean[0]), "interval": interval(mean)} for name, mean in means.items()},
        }

    def summary(self, cells: list[Cell]) -> dict[str, Any]:
        task = self.model.card.task
        ranking = [
            {"signal": cell.case, **self._scores(self.runs[cell[1:3]][NO_IMPUTER])}
            for cell in cells
            if cell.part == "ranking"
        ]
        ranking.sort(key=lambda scores: -(scores["rmse_in_unit"] or 0))
        return {
            **heading(self.model, self.dataset, self.scored),
            "folder": self.model.path.name,
            "method": {
                "window": self.trials.length / task.rate,
                "windows": self.windows,
                "rejects_faults": self.model.card.design.recipe.reject_faults,
                "seed": self.trials.seed,
                "resamples": RESAMPLES,
                "confidence": CONFIDENCE,
                **self.nrmse.counts,
                **(alarm_terms(task, self.dataset, self.scored) if isinstance(task, Lookahead) else {}),
                "alarm_rule": self.rule.model_dump() if self.rule else None,
            },
            "clean": self._scores(0),
            "robustness": self._robustness(),
            "cells": [self._cell(cell) for cell in cells if cell.part == "study"],
            "further": [self._cell(cell) for cell in cells if cell.part == "further"],
            "ranking": sorted(ranking, key=_harm, reverse=True) if task.kind == "disruption" else ranking,
        }
