"""Log-spectral distances along time."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strikepoint.metrics.maps import Map, mean_where_defined

FRAME = 64
HOP_SHARE = 0.25
SHORTEST_FRAME = 8
# Added to the power of values in units of the data range, so that the distance does not depend on the unit.
EPSILON = 1e-10


def log_spectral_distances(truth: Map, prediction: Map, data_range: float) -> tuple[float, float]:
    """LSD over all bins and over their upper half, averaged over the frames without a gap."""
    frame = min(FRAME, truth.shape[1])
    if frame < SHORTEST_FRAME:
        return float("nan"), float("nan")
    measured, ratio = (_power(values, frame, data_range) for values in (truth, prediction))
    ratio /= measured
    squared = np.square(np.log10(ratio, out=ratio), out=ratio)
    whole, upper = (np.sqrt(bins.mean(axis=0)) for bins in (squared, squared[len(squared) // 2 :]))
    return mean_where_defined(whole), mean_where_defined(upper)


def _power(values: Map, frame: int, data_range: float) -> Map:
    """[bins, frames]."""
    frames = sliding_window_view(values, frame, axis=1)[:, :: int(frame * HOP_SHARE)].astype(float, order="C")
    spectrum = _transform(frame) @ frames.reshape(-1, frame).T
    real, imaginary = np.square(spectrum, out=spectrum).reshape(2, -1, spectrum.shape[1])
    real += imaginary
    real += EPSILON * data_range**2
    return np.asarray(real)


@cache
def _transform(frame: int) -> Map:
    """From a frame to its spectrum under a Hann window. At this length it beats an FFT."""
    spectra = np.fft.rfft(np.diag(np.hanning(frame + 1)[:-1]), axis=0)
    return np.vstack([spectra.real, spectra.imag])
