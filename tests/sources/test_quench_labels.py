"""Endings that an import derives from the plasma current."""

import numpy as np
import pandas as pd
import pytest

from strikepoint.sources import import_shots, read_shots

DERIVED = "current quench"
ENDS = {1: {0.403: 0, 0.7: 0}, 2: {0.6: 0, 0.7: 0}, 3: {0.7: 800}}


def write_shots(path, name="Ip [kA]", every=1):
    time, tables = np.arange(0, 700, every) / 1000, []
    for shot, end in ENDS.items():
        corners = {0: 0, 0.1: 800, 0.4: 800} | end
        current = np.interp(time, list(corners), list(corners.values())) + np.sin(1e4 * time)
        tables.append(pd.DataFrame({"shot": shot, "time": time, name: current}))
    pd.concat(tables).to_csv(path, index=False)
    return path


def endings(dataset):
    return [(record.disruption_source, record.disruption_time) for record in dataset.records.values()]


@pytest.fixture
def shots(tmp_path):
    return write_shots(tmp_path / "shots.csv")


def test_import_labels_what_is_clear_and_says_so(shots, tmp_path, caplog, command):
    dataset = import_shots(shots, tmp_path / "out")
    assert endings(dataset) == [(DERIVED, 0.4), (DERIVED, None), ("", None)]
    assert np.isnan(dataset[2].attrs["disruption_time"])
    assert "disruption_time" not in dataset[3].attrs
    (notice,) = caplog.messages
    assert "in Ip: 1 disrupted, 1 healthy, 1 undetermined. Give --events" in notice
    assert command("inspect", dataset.path)[1].count(DERIVED) == 2


def test_held_samples_do_not_make_a_ramp_a_staircase(tmp_path):
    dataset = import_shots(write_shots(tmp_path / "shots.csv", every=5), tmp_path / "out", rate=10_000)
    assert endings(dataset) == [(DERIVED, 0.4), (DERIVED, None), ("", None)]


def test_given_labels_come_first(shots, tmp_path, write):
    given = import_shots(shots, tmp_path / "given", events=write("events.csv", "shot,disruption_time\n1,\n"))
    assert endings(given) == [("events", None), ("", None), ("", None)]
    assert endings(import_shots(given.path, tmp_path / "again")) == [("events", None), (DERIVED, None), ("", None)]


def test_reading_for_a_prediction_derives_nothing(shots, caplog):
    assert not any("disruption_source" in shot.attrs for shot in read_shots(shots))
    assert not caplog.messages


def test_without_a_current_nothing_is_said(tmp_path, caplog):
    assert endings(import_shots(write_shots(tmp_path / "shots.csv", "IPref"), tmp_path / "out")) == [("", None)] * 3
    assert not caplog.messages


def test_jet_agrees_with_its_events(real_data, tmp_path):
    events = pd.read_csv(real_data / "jet" / "events.csv", index_col="shot").disruption_time
    records = import_shots(real_data / "jet", tmp_path / "out").records
    undetermined = [shot for shot, record in records.items() if not record.disruption_source]
    # These take 0.4 to 0.75 s to lose their current after the thermal quench.
    assert undetermined == [96292, 97405, 97469, 97470, 97475]
    events = events.drop(undetermined)
    derived = pd.Series({shot: records[shot].disruption_time for shot in events.index}, dtype=float)
    assert list(derived.isna()) == list(events.isna())
    assert (derived - events).abs().median() < 0.002
    assert (derived - events).abs().max() < 0.025


def test_mast_quenches_count_only_near_full_current(real_data, tmp_path):
    dataset = import_shots(real_data / "mast-zarr", tmp_path / "out")
    assert endings(dataset) == [(DERIVED, 0.207), (DERIVED, None), (DERIVED, 0.368)]
