import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.signal import ShortTimeFFT
from scipy.signal.windows import hann
from skimage.metrics import structural_similarity

from strikepoint import InputError
from strikepoint.metrics import profile_scores


@pytest.fixture
def pair():
    generator = np.random.default_rng(0)
    truth = generator.gamma(2, size=(3, 12, 200))
    return truth, truth + 0.5 * generator.standard_normal(truth.shape)


def test_agrees_with_numpy_and_scikit_image_on_nstx(real_data):
    flux = np.loadtxt(real_data / "nstx-ir/q_132406.csv", delimiter=",")
    truth = flux[:3000].reshape(6, 500, -1).swapaxes(1, 2)
    blurred = gaussian_filter(truth, (0, 1.5, 3))
    scores = profile_scores(truth, blurred, data_range=10.0)
    assert scores["mse"] == pytest.approx(np.mean((truth - blurred) ** 2), rel=1e-12)
    assert scores["mae"] == pytest.approx(np.mean(np.abs(truth - blurred)), rel=1e-12)
    expected = [structural_similarity(*maps, data_range=10.0) for maps in zip(truth, blurred, strict=True)]
    assert scores["ssim"] == pytest.approx(np.mean(expected), rel=1e-10)


def test_ssim_agrees_with_scikit_image(pair):
    expected = [structural_similarity(*maps, data_range=7.0) for maps in zip(*pair, strict=True)]
    assert profile_scores(*pair, data_range=7.0)["ssim"] == pytest.approx(np.mean(expected), rel=1e-10)


def test_spectral_distances_agree_with_scipy(pair):
    transform = ShortTimeFFT(hann(64, sym=False), hop=16, fs=1)
    truth, prediction = (np.log10(transform.spectrogram(values, p0=2, p1=11) + 1e-8) for values in pair)
    squared = (truth - prediction) ** 2
    scores = profile_scores(*pair, data_range=10.0)
    assert scores["lsd"] == pytest.approx(np.sqrt(squared.mean(axis=2)).mean())
    assert scores["lsd_hf"] == pytest.approx(np.sqrt(squared[:, :, 16:].mean(axis=2)).mean())


def test_ten_times_the_amplitude_is_two_decades_of_power(pair):
    assert profile_scores(pair[0], 10 * pair[0])["lsd"] == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize("ranges", [(None, None), (10.0, 1e7)])
def test_the_unit_does_not_matter(pair, ranges):
    megawatts = profile_scores(*pair, data_range=ranges[0])
    watts = profile_scores(pair[0] * 1e6, pair[1] * 1e6, data_range=ranges[1])
    for name in ("ssim", "lsd", "lsd_hf"):
        assert watts[name] == pytest.approx(megawatts[name])


def test_two_zero_maps_are_a_perfect_match():
    zeros = np.zeros((1, 10, 100))
    assert profile_scores(zeros, zeros) == {"mse": 0, "mae": 0, "ssim": 1, "lsd": 0, "lsd_hf": 0}


@pytest.mark.parametrize("batch", [1, 32, 64])
def test_an_error_in_the_last_of_33_windows_counts_once(batch):
    truth = np.zeros((33, 8, 64))
    prediction = truth.copy()
    prediction[-1] = 3
    starts = range(0, 33, batch)
    parts = [profile_scores(truth[at : at + batch], prediction[at : at + batch], 10.0)["mse"] for at in starts]
    assert np.average(parts, weights=[min(batch, 33 - at) for at in starts]) == pytest.approx(9 / 33)


def test_a_position_without_labels_is_left_out(pair):
    truth, prediction = pair
    expected = profile_scores(np.delete(truth, 4, axis=1), np.delete(prediction, 4, axis=1), 10.0)
    truth[:, 4], prediction[:, 4] = np.nan, 1e9
    assert profile_scores(truth, prediction, 10.0) == expected


def test_what_is_predicted_in_a_gap_does_not_count(pair):
    truth, prediction = pair
    truth[:, 2:5, 20:30] = np.nan
    expected = profile_scores(truth, prediction, 10.0)
    prediction[:, 2:5, 20:30] = 1e3
    assert profile_scores(truth, prediction, 10.0) == pytest.approx(expected)
    assert np.isfinite(list(expected.values())).all()


def test_densities_do_not_overflow():
    truth = np.full((1, 8, 64), 1e20, np.float32)
    assert profile_scores(truth, 2 * truth)["mse"] == pytest.approx(1e40)


def test_a_model_cannot_abstain(pair):
    pair[1][0, 0, 0] = np.nan
    with pytest.raises(InputError, match="not finite"):
        profile_scores(*pair)


def test_shapes_must_match(pair):
    with pytest.raises(InputError, match="windows, targets, time"):
        profile_scores(pair[0], pair[1][:, :1])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e4), (1e-35, 0), (1e30, 0)])
def test_single_precision_scores_as_double_does(pair, scale, offset):
    single = [(scale * gaussian_filter(values, (0, 1, 3)) + offset).astype(np.float32) for values in pair]
    double = [values.astype(float) for values in single]
    assert profile_scores(*single) == pytest.approx(profile_scores(*double), rel=1e-5, abs=0)
