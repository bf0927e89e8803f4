import numpy as np
import pytest
from scipy.signal import find_peaks

from strikepoint.physics.peaks import highest_within, local_peaks, rises_and_widths


@pytest.mark.parametrize("reach", [2, 7, 30])
@pytest.mark.parametrize("decimals", [0, 8])
def test_peaks_are_those_of_scipy(reach, decimals):
    trace = np.random.default_rng(reach).standard_normal(2000).cumsum().round(decimals)
    peaks = local_peaks(trace, widest=reach)
    rises, widths = rises_and_widths(trace, peaks, reach, np.full(len(peaks), 1.5))
    tall = ~np.isnan(rises)
    expected, about = find_peaks(trace, plateau_size=(1, reach), prominence=1.5, width=0, wlen=2 * reach + 1)
    assert len(expected) > 10
    np.testing.assert_array_equal(peaks[tall], expected)
    np.testing.assert_allclose([rises[tall], widths[tall]], [about["prominences"], about["widths"]])


def test_of_close_peaks_the_highest_and_first_stays():
    trace = np.array([0, 2, 0, 3, 0, 3, 0, 1, 0, 0, 0, 0, 1, 0.0])
    peaks = local_peaks(trace, widest=1)
    assert highest_within(trace, peaks, 4.5).tolist() == [3, 12]
    assert highest_within(trace, peaks, 2).tolist() == [1, 3, 5, 7, 12]
