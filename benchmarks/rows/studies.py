"""`evaluate` and `stress`."""

from functools import partial
from unittest import mock

import numpy as np
from trained import odd_model, unseen_shots

from rows import Row, Sides
from rows.models import eager_model, eager_predict
from rows.scores import plain_scores

WINDOW = 500


def evaluating(scale, folder):
    import torch
    import xarray as xr

    import strikepoint

    model, dataset = eager_model(odd_model("sentinel", "reconstruct")), unseen_shots(scale, 6 * WINDOW)
    standardised = model.card.scaling.standardise_target

    @torch.inference_mode()
    def plain(out):
        """The model and its two floors, each by five scores over windows and over the whole shot, and the band."""
        errors = []
        for file in sorted(dataset.glob("*.nc")):
            shot = xr.load_dataset(file)
            given, truth = eager_predict(model, shot), shot["profile"].values
            np.mean((given["profile_lower"].values <= truth) & (truth <= given["profile_upper"].values))
            inputs = model.pipeline.sensors.whole_shot(torch.from_numpy(model.card.task.inputs_of(shot)))
            levels = [floor(inputs[None])[0].numpy() for floor in model.floors.values()]
            for level in (*levels, standardised(given["profile"].values)):
                for length in (WINDOW, len(truth)):
                    pair = (part.reshape(-1, length, truth.shape[1]).mT for part in (standardised(truth), level))
                    mse, *_ = plain_scores(*pair)
            errors.append(mse)
        return np.mean(errors)

    return Sides(
        lambda out: strikepoint.evaluate(model, dataset)["scores"]["sentinel"]["newest_step"]["mse"],
        plain,
        partial(np.testing.assert_allclose, rtol=1e-4),
    )


def stressing(scale, folder):
    import strikepoint

    model, dataset = eager_model(odd_model("sentinel", "reconstruct")), unseen_shots(scale, 3001)

    def ours(out):
        return strikepoint.stress(model, dataset, windows=23)

    def plain(out):
        """The same faults and scores, with batches of whole damaged windows through the eager model."""
        with mock.patch.object(model.pipeline.network, "by_channel", False):
            return ours(out)

    def errors(result):
        return [scores["mse"] for cell in result["cells"] for scores in cell.get("imputers", {}).values()]

    return Sides(ours, plain, lambda *results: np.testing.assert_allclose(*map(errors, results), rtol=1e-3))


ROWS = [
    Row("evaluate", "Python", "xarray, eager PyTorch, scikit-image and SciPy", "peer", evaluating),
    Row("stress", "Python", "whole windows in eager PyTorch", "peer", stressing),
]
