"""The 90% band: calibrated by predicted level, since errors grow with the flux."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from strikepoint.conditioning.learned import BandWidths
from strikepoint.tasks.task import Array

COVERAGE = 0.9
# Most of a profile is cold, so the bins narrow towards the rare high values that matter.
_BIN_EDGES = (0.0, 0.2, 0.4, 0.6, 0.75, 0.85, 0.92, 0.97, 0.99, 1.0)
_FEWEST_IN_BIN = 100


def calibrate_band(level: Array, spread: Array, labels: Array) -> BandWidths:
    """The reach on both sides that holds `COVERAGE` of the labels at each level; all arrays standardised."""
    known = np.isfinite(labels)
    level, errors = level[known], (np.abs(labels - level) / spread)[known]
    order = np.argsort(level, kind="stable")
    edges = [0]
    for edge in (np.array(_BIN_EDGES[1:-1]) * len(order)).astype(int):
        # Equal levels, as a constant prediction has, stay in one bin.
        edge = np.searchsorted(level[order], level[order[edge]])
        if min(edge - edges[-1], len(order) - edge) >= _FEWEST_IN_BIN:
            edges.append(int(edge))
    bins = [order[start:stop] for start, stop in pairwise([*edges, len(order)])]
    return BandWidths(
        levels=tuple(float(np.median(level[members])) for members in bins),
        reaches=tuple(float(np.quantile(errors[members], COVERAGE)) for members in bins),
    )


class Band(nn.Module):
    """Interpolates the calibrated reach between levels, as a sum of ramps that exports to a few operations."""

    def __init__(self, widths: BandWidths) -> None:
        super().__init__()
        levels, reaches = np.array(widths.levels), np.array(widths.reaches)
        slopes = np.diff(reaches) / np.maximum(np.diff(levels), 1e-9)
        self.base = widths.reaches[0]
        self.starts = nn.Buffer(torch.tensor(levels, dtype=torch.float32), persistent=False)
        self.lengths = nn.Buffer(torch.tensor(np.append(np.diff(levels), 0)).float(), persistent=False)
        self.slopes = nn.Buffer(torch.tensor(np.append(slopes, 0)).float(), persistent=False)

    def forward(self, level: Tensor, spread: Tensor) -> Tensor:
        ramps = torch.minimum((level[..., None] - self.starts).relu(), self.lengths)
        return (self.base + ramps @ self.slopes).abs() * spread
