"""The shots as a user meets them."""

import dataclasses

import numpy as np
import pint
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

from strikepoint.errors import InputError
from strikepoint.simulator import DEVICES, simulate_shot
from strikepoint.simulator.discharge import run_discharge
from strikepoint.simulator.east import EAST
from strikepoint.simulator.mast import MAST
from strikepoint.simulator.programme import plan_shot
from strikepoint.simulator.recording import record

STUDY_GROUPS = {
    "flux_loops": ["magnetics-flux_loop_flux"],
    "pickup_coils": [f"magnetics-b_field_pol_probe_{array}_field" for array in ("ccbv", "obr", "obv")],
    "saddle_coils": ["magnetics-b_field_tor_probe_saddle_voltage"],
    "mirnov": ["magnetics-b_field_tor_probe_cc_field", "magnetics-b_field_pol_probe_omv_voltage"],
    "kinetics": ["interferometer-n_e_line", "spectrometer_visible-filter_spectrometer_dalpha_voltage"],
    "soft_x_ray": ["soft_x_rays-horizontal_cam_lower", "soft_x_rays-horizontal_cam_upper"],
    "active_coils": ["pf_active-coil_current", "pf_active-solenoid_current"],
    "plasma_current": ["summary-ip"],
    "infrared": ["heat_flux"],
}


@pytest.fixture(scope="module")
def east_shots():
    return [simulate_shot("east", number) for number in range(30)]


@pytest.fixture(scope="module")
def label_noise(east_shots):
    clean = (simulate_shot("east", shot.shot, label_noise=False) for shot in east_shots)
    return [(shot.heat_flux - truth.heat_flux).values for shot, truth in zip(east_shots, clean, strict=True)]


@pytest.mark.parametrize("device", DEVICES)
def test_shot_describes_itself(device):
    shot = simulate_shot(device, 7)
    registry = pint.UnitRegistry()
    first = round(shot.time.values[0] * 1000)
    np.testing.assert_array_equal(shot.time, np.arange(first, first + shot.sizes["time"]) / 1000)
    assert (shot.time.units, shot.position.units, shot.heat_flux.units) == ("s", "mm", "MW/m^2")
    assert (shot.shot, shot.simulated, shot.disruption_source) == (7, device, "simulator")
    for signal in shot.data_vars.values():
        registry.Unit(signal.units)
        assert (signal.dtype, signal.dims[0]) == (np.float32, "time")
        assert set(signal.attrs) == {"units", "group", "role", "description"}
        assert np.isfinite(signal[-100:]).all()


@pytest.mark.parametrize("device", DEVICES)
def test_number_is_the_seed_and_label_noise_touches_only_the_label(device):
    shot, clean = simulate_shot(device, 3), simulate_shot(device, 3, label_noise=False)
    assert not shot.equals(simulate_shot(device, 4))
    xr.testing.assert_identical(shot, simulate_shot(device, 3))
    xr.testing.assert_identical(shot.drop_vars("heat_flux"), clean.drop_vars("heat_flux"))
    assert shot.heat_flux.min() < 0 <= clean.heat_flux.min() + 1e-9


@pytest.mark.parametrize(("device", "number", "message"), [("jet", 1, "east, mast"), ("east", -1, "0 or more")])
def test_bad_request_says_the_way_out(device, number, message):
    with pytest.raises(InputError, match=message):
        simulate_shot(device, number)


@pytest.mark.parametrize("device", [EAST, MAST], ids=DEVICES)
def test_changing_the_future_changes_nothing_before_it(device):
    plan = plan_shot(device.machine, 2)
    cut = len(plan.time) // 2
    factor = np.where(np.arange(len(plan.time)) < cut, 1.0, 0.7)
    changed = dataclasses.replace(
        plan,
        heating={heater: power * factor for heater, power in plan.heating.items()},
        **{name: getattr(plan, name) * factor for name in ("current", "density", "strike_position")},
    )
    discharges = (run_discharge(device.machine, programme) for programme in (plan, changed))
    first, second = (record(each, device.instruments(each), label_noise=True) for each in discharges)
    xr.testing.assert_equal(first.isel(time=slice(cut)), second.isel(time=slice(cut)))
    assert not first.heat_flux[cut].equals(second.heat_flux[cut])


def test_east_has_the_size_of_the_papers_data(east_shots):
    for shot in east_shots:
        assert [signal.ndim for signal in shot.data_vars.values()] == [1] * 67 + [2]
        assert shot.sizes["position"] == 116
        assert 2000 <= shot.sizes["time"] <= 4000


def test_slow_signals_start_late_and_are_held_where_marked(east_shots):
    shot = east_shots[0].isel(time=slice(1500))
    marked = [name.removesuffix("_held") for name in shot.coords if name.endswith("_held")]
    assert {"q95", "te_pedestal"} <= set(marked)
    assert "ip" not in marked
    assert np.isnan(shot.te_pedestal[:200]).all()
    for name in marked:
        values, held = shot[name].values, shot[f"{name}_held"].values
        np.testing.assert_array_equal(held[1:], values[1:] == values[:-1], err_msg=name)


def test_unused_heater_reads_exactly_zero(east_shots):
    peaks = np.array([abs(shot.icrf_power.values).max() for shot in east_shots])
    assert 0 < np.mean(peaks == 0) < 1
    assert peaks[peaks > 0].min() > 0.5


def test_label_noise_is_one_to_two_percent_of_the_variance(east_shots, label_noise):
    flux = np.concatenate([shot.heat_flux for shot in east_shots])
    assert 0.01 < np.concatenate(label_noise).var() / flux.var() < 0.02


def test_ridge_stays_ten_times_above_the_noise_floor(east_shots, label_noise):
    def stack(shots):
        inputs = np.concatenate([shot.drop_vars("heat_flux").to_array().T[::3] for shot in shots])
        return inputs.astype(float), np.concatenate([shot.heat_flux[::3] for shot in shots])

    (train, train_flux), (test, test_flux) = stack(east_shots[:24]), stack(east_shots[24:])
    mean, deviation = np.nanmean(train, axis=0), np.nanstd(train, axis=0)
    train, test = (np.nan_to_num((inputs - mean) / deviation) for inputs in (train, test))
    error = min(
        np.mean((Ridge(penalty).fit(train, train_flux).predict(test) - test_flux) ** 2) for penalty in (1, 1e2, 1e4)
    )
    assert 10 * np.concatenate(label_noise[24:]).var() < error < 0.7 * test_flux.var()


def test_mast_has_the_studys_signals_in_its_groups():
    shot = simulate_shot("mast", 0)
    diagnostics = {name: signal.group for name, signal in shot.filter_by_attrs(role="diagnostic").items()}
    assert diagnostics == {name: group for group, names in STUDY_GROUPS.items() for name in names}
    assert set(shot.filter_by_attrs(role="actuator")) == {
        "pulse_schedule-i_plasma",
        "pulse_schedule-n_e_line",
        "summary-power_nbi",
        "gas_injection-total_injected",
    }
    axes = [signal.dims[1] for signal in shot.drop_vars("heat_flux").values() if signal.ndim == 2]
    assert len(set(axes)) == len(axes)
    assert max(shot.sizes[axis] for axis in axes) <= 64


def test_mast_interferometer_and_d_alpha_start_late_together():
    gaps = set()
    for number in range(5):
        density, light = (simulate_shot("mast", number)[name].isnull() for name in STUDY_GROUPS["kinetics"])
        assert (density == light).all()
        gaps.add(int(density.sum()))
    assert len(gaps) > 1
    assert min(gaps) > 0
