"""Real measurements, against what each format's own library reads."""

import numpy as np
import pandas as pd
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from strikepoint.shots.signals import held_steps
from strikepoint.sources import import_shots, read_shots


def test_jet(real_data):
    folder = real_data / "jet"
    events = pd.read_csv(folder / "events.csv", index_col="shot").disruption_time
    seen = []
    for shot in read_shots([folder], events=folder / "events.csv"):
        table = pd.read_parquet(shot.encoding["source"])
        assert_allclose(shot.time, table.pop("time"), atol=1e-5)
        assert_array_equal(shot.to_dataarray().T, table)
        assert_allclose(shot.attrs["disruption_time"], events[shot.attrs["shot"]])
        seen.append(shot.attrs["shot"])
    assert sorted(seen) == sorted(events.index)


def test_mast_magnetics(real_data):
    table = pd.read_csv(real_data / "mast-magnetics" / "shots.csv").filter(regex=r"^(?!index)[^.]+$")
    expected = table.groupby(["shot_index", np.ceil(table.pop("time") * 1000)]).mean()
    shots = list(read_shots([real_data / "mast-magnetics"]))
    assert [shot.attrs["shot"] for shot in shots] == list(range(5))
    for shot in shots:
        assert list(shot) == list(expected)
        assert_allclose(shot.to_dataarray().T, expected.loc[shot.attrs["shot"]], atol=1e-9)


def test_mast_zarr(real_data, tmp_path):
    dataset = import_shots(real_data / "mast-zarr", tmp_path / "out")
    assert dataset.shots == [23341, 30421, 30430]
    for shot in dataset:
        store = zarr.open_group(real_data / "mast-zarr" / f"{shot.attrs['shot']}.zarr", mode="r")
        profiles = store["thomson_scattering/te"][:]
        temperature = shot["thomson_scattering-te"].values
        measured = ~held_steps(shot, "thomson_scattering-te") & ~np.isnan(temperature).all(axis=1)
        assert_array_equal(temperature[measured], profiles[~np.isnan(profiles).all(axis=1)])

        ticks = np.ceil(store["summary/time"][:] * 1000 - 1e-6)
        current = pd.Series(store["summary/plasma_current"][:]).groupby(ticks).mean().dropna()
        assert_allclose(shot["summary-plasma_current"].sel(time=current.index.values / 1000), current)
        assert shot["equilibrium-x_point_r"].min() > -3
        assert shot["equilibrium-lcfs_r"].max() < 3
