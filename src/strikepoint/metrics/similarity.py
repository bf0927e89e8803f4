"""Structural similarity (Wang et al. 2004) with uniform blocks."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from strikepoint.metrics.maps import Map, mean_where_defined

BLOCK = 7


def _block_means(values: Map, rows: int) -> Map:
    # Filtering down the rows as shifted sums keeps memory access contiguous.
    count = len(values) - rows + 1
    sums = values[:count].copy()
    for shift in range(1, rows):
        sums += values[shift : shift + count]
    sums /= rows
    return uniform_filter1d(sums, BLOCK, axis=1)[:, BLOCK // 2 : -(BLOCK // 2)]


def structural_similarity(truth: Map, prediction: Map, data_range: float) -> float:
    """Mean over the blocks without a gap. A map of under seven targets has blocks as tall as itself."""
    if truth.shape[1] < BLOCK:
        return float("nan")
    rows = min(BLOCK, len(truth))
    gaps = np.isnan(truth)
    x, y = (np.where(gaps, 0, values) / data_range for values in (truth, prediction))
    mean_x, mean_y = _block_means(x, rows), _block_means(y, rows)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    unbiased = rows * BLOCK / (rows * BLOCK - 1)
    covariance = unbiased * (_block_means(x * y, rows) - product)
    variances = unbiased * (_block_means(x * x + y * y, rows) - squares)
    luminance, contrast = 0.01**2, 0.03**2
    local = (2 * product + luminance) * (2 * covariance + contrast)
    local /= (squares + luminance) * (variances + contrast)
    if gaps.any():
        local[_block_means(gaps.astype(float), rows) > 1e-6] = np.nan
    return mean_where_defined(local)
