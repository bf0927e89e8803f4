"""What `analyse` and `invert` say of limits, empty shots and slips in their input."""

import json

import numpy as np
import pytest
import xarray as xr
from plain_physics import eich

from strikepoint import Device, analyse, analyse_files, surface_temperature
from strikepoint.physics.footprint import is_loaded
from strikepoint.report.analysis_tables import analysis_findings

TIME, POSITIONS = np.arange(200) / 4000, np.arange(40) * 3.0
FLUX = np.outer(1 + 5 * (np.arange(200) % 100 == 50), eich(POSITIONS, 30, 12, 5, 3, 0.1))
NOISE = np.random.default_rng(0).normal(0, 0.03, FLUX.shape)
TILE = {"material": "graphite", "thickness": 20, "start_temperature": 20}


def shot(flux=FLUX, unit="MW/m^2", time=TIME, clock="s", positions=POSITIONS):
    axes = {"time": ("time", time, {"units": clock}), "position": ("position", positions, {"units": "mm"})}
    return xr.Dataset({"heat_flux": (("time", "position"), flux, {"units": unit})}, axes)


def analysed(folder, shots, device=None):
    paths = [folder / f"{number}.nc" for number in range(1, len(shots) + 1)]
    for path, each in zip(paths, shots, strict=True):
        each.to_netcdf(path)
    summaries = analyse_files(paths, folder / "out", device=device)
    return summaries, *analysis_findings(summaries)


@pytest.mark.parametrize(("limit", "verdict"), [(100, "PASSED"), (1200, "not passed")])
def test_the_limit(tmp_path, limit, verdict):
    banded = shot().assign(heat_flux_upper=shot(3 * FLUX).heat_flux)
    summaries, _, tables = analysed(tmp_path, [banded], Device(tile=TILE | {"limit": limit}))
    passed = {"peak_temperature": None, "peak_temperature_upper": TIME[50] if limit == 100 else None}
    assert summaries["1"]["limit"] == {"value": limit, "passed_at": passed}
    assert f"°C is {verdict}" in str(tables)
    assert "degC" not in str(tables)


@pytest.mark.parametrize(
    ("changes", "device", "slip"),
    [
        ({"positions": 1500 + POSITIONS}, {"target_radius": 1.5, "radius_slope": 1}, "major radii already"),
        ({}, {"tile": TILE | {"surface_layer": 60}}, "kW/m²/K"),
        ({"flux": 1e6 * FLUX}, {}, "may be in W/m²"),
        ({"flux": 300 * FLUX}, {"tile": TILE}, "no tile survives"),
        ({"time": 1000 * TIME / 2, "clock": ""}, {}, "counts ms"),
    ],
)
def test_a_slip_is_named_with_its_file(tmp_path, caplog, changes, device, slip):
    analysed(tmp_path, [shot(**changes)], Device(**device))
    assert any(slip in message and "1.nc" in message for message in caplog.messages)


def test_sound_input_gets_its_radii_and_no_notice(tmp_path, caplog):
    assert "1.500 to 1.617 m" in analysed(tmp_path, [shot()], Device(target_radius=1.5, radius_slope=1, tile=TILE))[1]
    assert not caplog.messages


def test_noise_is_no_load():
    for noise in (shot(NOISE), shot(NOISE).isel(time=0, drop=True), shot(0 * NOISE)):
        analysis = analyse(noise, "east")
        assert not {"power", "energy", "elm_time", "profile_power", "profile_strike_point"} & set(analysis)
        assert "no load" in analysis.attrs["left_out"]
    assert all(map(is_loaded, (NOISE + FLUX / 50, FLUX[:1] - 0.5, np.where(POSITIONS == 90, -999, FLUX))))


def test_the_tables_of_several_shots(tmp_path):
    twin_peaks = FLUX + np.roll(FLUX, 8, axis=1)
    shots = [shot(unit=""), shot(), shot(NOISE), shot(twin_peaks)]
    _, description, (highest, profiles, left_out) = analysed(tmp_path, shots, Device(target_radius=1, tile=TILE))
    assert "no load in 3" in description
    assert [heading for heading in highest.headings if "Peak" in heading] == ["Peak (MW/m²)"]
    assert "no unit" in highest.rows[0][1]
    assert profiles.rows[3][-3:] == ["n/a", "n/a", "no"]
    assert {row[2] for row in left_out.rows} == {"1", "3", "1, 2, 4"}


def test_a_prediction_beside_its_measurement(command, tmp_path):
    paths = [tmp_path / "7.nc", tmp_path / "gru_7.nc"]
    shot().to_netcdf(paths[0])
    shot().assign_attrs(model="gru", trained_on="real").to_netcdf(paths[1])
    assert set(json.loads(command("analyse", *paths, "--out", tmp_path / "out", "--json")[1])) == {"7", "7-predicted"}
    assert (tmp_path / "out" / "7-predicted-traces.csv").exists()


@pytest.mark.parametrize("layer", [None, 2e4])
def test_invert_prints_the_peak_and_points_dips_to_the_layer(command, tmp_path, layer):
    flux = shot(FLUX * (TIME > 0)[:, None]).heat_flux
    camera = surface_temperature(flux, Device(tile=TILE | {"surface_layer": layer}))
    camera.rename("temperature").to_netcdf(tmp_path / "5.nc")
    (device := tmp_path / "tile.yaml").write_text(json.dumps({"tile": TILE}))
    _, printed, notes = command("invert", tmp_path / "5.nc", "--device", device, "--out", tmp_path / "out")
    assert ("5.nc" in notes and "surface_layer" in notes) == bool(layer)
    assert layer or f"Its peak is {FLUX.max():.3g} MW/m² in shot 5" in printed
