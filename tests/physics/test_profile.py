import numpy as np
import pytest
from scipy.special import erfc

from strikepoint.physics.profile import eich_profile, flux_for_power


def test_profile_has_the_known_strike_value_and_peak():
    distance = np.linspace(-10, 30, 40_001)
    profile = eich_profile(distance, 5.0, 2.0)
    assert eich_profile(0.0, 5.0, 2.0) == pytest.approx(0.40451, abs=1e-5)
    assert profile.max() == pytest.approx(0.60923, abs=1e-5)
    assert distance[profile.argmax()] == pytest.approx(1.832, abs=1e-3)


@pytest.mark.parametrize("spreading", [0.5, 5.0, 20.0])
def test_profile_equals_the_published_form_where_that_is_finite(spreading):
    distance = np.linspace(-10, 60, 141)
    ratio = spreading / 10
    published = np.exp(ratio**2 - distance / 5) * erfc(ratio - distance / spreading) / 2
    np.testing.assert_allclose(eich_profile(distance, 5.0, spreading), published, rtol=1e-9)


def test_float32_is_finite_deep_in_the_private_region_and_carries_the_power():
    distance = np.linspace(-100, 100, 4001, dtype=np.float32)
    flux = flux_for_power(2.0, 1.75, 1.0) * eich_profile(distance, 1.0, 1.0)
    assert flux.dtype == np.float32
    assert np.isfinite(flux).all()
    assert 2 * np.pi * 1.75 * np.trapezoid(flux, distance * 1e-3) == pytest.approx(2.0, rel=1e-4)
