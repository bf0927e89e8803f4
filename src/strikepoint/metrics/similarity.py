"""Structural similarity (Wang et al. 2004) with uniform blocks."""

import numpy as np

from strikepoint.metrics.maps import Map, mean_where_defined

BLOCK = 7
_LUMINANCE, _CONTRAST = 0.01, 0.03


def structural_similarity(truth: Map, prediction: Map, data_range: float) -> float:
    """Mean over the blocks without a gap. A map of under seven targets has blocks as tall as itself."""
    truth, prediction = np.ascontiguousarray(truth, float), np.ascontiguousarray(prediction, float)
    targets, steps = truth.shape
    if steps < BLOCK:
        return float("nan")
    rows = min(BLOCK, targets)
    # Both of its factors are (s - d + c) / (s + d + c), with s from the maps' sum and d from their difference.
    (mean_sum, spread_sum), (mean_difference, spread_difference) = (
        _moments(values.ravel(), rows, steps) for values in (truth + prediction, truth - prediction)
    )
    count = rows * BLOCK
    local = _agreement(mean_sum, mean_difference, 2 * (_LUMINANCE * data_range) ** 2 * count)
    local *= _agreement(spread_sum, spread_difference, 2 * (_CONTRAST * data_range) ** 2 * (count - 1))
    # The last blocks of each row ran on into the next.
    return mean_where_defined(np.lib.stride_tricks.sliding_window_view(local, steps - BLOCK + 1)[::steps])


def _moments(values: Map, rows: int, steps: int) -> tuple[Map, Map]:
    """Each block's sum of squares, split into the part of its mean and the part of its spread."""
    mean = _block_sums(values, rows, steps)
    mean *= mean
    mean *= 1 / (rows * BLOCK)
    spread = _block_sums(np.square(values, out=values), rows, steps)
    spread -= mean
    return mean, spread


def _agreement(of_sum: Map, of_difference: Map, constant: float) -> Map:
    of_sum += constant
    ratio = of_sum - of_difference
    of_sum += of_difference
    ratio /= of_sum
    return ratio


def _block_sums(flat: Map, rows: int, steps: int) -> Map:
    return _running_sums(_running_sums(flat, rows, steps), BLOCK, 1)


def _running_sums(flat: Map, count: int, stride: int) -> Map:
    """Of `count` values that lie `stride` apart. Unlike SciPy's filters, a NaN spoils only the sums that hold it."""
    if count == 1:
        return flat
    half = _running_sums(flat, count // 2, stride)
    shift, length = count // 2 * stride, len(flat) - (count - 1) * stride
    sums = half[:length] + half[shift : shift + length]
    if count % 2:
        sums += flat[-length:]
    return sums
