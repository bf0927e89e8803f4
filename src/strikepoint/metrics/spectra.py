"""Log-spectral distances along time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from strikepoint.metrics.maps import Map, mean_where_defined

FRAME = 64
HOP_SHARE = 0.25
SHORTEST_FRAME = 8
# Added to the power of values in units of the data range, so that the distance does not depend on the unit.
EPSILON = 1e-10


def _power(values: Map, frame: int) -> Map:
    frames = sliding_window_view(values, frame, axis=-1)[:, :: int(frame * HOP_SHARE)]
    spectrum = rfft(frames * np.hanning(frame + 1)[:-1])
    return np.asarray(spectrum.real**2 + spectrum.imag**2 + EPSILON)


def log_spectral_distances(truth: Map, prediction: Map, data_range: float) -> tuple[float, float]:
    """LSD over all bins and over their upper half, averaged over the frames without a gap."""
    frame = min(FRAME, truth.shape[1])
    if frame < SHORTEST_FRAME:
        return float("nan"), float("nan")
    squared = np.log10(_power(prediction / data_range, frame) / _power(truth / data_range, frame)) ** 2
    upper = squared[..., squared.shape[-1] // 2 :]
    return mean_where_defined(np.sqrt(squared.mean(axis=-1))), mean_where_defined(np.sqrt(upper.mean(axis=-1)))
