from contextlib import closing

import numpy as np
import pytest
from toy import toy_dataset, toy_shot

from strikepoint import InputError
from strikepoint.tasks.choosing import TaskOptions, choose_task
from strikepoint.tasks.windows import Example, ShotStore


def test_default_inputs_leave_out_the_targets_group_and_wide_signals(tmp_path, caplog):
    def change(shot):
        shot["camera"] = ("time", "pixel"), np.ones((300, 65))
        return shot.rename(flux="infrared-flux", total="infrared-total")

    task = choose_task(toy_dataset(tmp_path / "data", [1], change), "reconstruct", TaskOptions("infrared-flux"))
    assert task.channels == ["ip", "density", "beam", "probes[0]", "probes[1]", "probes[2]"]
    assert "infrared-total" in caplog.text
    assert "camera" in caplog.text


def test_the_target_is_never_an_input(toy):
    with pytest.raises(InputError, match="its own input"):
        choose_task(toy, "reconstruct", TaskOptions("flux", ["ip", "flux"]))


def test_a_held_sample_is_an_input_but_no_label(toy):
    held = np.arange(300) % 5 > 0
    shot = toy_shot(1).assign_coords(flux_held=("time", held), ip_held=("time", held))
    task = choose_task(toy, "reconstruct", TaskOptions("flux", ["ip"]))
    np.testing.assert_array_equal(np.isnan(task.measured(shot)).all(axis=1), held)
    assert np.isfinite(task.inputs_of(shot)).all()


@pytest.fixture
def store():
    with closing(ShotStore(1, 1)) as store:
        for values in (np.arange(1, 4), np.arange(11, 16)):
            column = values.astype(np.float32)[:, None]
            store.append(Example(column, np.where(column % 2, -column, np.nan)))
        yield store


def test_windows_never_reach_into_another_shot(store):
    windows = store.cut([(1, 2), (0, 5)], 4).inputs[..., 0]
    np.testing.assert_array_equal(windows, [[np.nan, np.nan, 11, 12], [2, 3, np.nan, np.nan]])


def test_every_labelled_step_is_drawn_alike(store):
    stops = store.random_stops(np.random.default_rng(0), 5000)
    labels, counts = np.unique(store.cut(stops, 1).labels, return_counts=True)
    assert labels.tolist() == [-15, -13, -11, -3, -1]
    np.testing.assert_allclose(counts, 1000, rtol=0.1)
