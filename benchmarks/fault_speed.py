"""Time the faults beside PyGrinder's (`pip install pygrinder`), and then every fault and imputer alone."""

import time
from functools import partial

import numpy as np
import pygrinder

from strikepoint import faults

SHAPES = [(1, 150, 8), (32, 150, 8), (2000, 150, 8), (500, 150, 67)]
SHARE, FAILING = 0.2, 3


def best_milliseconds(*calls, repeats):
    """Each call's best time counts, and they take turns so that a busy machine slows all."""
    times = np.empty((repeats, len(calls)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        calls[index]()
        times[repeat, index] = time.perf_counter() - start
    return times.min(axis=0) * 1e3


def shared_faults(values, rng):
    """Ours and PyGrinder's, set to remove the same number of values in the same form."""
    _, steps, channels = values.shape
    length, failing = round(SHARE * steps), list(range(FAILING))
    dropped = faults.dropout(values, SHARE, rng)
    return {
        "dropout, mcar": (partial(faults.dropout, values, SHARE, rng), partial(pygrinder.mcar, values, SHARE)),
        # A block as wide as the window, and a factor that makes it one block for each window.
        "random gap, block_missing": (
            partial(faults.gap, values, SHARE, "random", rng),
            partial(pygrinder.block_missing, values, length / steps, length, channels),
        ),
        "end gap, seq_missing": (
            partial(faults.gap, values, SHARE, "end"),
            partial(pygrinder.seq_missing, values, length / steps, length, step_idx=[steps - length]),
        ),
        "ablate, seq_missing": (
            partial(faults.ablate, values, failing),
            partial(pygrinder.seq_missing, values, 1, steps, feature_idx=failing),
        ),
        "fill_zero, masked_fill": (
            partial(faults.fill_zero, dropped, np.isnan(dropped)),
            partial(pygrinder.masked_fill, dropped, np.isnan(dropped), 0),
        ),
    }


def every_function(values, rng):
    failing, dropped = faults.random_channels(values, FAILING, rng), faults.dropout(values, SHARE, rng)
    removed = faults.removed(values, dropped)
    return [
        partial(np.copy, values),
        partial(faults.dropout, values, SHARE, rng),
        partial(faults.ablate, values, failing),
        partial(faults.gap, values, SHARE, "random", rng),
        partial(faults.replay, values, removed, rng),
        partial(faults.random_channels, values, FAILING, rng),
        partial(faults.removed, values, dropped),
        partial(faults.removed_share, values, dropped),
        partial(faults.stuck, values, failing),
        partial(faults.silent_zero, values, failing),
        partial(faults.drift, values, failing, 1),
        partial(faults.gain, values, failing, 2),
        partial(faults.clip, values, failing, -1, 1),
        partial(faults.spikes, values, failing, 5, SHARE, rng),
        partial(faults.delay, values, failing, 10),
        partial(faults.sign_flip, values, failing),
        partial(faults.fill_zero, dropped, removed),
        partial(faults.fill_mean, dropped, np.ones(values.shape[-1]), removed),
        partial(faults.fill_last, dropped, removed),
    ]


def main():
    rng = np.random.default_rng(0)
    batches = [rng.standard_normal(shape, np.float32) for shape in SHAPES]
    for values in batches:
        print(f"float32 {list(values.shape)}")
        for label, calls in shared_faults(values, rng).items():
            assert abs(np.isnan(calls[0]()).mean() - np.isnan(calls[1]()).mean()) < 0.05, f"{label}: unlike work"
            ours, theirs = best_milliseconds(*calls, repeats=7 if values.size > 1e6 else 200)
            print(f"  {label:26} {ours:7.3f} ms, PyGrinder {theirs:7.3f} ms, {theirs / ours:5.1f} times as fast")

    print(f"\n{'ms':16}" + "".join(f"{list(shape)!s:>16}" for shape in SHAPES))
    for calls in zip(*(every_function(values, rng) for values in batches), strict=True):
        times = [best_milliseconds(call, repeats=7)[0] for call in calls]
        print(f"{calls[0].func.__name__:16}" + "".join(f"{milliseconds:16.3f}" for milliseconds in times))


if __name__ == "__main__":
    main()
