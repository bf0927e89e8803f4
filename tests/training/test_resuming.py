import os
import shutil

import pytest
import torch

import strikepoint
from strikepoint import InputError
from strikepoint.training.resuming import can_resume, checkpoint_for, sole_training


@pytest.mark.parametrize("damage", ["none", "cut short", "flipped"])
def test_a_damaged_checkpoint_is_not_resumed_from(tmp_path, caplog, damage):
    torch.save({"weights": torch.ones(10_000)}, path := tmp_path / "state.ckpt")
    content = bytearray(path.read_bytes())
    content[20_000] ^= damage == "flipped"
    path.write_bytes(content[:20_000] if damage == "cut short" else content)
    assert can_resume(path) == (damage == "none")
    assert ("starts anew" in caplog.text) == (damage != "none")


def test_a_refused_training_leaves_the_running_one_its_lock_and_checkpoint(tmp_path):
    with sole_training(out := tmp_path / "model"):
        checkpoint_for(out, "first").write_text("state")
        for _ in range(2):
            with pytest.raises(InputError, match="another training"), sole_training(out):
                pass
        assert checkpoint_for(out, "first").read_text() == "state"


def test_a_training_that_was_overtaken_stops_before_its_work(tmp_path):
    (tmp_path / "model").write_text("theirs")
    with pytest.raises(InputError, match="already exists"), sole_training(tmp_path / "model"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("later", [-60, 60])
def test_only_a_checkpoint_older_than_the_finished_model_is_tidied_away(trained, toy, tmp_path, later):
    out = shutil.copytree(trained("sentinel").path, tmp_path / "model")
    (checkpoint := checkpoint_for(out, "")).parent.mkdir()
    checkpoint.touch()
    os.utime(checkpoint, ((out / "model.json").stat().st_mtime + later,) * 2)
    with pytest.raises(InputError, match="already exists"):
        strikepoint.train(toy, out, target="flux")
    assert checkpoint.parent.exists() == (later > 0)
