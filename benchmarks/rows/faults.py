"""Faults and imputers, beside PyGrinder set to remove as many values in the same form, pandas, or a copy."""

from functools import partial

import numpy as np

from rows import Row, Sides

WINDOWS, STEPS, CHANNELS = 211, 170, 23
SHARE, GAP, FAILING = 0.2, 34, [2, 11, 19]


def windows(scale):
    return np.random.default_rng(0).standard_normal((WINDOWS * scale, STEPS, CHANNELS), np.float32)


def as_many_missing(ours, theirs):
    np.testing.assert_allclose(np.isnan(ours).mean(), np.isnan(theirs).mean(), atol=0.02)


def removing(kind, scale, folder):
    import pygrinder

    from strikepoint import faults

    values = windows(scale)
    ours, theirs = {
        "dropout": (lambda out: faults.dropout(values, SHARE, 0), lambda out: pygrinder.mcar(values, SHARE)),
        # A block as wide as the window, and a factor that makes it one block for each window.
        "random gap": (
            lambda out: faults.gap(values, SHARE, "random", 0),
            lambda out: pygrinder.block_missing(values, SHARE, GAP, CHANNELS),
        ),
        "end gap": (
            lambda out: faults.gap(values, SHARE, "end"),
            lambda out: pygrinder.seq_missing(values, SHARE, GAP, step_idx=[STEPS - GAP]),
        ),
        "dead channels": (
            lambda out: faults.ablate(values, FAILING),
            lambda out: pygrinder.seq_missing(values, 1, STEPS, feature_idx=FAILING),
        ),
    }[kind]
    return Sides(ours, theirs, as_many_missing)


def distorting(name, settings, scale, folder):
    from strikepoint import faults

    values = windows(scale)

    return Sides(lambda out: getattr(faults, name)(values, FAILING, *settings), lambda out: values.copy())


def filling(kind, scale, folder):
    from strikepoint import faults

    values = faults.dropout(windows(scale), SHARE, 0)
    if kind == "last":
        import pandas as pd

        def held(out):
            by_time = pd.DataFrame(values.swapaxes(0, 1).reshape(STEPS, -1), copy=False)
            return by_time.ffill().to_numpy().reshape(STEPS, -1, CHANNELS).swapaxes(0, 1)

        return Sides(lambda out: faults.fill_last(values), held, np.testing.assert_array_equal)
    if kind == "mean":
        means = np.nanmean(values, axis=(0, 1))
        return Sides(
            lambda out: faults.fill_mean(values, means),
            lambda out: np.where(np.isnan(values), means, values),
            np.testing.assert_array_equal,
        )
    import pygrinder

    missing = np.isnan(values)
    return Sides(
        lambda out: faults.fill_zero(values, missing),
        lambda out: pygrinder.masked_fill(values, missing, 0),
        np.testing.assert_array_equal,
    )


REMOVALS = {"dropout": "mcar", "random gap": "block_missing", "end gap": "seq_missing", "dead channels": "seq_missing"}
DISTORTIONS = {"stuck": (), "drift": (1,), "clip": (-1, 1), "spikes": (5, 0.02, 0), "delay": (13,)}
IMPUTERS = {"zero": "PyGrinder's `masked_fill`", "mean": "`numpy.where`", "last": "pandas' `ffill`"}
ROWS = [
    *(
        Row(f"fault: {kind}", "Python", f"PyGrinder's `{peer}`", "peer", partial(removing, kind))
        for kind, peer in REMOVALS.items()
    ),
    *(
        Row(f"fault: {name}", "Python", "a copy", "floor", partial(distorting, name, settings))
        for name, settings in DISTORTIONS.items()
    ),
    *(Row(f"imputer: {kind}", "Python", peer, "peer", partial(filling, kind)) for kind, peer in IMPUTERS.items()),
]
