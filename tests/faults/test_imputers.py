import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from strikepoint import faults
from strikepoint.errors import InputError

nan = np.nan


def gappy(rng, shape, share, dtype=np.float32):
    return np.where(rng.random(shape) < share, nan, rng.normal(size=shape)).astype(dtype)


def pandas_ffill(values, before):
    by_time = np.concatenate([before[None], values.swapaxes(0, 1)])
    held = pd.DataFrame(by_time.reshape(len(by_time), -1)).ffill().to_numpy()
    return held.reshape(by_time.shape)[1:].swapaxes(0, 1)


def check_every_imputer(rng, shape, share, dtype):
    original = gappy(rng, shape, 0.2, dtype)
    damaged = faults.dropout(original, share, rng)
    means, before = gappy(rng, shape[-1:], 0, dtype), gappy(rng, shape[::2], 0.3, dtype)
    held, held_from_before = (pandas_ffill(damaged, first) for first in (np.full_like(before, nan), before))
    for where in (None, faults.removed(original, damaged)):
        for filled, filling in [
            (faults.fill_zero(damaged, where), 0),
            (faults.fill_mean(damaged, means, where), means),
            (faults.fill_last(damaged, where), held),
            (faults.fill_last(damaged, where, before), held_from_before),
        ]:
            expected = np.where(np.isnan(damaged) if where is None else where, filling, damaged)
            assert np.array_equal(filled, expected, equal_nan=True)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 70), st.integers(1, 5)),
    share=st.sampled_from([0, 0.5, 0.95, 1]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_imputers_match_numpy_and_pandas(seed, shape, share, dtype):
    check_every_imputer(np.random.default_rng(seed), shape, share, dtype)


@pytest.mark.parametrize("shape", [(110, 150, 67), (2, 40_000, 2)])
def test_large_batches_and_long_windows_match_too(shape):
    check_every_imputer(np.random.default_rng(0), shape, 0.5, np.float32)


def test_fill_last_reaches_across_a_natural_gap_but_leaves_it():
    values, where = np.array([[nan, 1, nan, nan, 5]]).T, np.array([[True, False, False, True, False]]).T
    assert_array_equal(faults.fill_last(values, where)[:, 0], [nan, 1, nan, 1, 5])
    assert_array_equal(faults.fill_last(values, where, before=[7])[:, 0], [7, 1, nan, 1, 5])


def test_a_reading_under_the_mask_is_replaced():
    values, where = [[1], [99], [3]], [[False], [True], [False]]
    assert faults.fill_zero(values, where).tolist() == [[1], [0], [3]]
    assert faults.fill_last(values, where).tolist() == [[1], [1], [3]]


def test_extreme_readings_pass_unchanged():
    values = np.array([[np.inf, -np.inf, 1e38, 1e-44], [nan] * 4], np.float32)
    assert_array_equal(faults.fill_last(values), values[[0, 0]])
    assert_array_equal(faults.fill_zero(values), [values[0], [0] * 4])


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (faults.fill_zero, (np.ones((2, 4, 3)),), "bool mask"),
        (faults.fill_zero, (np.ones((2, 3), bool),), "`where` has shape"),
        (faults.fill_mean, ([1, 2],), "each of the 3 channels"),
        (faults.fill_last, (None, np.ones((4, 3))), "`before` has shape"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(np.ones((2, 4, 3)), *arguments)


def test_a_wide_batch_is_held_as_its_windows_are():
    values = faults.dropout(np.random.default_rng(0).standard_normal((70, 12, 40)), 0.6, 0)
    np.testing.assert_array_equal(faults.fill_last(values), [faults.fill_last(window) for window in values])
