"""The five scores of the SafeDivertor paper."""

import numpy as np
from numpy.typing import ArrayLike

from strikepoint.errors import InputError
from strikepoint.metrics.maps import Map, mean_where_defined
from strikepoint.metrics.similarity import structural_similarity
from strikepoint.metrics.spectra import log_spectral_distances

SCORES = ("mse", "mae", "ssim", "lsd", "lsd_hf")


def profile_scores(truth: ArrayLike, prediction: ArrayLike, data_range: float | None = None) -> dict[str, float]:
    """MSE, MAE, SSIM, LSD and LSD-HF of arrays [windows, targets, time], per window and then averaged.

    NaN in `truth` is left out, and a score that its gaps leave undefined is NaN. `data_range` is one range for
    all windows: by default, from the lowest to the highest value of `truth`.
    """
    truth, prediction = np.asarray(truth), np.asarray(prediction)
    if truth.ndim != 3 or truth.shape != prediction.shape:
        raise InputError(
            f"truth {truth.shape} and prediction {prediction.shape} must both be [windows, targets, time]."
        )
    labelled = np.isfinite(truth)
    if not labelled.any():
        raise InputError("truth has no finite value, so there is nothing to score against.")
    if (labelled > np.isfinite(prediction)).any():
        raise InputError("prediction is not finite everywhere that truth is. A model cannot abstain from a score.")
    if data_range is None:
        values = truth[labelled]
        data_range = float(values.max()) - float(values.min()) or abs(float(values[0])) or 1.0
    if not 0 < data_range < np.inf:
        raise InputError(f"data_range must be a positive number, not {data_range}.")
    rows = window_scores(truth, prediction, data_range)
    return {name: mean_where_defined(column) for name, column in zip(SCORES, rows.T, strict=True)}


def window_scores(truth: ArrayLike, prediction: ArrayLike, data_range: float) -> Map:
    """[windows, scores], in the order of `SCORES`. Targets that no window has a label for are removed first."""
    truth, prediction = np.asarray(truth), np.asarray(prediction)
    labelled = np.isfinite(truth)
    targets = labelled.any(axis=(0, 2))
    rows = np.full((len(truth), len(SCORES)), np.nan)
    for window in np.flatnonzero(labelled.any(axis=(1, 2))):
        measured, predicted, known = truth[window], prediction[window], labelled[window]
        if gappy := not known.all():
            measured, predicted = (np.where(known, values, np.nan)[targets] for values in (measured, predicted))
        errors = np.subtract(predicted, measured, dtype=float)
        errors = errors[known[targets]] if gappy else errors.ravel()
        rows[window] = (
            errors @ errors / errors.size,
            np.abs(errors, out=errors).mean(),
            structural_similarity(measured, predicted, float(data_range)),
            *log_spectral_distances(measured, predicted, float(data_range)),
        )
    return rows
