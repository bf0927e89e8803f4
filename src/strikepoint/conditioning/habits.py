"""Learning scales, ranges and rightly flat behaviour from the training shots."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray

from strikepoint.conditioning.glitches import INPUT_GLITCH, LABEL_GLITCH, glitch_limits, usual_range, without_glitches
from strikepoint.conditioning.learned import ChannelHabits, Scaling
from strikepoint.conditioning.sensors import trace
from strikepoint.tasks.task import Array
from strikepoint.tasks.windows import Example

# A channel that rests for this share of some shot, as a beam or a field does, may rest for any time.
RESTING_SHARE = 0.2
SHORTEST_REST = 50

Columns = NDArray[np.float64]


def _moments(values: Array) -> Columns:
    """Count, sum and squared deviation per column. Float64, since a density's square overflows float32."""
    wide = values.astype(np.float64)
    count, total = np.isfinite(wide).sum(axis=0), np.nansum(wide, axis=0)
    return np.stack([count, total, np.nansum((wide - total / np.maximum(count, 1)) ** 2, axis=0)])


def _mean_and_deviation(moments: list[Columns]) -> tuple[Columns, Columns]:
    counts, totals, squares = np.stack(moments, axis=1)
    count = np.maximum(counts.sum(axis=0), 1)
    mean = totals.sum(axis=0) / count
    between = counts * (totals / np.maximum(counts, 1) - mean) ** 2
    deviation = np.sqrt((squares + between).sum(axis=0) / count)
    constant = deviation <= 1e-7 * np.abs(mean)
    return mean, np.where(constant, np.where(mean == 0, 1, np.abs(mean)), deviation)


def _extremes(inputs: Array) -> dict[str, Columns]:
    readings = torch.from_numpy(inputs)[None]
    present = readings.isfinite()
    past, _ = trace(readings, ~present, (torch.zeros_like(readings[:, :1]),) * 3)
    zero = readings == 0

    def longest(where: torch.Tensor) -> Columns:
        steps = ((past.unchanged_for + 1) * where).amax(dim=1)[0].double().numpy()
        return np.where(steps > max(RESTING_SHARE * len(inputs), SHORTEST_REST), np.inf, steps)

    return {
        "lowest": np.fmin.reduce(inputs),
        "highest": np.fmax.reduce(inputs),
        "smallest_peak": np.fmax.reduce(np.abs(inputs)),
        "longest_flat": longest(present & ~zero),
        "longest_zero": longest(zero),
        "largest_drop": (past.last_magnitude * zero).amax(dim=1)[0].numpy(),
    }


def learn_scaling(shots: Iterable[Example]) -> Scaling:
    """`shots` is gone through twice."""
    ranges = [(usual_range(inputs), usual_range(labels)) for inputs, labels in shots]
    input_limits = glitch_limits([of_inputs for of_inputs, _ in ranges], INPUT_GLITCH)
    label_limits = glitch_limits([pair for _, of_labels in ranges for pair in of_labels.T[:, :, None]], LABEL_GLITCH)
    input_moments, label_moments, extremes = [], [], []
    for shot in shots:
        inputs, labels = without_glitches(shot.inputs, input_limits), without_glitches(shot.labels, label_limits)
        input_moments.append(_moments(inputs))
        label_moments.append(_moments(labels.reshape(-1, 1)))
        extremes.append(_extremes(inputs))
    columns = dict(zip(("mean", "deviation"), _mean_and_deviation(input_moments), strict=True))
    for name in extremes[0]:
        combine = np.fmin if name in ("lowest", "smallest_peak") else np.fmax
        columns[name] = combine.reduce([shot[name] for shot in extremes])
    channels = [
        ChannelHabits.model_validate(
            {name: None if np.isinf(column[index]) else float(column[index]) for name, column in columns.items()}
        )
        if np.isfinite(lowest)
        else None
        for index, lowest in enumerate(columns["lowest"])
    ]
    target_mean, target_deviation = _mean_and_deviation(label_moments)
    return Scaling(
        channels=tuple(channels),
        target_mean=target_mean[0],
        target_deviation=target_deviation[0],
        label_limits=(label_limits[0, 0], label_limits[1, 0]) if np.isfinite(label_limits).all() else None,
    )
