"""The benchmark's score: errors by window, then by signal within a shot, then over shots."""

from collections.abc import Mapping
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from strikepoint.tokamark.definitions import Moments
from strikepoint.tokamark.traces import Values


class _Errors:
    """Of one signal in one shot, summed over windows."""

    def __init__(self) -> None:
        self.windows, self.squared, self.absolute = 0, 0.0, 0.0

    def add(self, errors: Values) -> int:
        """Take [windows, values], and count the values that are not NaN."""
        gaps = np.isnan(errors)
        counts = errors.shape[1] - np.count_nonzero(gaps, axis=1)
        sizes, shares = np.abs(np.where(gaps, 0, errors)), 1 / np.maximum(counts, 1)
        self.windows += int(np.count_nonzero(counts))
        self.squared += float(np.einsum("ij,ij->i", sizes, sizes) @ shares)
        self.absolute += float(sizes.sum(axis=1) @ shares)
        return int(counts.sum())


class Tally:
    """One model's errors. A gap in a prediction counts as the mean; the leaderboard's skipping is kept beside."""

    def __init__(self, references: Mapping[str, Moments]) -> None:
        self.references = references
        self._filled: dict[int, dict[str, _Errors]] = {}
        self._skipping: dict[int, dict[str, _Errors]] = {}
        self._values = self._gaps = 0

    def add(self, shot: int, signal: str, truth: Values, predicted: Values) -> None:
        """Both are [windows, ...], in physical units."""
        truth, predicted = truth.reshape(len(truth), -1), predicted.reshape(len(truth), -1)
        filled, skipping = (
            by_shot.setdefault(shot, {}).setdefault(signal, _Errors()) for by_shot in (self._filled, self._skipping)
        )
        values = filled.add(np.where(np.isnan(predicted), self.references[signal].mean, predicted) - truth)
        self._values += values
        self._gaps += values - skipping.add(predicted - truth)

    def _by_shot(self, sums: dict[int, dict[str, _Errors]]) -> dict[int, dict[str, float]]:
        scores = {}
        for shot, signals in sums.items():
            if scored := [(errors, self.references[name].std) for name, errors in signals.items() if errors.windows]:
                scores[shot] = {
                    "nrmse": fmean((errors.squared / errors.windows) ** 0.5 / std for errors, std in scored),
                    "nmae": fmean(errors.absolute / errors.windows / std for errors, std in scored),
                }
        return scores

    @property
    def per_shot(self) -> dict[int, dict[str, float]]:
        return self._by_shot(self._filled)

    def summary(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"abstained_share": self._gaps / self._values}
        filled, skipping = self.per_shot.values(), self._by_shot(self._skipping).values()
        for name in ("nrmse", "nmae"):
            values = [shot[name] for shot in filled]
            scores |= {name: fmean(values), f"{name}_std": pstdev(values)}
            scores[f"{name}_skipping_gaps"] = fmean(shot[name] for shot in skipping) if skipping else None
        return scores
