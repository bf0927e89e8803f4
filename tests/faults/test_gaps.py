"""Faults that remove values, and the promises that every fault and imputer shares."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from strikepoint import faults
from strikepoint.errors import InputError


def some_patterns(values):
    return np.random.default_rng(0).random((3, *np.shape(values)[-2:])) < 0.5


CALLS = {
    "dropout": lambda values: faults.dropout(values, 0.5, 1),
    "ablate": lambda values: faults.ablate(values, [0]),
    "gap": lambda values: faults.gap(values, 0.5, "random", 1),
    "replay": lambda values: faults.replay(values, some_patterns(values), 1),
    "stuck": lambda values: faults.stuck(values, [0]),
    "silent_zero": lambda values: faults.silent_zero(values, [0]),
    "drift": lambda values: faults.drift(values, [0], np.float64(2)),
    "gain": lambda values: faults.gain(values, [0], np.float64(2)),
    "clip": lambda values: faults.clip(values, [0], 2, 5),
    "spikes": lambda values: faults.spikes(values, [0], 2, 0.5, 1),
    "delay": lambda values: faults.delay(values, [0], 2),
    "delay with before": lambda values: faults.delay(values, [0], 2, np.ones((3, np.shape(values)[-1]))),
    "sign_flip": lambda values: faults.sign_flip(values, [0]),
    "fill_zero": faults.fill_zero,
    "fill_mean": lambda values: faults.fill_mean(values, np.ones(np.shape(values)[-1])),
    "fill_last": faults.fill_last,
    "fill_last with where": lambda values: faults.fill_last(values, some_patterns(values)[0], before=1),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def readings(*shape):
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < 0.2, np.nan, rng.integers(10, size=shape))


@every_call
def test_any_shape_layout_and_precision_gives_the_same_in_a_new_array(call):
    for shape in [(6, 3), (2, 3, 7, 4), (4, 1, 3), (4, 5, 1), (1, 1), (0, 5, 3), (2, 0, 5, 3)]:
        values = readings(*shape)
        expected = call(values.copy())
        strided = np.repeat(values, 2, axis=-1)[..., ::2]
        for form in (values, values.astype(np.float32), np.asfortranarray(values), strided, values.astype(">f4")):
            form.flags.writeable = False
            result = call(form)
            assert (result.shape, result.dtype) == (shape, form.dtype.newbyteorder("="))
            assert result.flags.writeable
            assert not np.shares_memory(result, form)
            assert_allclose(result, expected, atol=1e-5)


@every_call
def test_integers_lists_and_masked_arrays_are_read_as_floats(call):
    counts = np.arange(12).reshape(4, 3)
    for form in (counts.astype(np.uint8), counts.tolist()):
        assert_array_equal(call(form), call(counts.astype(float)), strict=True)
    assert_array_equal(call(np.ma.masked_equal(counts, 3)), call(np.where(counts == 3, np.nan, counts)), strict=True)


@every_call
def test_a_single_signal_is_refused_with_the_way_out(call):
    with pytest.raises(InputError, match=r"values\[:, None\]"):
        call(np.ones(5))


@pytest.mark.parametrize("name", ["dropout", "ablate", "gap", "replay"])
def test_what_is_removed_depends_on_no_value_and_the_rest_is_untouched(name):
    values = readings(40, 150, 13)
    lost = np.isnan(CALLS[name](np.zeros(values.shape, np.float32)))
    assert_array_equal(CALLS[name](values), np.where(lost, np.nan, values))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_dropout_meets_its_share_on_every_channel(share, bits):
    lost = np.isnan(faults.dropout(np.ones((200, 150, 8), np.float32), share, np.random.Generator(bits(0))))
    assert_allclose(lost.mean(axis=(0, 1)), share, rtol=0, atol=4 * np.sqrt(share * (1 - share) / 30_000))


def test_dropout_draws_afresh_for_each_window_and_each_call():
    values, rng = np.ones((300, 64, 8)), np.random.default_rng(5)
    first, second = (np.isnan(faults.dropout(values, 0.5, rng)) for _ in range(2))
    assert len({window.tobytes() for window in [*first, *second]}) == 600
    assert_array_equal(np.isnan(faults.dropout(values, 0.5, 5)), first)


def test_ablate_takes_indices_or_masks():
    values, per_window = np.ones((2, 4, 3)), np.array([[True, False, False], [False, True, True]])
    for channels, lost in [([2, 0], [1, 0, 1]), ([], [0, 0, 0]), ([False, True, False], [0, 1, 0])]:
        assert (np.isnan(faults.ablate(values, channels)) == lost).all()
    assert (np.isnan(faults.ablate(values, per_window)) == per_window[:, None]).all()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(time=st.integers(1, 200), percent=st.integers(0, 100), place=st.sampled_from(["front", "random", "end"]))
def test_a_gap_is_one_stretch_of_all_channels(time, percent, place):
    length = (percent * time + 49) // 100
    for lost in np.isnan(faults.gap(np.ones((3, time, 2)), percent / 100, place, 0)):
        start = {"front": 0, "end": time - length, "random": lost[:, 0].argmax()}[place]
        assert lost.sum() == 2 * length
        assert lost[start : start + length].all()


@pytest.mark.parametrize("place", ["front", "random", "end"])
def test_gap_lengths_round_halves_down(place):
    for share, time, length in [(0.25, 150, 37), (0.07, 50, 3), (0.5, 1, 0), (0, 9, 0), (1, 9, 9)]:
        assert np.isnan(faults.gap(np.ones((time, 1)), share, place, 0)).sum() == length


def test_a_random_gap_starts_anywhere_it_fits():
    starts = np.isnan(faults.gap(np.ones((3000, 10, 1)), 0.6, "random", 0)).argmax(axis=1)
    assert_allclose(np.bincount(starts.ravel()), [600] * 5, atol=4 * np.sqrt(3000 * 0.2 * 0.8))


def test_replay_gives_each_window_one_whole_pattern():
    values = np.ones((900, 20, 5))
    patterns = some_patterns(values)
    matches = (np.isnan(faults.replay(values, patterns, 0))[:, None] == patterns).all(axis=(2, 3))
    assert (matches.sum(axis=1) == 1).all()
    assert_allclose(matches.sum(axis=0), 300, atol=4 * np.sqrt(200))


@pytest.mark.parametrize("count", [0, 2, 5])
def test_random_channels_are_distinct_and_equally_likely(count):
    chosen = faults.random_channels(np.ones((40, 50, 1, 5)), count, 0)
    assert (chosen.sum(axis=-1) == count).all()
    assert_allclose(chosen.mean(axis=(0, 1)), count / 5, atol=4 * np.sqrt(0.25 / 2000))


def test_random_channels_take_whole_signals():
    chosen = faults.random_channels(np.ones((100, 1, 6)), 2, 0, widths=[1, 3, 2])
    assert {tuple(row) for row in chosen} == {(1, 1, 1, 1, 0, 0), (1, 0, 0, 0, 1, 1), (0, 1, 1, 1, 1, 1)}
    assert faults.random_channels(np.ones((0, 4, 6)), 2, 0).shape == (0, 6)
    assert faults.random_channels(np.ones((4, 6)), 2, 0).shape == (6,)


def test_natural_gaps_do_not_count_as_removed():
    original, damaged = [[1, np.nan], [2, 3], [np.nan, 4]], [[np.nan, np.nan], [2, 3], [0, 4]]
    assert faults.removed(original, damaged).tolist() == [[True, False], [False, False], [False, False]]
    assert faults.removed_share(original, damaged) == 0.25
    assert np.isnan(faults.removed_share([[np.nan]], [[np.nan]]))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        *[(faults.dropout, (share, 0), "from 0 to 1") for share in (-0.1, 25, np.nan, "0.5")],
        *[(faults.dropout, (0.5, rng), "Give a seed") for rng in (None, -1, 0.5)],
        (faults.gap, (1.5, "end"), "from 0 to 1"),
        (faults.gap, (0.5, "middle"), "'front', 'random' or 'end'"),
        (faults.gap, (0.5, "random"), "Give a seed"),
        (faults.ablate, ([3],), "no channel 3. Give indices from 0 to 2"),
        (faults.ablate, ([-1],), "no channel -1"),
        (faults.ablate, (["ip"],), "list of indices"),
        (faults.ablate, ([True],), "3 entries"),
        (faults.ablate, (np.ones((5, 3), bool),), r"broadcasts to \(2, 3\)"),
        (faults.replay, (np.ones((1, 4, 3)), 0), "bool mask"),
        (faults.replay, (np.ones((4, 3), bool), 0), r"\[count, 4, 3\]"),
        (faults.replay, (np.ones((0, 4, 3), bool), 0), "count above 0"),
        (faults.random_channels, (4, 0), "at most 3"),
        (faults.random_channels, (1.5, 0), "whole number"),
        (faults.random_channels, (3, 0, [1, 2]), "signals. Give at most 2"),
        (faults.random_channels, (1, 0, [1, 1]), "add up to 3"),
        (faults.removed, (np.ones((4, 3)),), "same windows"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(np.ones((2, 4, 3)), *arguments)


@pytest.mark.parametrize(
    ("values", "message"), [([["a"]], "real numbers"), ([[1, 2], [3]], "different lengths"), ([[]], "one channel")]
)
def test_values_that_are_no_table_of_numbers_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        faults.dropout(values, 0.5, 0)
