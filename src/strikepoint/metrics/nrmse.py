"""The robustness study's error: the RMSE over all windows, divided by the deviation of their targets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from strikepoint.metrics.resampling import interval, plain, shot_counts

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
        counts = np.bincount(quench, np.isfinite(truth).sum(axis=1), minlength=2)
        wide = truth.astype(float)
        self._shots.append(np.array([*counts, np.nansum(wide), np.nansum(wide**2)]))

    def close(self) -> None:
        self._drawn = shot_counts(len(self._shots))
        sums = self._drawn @ np.array(self._shots)
        self._counts, total = sums[:, :2], sums[:, :2].sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            self._deviation = np.sqrt(sums[:, 3] / total - (sums[:, 2] / total) ** 2)

    @property
    def counts(self) -> dict[str, Any]:
        calm, quench = self._counts[0]
        return {"values": int(calm), "quench_values": int(quench), "deviation": plain(self._deviation[0])}

    def resampled(self, errors: list[Floats]) -> NDArray[np.float64]:
        """[1 + resamples, 3], from each shot's `squared_errors`: of calm windows, those at a quench, and all."""
        sums = self._drawn @ np.array(errors)
        with np.errstate(invalid="ignore", divide="ignore"):
            means = np.column_stack([sums / self._counts, sums.sum(axis=1) / self._counts.sum(axis=1)])
            return np.asarray(np.sqrt(means) / self._deviation[:, None])

    def scores(self, errors: list[Floats]) -> dict[str, Any]:
        resampled = self.resampled(errors)
        calm, quench, both = resampled[0]
        return {
            "nrmse": plain(calm),
            "interval": interval(resampled[:, 0]),
            "rmse_in_unit": plain(calm * self._deviation[0]),
            "nrmse_quench": plain(quench),
            "nrmse_all": plain(both),
        }
