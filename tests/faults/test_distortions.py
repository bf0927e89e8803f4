import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from strikepoint import faults
from strikepoint.errors import InputError

nan = np.nan
quickly = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def gappy(rng, *shape):
    return np.where(rng.random(shape) < 0.4, nan, rng.normal(size=shape))


def column(*values):
    return np.array(values, float)[:, None]


@quickly
@given(seed=st.integers(0, 999), time=st.integers(1, 9))
def test_distortions_match_a_plain_loop(seed, time):
    rng = np.random.default_rng(seed)
    values, chosen, sizes = gappy(rng, 3, time, 4), rng.random((3, 4)) < 0.6, rng.random((3, 4))
    for damaged, rule in [
        (faults.stuck(values, chosen), lambda series, step, size: series[~np.isnan(series)][0]),
        (faults.silent_zero(values, chosen), lambda series, step, size: 0),
        (faults.sign_flip(values, chosen), lambda series, step, size: -series[step]),
        (faults.gain(values, chosen, sizes), lambda series, step, size: series[step] * size),
        (faults.clip(values, chosen, -0.5, sizes), lambda series, step, size: min(max(series[step], -0.5), size)),
        (
            faults.drift(values, chosen, sizes),
            lambda series, step, size: series[step] + size * (step / (time - 1) if time > 1 else 1),
        ),
    ]:
        expected = values.copy()
        for window, step, channel in np.argwhere(chosen[:, None] & ~np.isnan(values)):
            expected[window, step, channel] = rule(values[window, :, channel], step, sizes[window, channel])
        assert_allclose(damaged, expected, atol=1e-12)


@quickly
@given(seed=st.integers(0, 999), time=st.integers(1, 9), steps=st.integers(0, 12), spare=st.none() | st.integers(0, 3))
def test_delay_matches_pandas(seed, time, steps, spare):
    rng = np.random.default_rng(seed)
    values = gappy(rng, 3, time, 2)
    before = None if spare is None else gappy(rng, 3, steps + spare, 2)
    expected = values.copy()
    for window, series in enumerate(values[..., 1]):
        ahead = np.full(steps, nan) if before is None else before[window, :, 1]
        late = pd.Series([*ahead, *series]).ffill().bfill().shift(steps)
        expected[window, :, 1] = np.where(np.isnan(series), nan, late[-time:])
    assert_array_equal(faults.delay(values, [1], steps, before), expected)


def test_delay_by_hand():
    assert_array_equal(faults.delay(column(1, 2, 3, 4), [0], 2), column(1, 1, 1, 2))
    assert_array_equal(faults.delay(column(1, 2, 3, 4), [0], 2, before=column(7, 8, 9)), column(8, 9, 1, 2))
    assert_array_equal(faults.delay(column(1, 2, nan, 4), [0], 1), column(1, 1, nan, 2))


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_spikes_move_their_share_up_and_down_alike(share):
    moves = faults.spikes(np.ones((200, 150, 3)), [0, 2], [2, 3, 4], share, 0) - 1
    assert not moves[..., 1].any()
    for channel, size in [(0, 2), (2, 4)]:
        assert np.isin(moves[..., channel], [-size, 0, size]).all()
        for sign in (-1, 1):
            assert abs((moves[..., channel] == sign * size).mean() - share / 2) <= 4 * np.sqrt(share / 2 / 30_000)


def test_spikes_depend_on_neither_the_values_nor_the_other_channels():
    values = gappy(np.random.default_rng(0), 20, 50, 3)
    moves = faults.spikes(np.zeros(values.shape, np.float32), [2], 1, 0.5, 7)[..., 2]
    assert_array_equal(faults.spikes(values, [0, 2], 1, 0.5, 7)[..., 2], values[..., 2] + moves)
    assert len(np.unique(moves, axis=0)) == 20


def test_a_clip_may_be_open_on_one_side():
    assert_array_equal(faults.clip(column(-9, 9), [0], -np.inf, 1), column(-9, 1))


def test_a_healthy_channel_needs_no_size():
    assert_array_equal(faults.gain([[1, 2]], [0], [3, nan]), [[3, 2]])


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (faults.stuck, ([3],), "no channel 3"),
        (faults.drift, ([0], [1, 2]), r"`size` has shape \(2,\)"),
        (faults.drift, ([0], nan), "finite"),
        (faults.gain, ([0], np.inf), "finite"),
        (faults.clip, ([0], 1, -1), "lower limit first"),
        (faults.clip, ([0], np.inf, np.inf), "`low` is inf"),
        (faults.spikes, ([0], 1, 2, 0), "from 0 to 1"),
        (faults.delay, ([0], -1), "0 or more"),
        (faults.delay, ([0], 2, np.ones((2, 1, 3))), "at least 2"),
        (faults.delay, ([0], 2, np.ones((5, 2, 3))), "`before` has shape"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(np.ones((2, 4, 3)), *arguments)
