"""The robustness study's error: the RMSE over all windows, divided by the deviation of their targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from strikepoint.metrics.resampling import interval, shot_counts
from strikepoint.physics.arrays import plain

Floats = NDArray[np.floating[Any]]


def squared_errors(predicted: Floats, truth: Floats, quench: NDArray[np.bool_]) -> Floats:
    """Of one shot's [windows, values]: their sum in the windows that reach no quench, and in those that do."""
    squares = np.nansum((predicted.astype(float) - truth) ** 2, axis=1)
    return np.array([squares[~quench].sum(), squares[quench].sum()])


class Nrmse:
    """Scores the same windows again and again, for the shots as they are and resampled."""

    def __init__(self) -> None:
        self._shots: list[Floats] = []

    def add_shot(self, truth: Floats, quench: NDArray[np.bool_]) -> None:
        wide = truth.astype(float)
        by_window = np.stack([np.isfinite(wide).sum(axis=1), np.nansum(wide, axis=1), np.nansum(wide**2, axis=1)])
        self._shots.append(by_window @ np.column_stack([~quench, quench, np.ones_like(quench)]))

    def close(self) -> None:
        self._drawn = shot_counts(len(self._shots))
        self._counts, totals, squares = np.einsum("rs,smw->mrw", self._drawn, self._shots)
        with np.errstate(invalid="ignore", divide="ignore"):
            # The few windows at a quench are measured against the deviation of all. It is not resampled, since a
            # draw of flat shots would bring it close to zero.
            self._deviations = np.sqrt(squares / self._counts - (totals / self._counts) ** 2)[:1, [0, 2, 2]]

    @property
    def counts(self) -> dict[str, Any]:
        calm, quench, _ = self._counts[0]
        return {"values": int(calm), "quench_values": int(quench), "deviation": plain(self._deviations[0, 0])}

    def rmse(self, errors: list[Floats]) -> NDArray[np.float64]:
        """[1 + resamples, 3], from each shot's `squared_errors`: of calm windows, those at a quench, and all."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.sqrt(self._drawn @ np.array(errors) @ [[1, 0, 1], [0, 1, 1]] / self._counts))

    def resampled(self, errors: list[Floats]) -> NDArray[np.float64]:
        """The same, normalised."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(self.rmse(errors) / self._deviations)

    def scores(self, errors: list[Floats]) -> dict[str, Any]:
        resampled = self.resampled(errors)
        calm, quench, both = resampled[0]
        return {
            "nrmse": plain(calm),
            "interval": interval(resampled[:, 0]),
            "rmse_in_unit": plain(self.rmse(errors)[0, 0]),
            "nrmse_quench": plain(quench),
            "nrmse_all": plain(both),
        }
