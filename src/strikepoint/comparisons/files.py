"""Predictions that were made elsewhere, read from any source that `import` takes."""

from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from strikepoint.comparisons.exam import Alarm, Exam, Steps
from strikepoint.comparisons.marks import Marks
from strikepoint.conditioning.learned import Scaling
from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.metrics.alarms import Course
from strikepoint.shots.dataset import ShotRecord
from strikepoint.shots.signals import Axis, Signal
from strikepoint.sources.reading import Bundle, Reading, bundles
from strikepoint.studies.questions import Questions
from strikepoint.studies.stress_scores import ShotTrial
from strikepoint.studies.trials import Trials
from strikepoint.tasks.choosing import AnyTask
from strikepoint.tasks.disruption import Lookahead
from strikepoint.tasks.forecast import Forecast
from strikepoint.tasks.task import Array

_GAPS_WORTH_A_NOTICE = 0.01


class PredictionFiles:
    def __init__(self, label: str, source: Path, task: AnyTask) -> None:
        if task.kind == "forecast" and task.target.axis and not task.average:
            raise InputError(f"{source}: a profile's forecast is read from files only as its mean. Give --average.")
        self.label, self.source, self.task = label, source, task
        self._reading = Reading(source, task.rate, None, None)
        self._open: dict[int, xr.Dataset] = {}

    @cached_property
    def bundles(self) -> dict[int, Bundle]:
        """By shot, the files that hold it."""
        files = {path: self._reading.numbers_in(path, alone_too=True) for path in self._reading.files}
        return {number: bundle for bundle in bundles(files) for numbers in bundle.values() for number in numbers}

    def require(self, shots: list[int]) -> None:
        if lacking := [shot for shot in shots if shot not in self.bundles]:
            raise InputError(
                f"{self.source} has no predictions for the test shots {listing(lacking)}. "
                "Add them, or leave out --split and --folds to test on the shots that it has."
            )

    def marks(self, exam: Exam, scaling: Scaling) -> Marks:
        def answers(number: int, shot: xr.Dataset) -> FileAnswers:
            if number not in self._open:
                self._open = {given.attrs["shot"]: given for given in self._reading.shots(self.bundles[number])}
            return FileAnswers(self.task, self._open[number], shot, scaling.target_mean)

        with concerning(self.source):
            return exam.marks(scaling, answers)


class FileAnswers:
    def __init__(self, task: AnyTask, given: xr.Dataset, shot: xr.Dataset, mean: float) -> None:
        self.task, self.given, self.mean = task, given, mean
        self.time = shot["time"].to_numpy()
        self.values = self._on_clock(self._trajectory(task) if isinstance(task, Forecast) else task.target)

    def _trajectory(self, task: Forecast) -> Signal:
        variable = self.given.variables.get(task.target.name)
        if task.lead_times is None or variable is None or variable.ndim == 1:
            return task.target
        axis = Axis(name="horizon", size=len(task.leads), unit="s", labels=tuple(task.lead_times.tolist()))
        return task.target.model_copy(update={"axis": axis})

    def _on_clock(self, signal: Signal) -> Array:
        if signal.name not in self.given.data_vars:
            raise InputError(f"it has no '{signal.name}', but {listing(self.given.data_vars)}. Name the prediction so.")
        steps = np.round((self.given["time"].to_numpy() - self.time[0]) * self.task.rate).astype(int)
        inside = (steps >= 0) & (steps < len(self.time))
        values = np.full((len(self.time), signal.width), np.nan, np.float32)
        values[steps[inside]] = signal.read(self.given)[inside]
        if not np.isfinite(values[:, -1] if isinstance(self.task, Forecast) else values).any():
            raise InputError(
                f"'{signal.name}' has no value within the shot's {self.time[0]:g} to {self.time[-1]:g} s and on the "
                "target's axis. Give it the dataset's clock and positions, and a forecast the whole horizon."
            )
        return values

    def _filled(self, values: Array) -> Array:
        """Abstaining must not pay, so a gap counts as the training mean."""
        if (gaps := ~np.isfinite(values)).any():
            notices.warning(
                "Shot %s has gaps in its predictions, scored as the training mean.", self.given.attrs["shot"]
            )
        return np.where(gaps, np.float32(self.mean), values)

    def views(self, steps: Steps) -> tuple[Array, Array]:
        whole = self._filled(self.values)
        return whole, whole[steps]

    def at(self, steps: Steps) -> Array:
        """A forecast of one column is the one at the horizon."""
        values = self._filled(self.values[steps])
        lacking = int(np.prod(self.task.output_shape)) - values.shape[1]
        return np.pad(values, ((0, 0), (lacking, 0)), constant_values=np.nan)

    def alarm(self, time: NDArray[np.float64], record: ShotRecord) -> Alarm:
        """The file's own alarm counts, since test shots set no threshold."""
        assert isinstance(self.task, Lookahead)
        raised = self._on_clock(Signal(name="alarm"))[:, 0]
        counted = time <= (np.inf if record.disruption_time is None else record.disruption_time)
        if np.isnan(self.values[counted]).mean() > _GAPS_WORTH_A_NOTICE:
            notices.warning("Shot %s has gaps in its risk, which count as calm.", record.shot)
        peak = Course.of(time, self.values[:, 0], record.disruption_time).peak(self.task.warning.shortest)
        return Alarm(Course.of(time, raised, record.disruption_time), 0.0, peak)

    def trial(self, trials: Trials, asked: Questions, record: ShotRecord) -> tuple[ShotTrial, float | None]:
        """Files cannot meet faults."""
        answers = asked.answers(self.at(asked.ends))[None] if self.task.kind != "disruption" else np.empty((0, 0, 0))
        known = answers[np.isfinite(answers).all(axis=(1, 2))].astype(np.float32)
        return ShotTrial.of(asked, known, np.zeros((0, 2)), None, record), None
