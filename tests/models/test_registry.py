import pytest
import torch

import strikepoint
from strikepoint import InputError
from strikepoint.models.registry import names_for


@pytest.mark.parametrize(("name", "count"), [("t1", 12_783_049), ("safedivertor", 12_783_433)])
def test_the_papers_size(name, count):
    network = strikepoint.models.build(name, preset="paper", inputs=67, targets=116, window=500)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("name", [name for name in names_for("reconstruct") if name != "eich"])
@pytest.mark.parametrize(("inputs", "targets", "window"), [(1, 1, 9), (5, 30, 20)])
def test_any_size_with_missing_inputs(name, inputs, targets, window):
    signals = torch.randn(2, window, inputs)
    signals[0, :, 0] = torch.nan
    output = strikepoint.models.build(name, inputs=inputs, targets=targets, window=window)(signals)
    assert output.shape == (2, window, targets)
    assert output.isfinite().all()


def test_an_unknown_setting_is_named():
    with pytest.raises(InputError, match=r"no setting 'feature'.*features"):
        strikepoint.models.build("t1", inputs=1, targets=1, feature=3)
