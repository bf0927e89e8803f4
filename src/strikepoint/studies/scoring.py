"""One shot's scores: over whole windows as in the paper, and on the newest step as a control room gets it."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from strikepoint.metrics.maps import Map, mean_where_defined
from strikepoint.metrics.profiles import SCORES, window_scores
from strikepoint.models.causal import CausalNetwork
from strikepoint.models.windowed import Windowed
from strikepoint.tasks.task import Array

DATA_RANGE = 10.0
"""For SSIM and LSD, in standard deviations of the training target."""
PAPER_WINDOW = 500


class Protocol(NamedTuple):
    """Where a model and its floors are scored."""

    window: int
    refresh: int

    @classmethod
    def of(cls, network: CausalNetwork) -> "Protocol":
        return cls(network.window, network.refresh) if isinstance(network, Windowed) else cls(PAPER_WINDOW, 1)

    def windows(self, values: Array) -> Array:
        """[windows, time, channels], end to end. The last ends with the shot, and a short shot is padded."""
        padded = np.pad(values, ((max(0, self.window - len(values)), 0), (0, 0)), constant_values=np.nan)
        last = len(padded) - self.window
        return np.stack([padded[start : start + self.window] for start in [*range(0, last, self.window), last]])

    def newest_steps(self, labels: Array) -> NDArray[np.intp]:
        """The first labelled step of each refresh period: a slow target may have none at the refresh itself."""
        labelled = np.flatnonzero(np.isfinite(labels).any(axis=1))
        return labelled[np.unique(labelled // self.refresh, return_index=True)[1]]


class Tally(NamedTuple):
    """Rows of `SCORES`, with the weight of each in an average."""

    rows: Map
    weights: Map

    @classmethod
    def joined(cls, tallies: list["Tally"]) -> "Tally":
        return cls(*(np.concatenate(field) for field in zip(*tallies, strict=True)))

    def means(self) -> dict[str, float]:
        columns = zip(SCORES, self.rows.T, strict=True)
        return {name: mean_where_defined(column, self.weights) for name, column in columns}


class ShotTallies(NamedTuple):
    whole_window: Tally
    newest_step: Tally


@torch.inference_mode()
def score_shot(network: nn.Module, inputs: Tensor, live: Array, labels: Array, protocol: Protocol) -> ShotTallies:
    """All standardised, as [time, channels]. `live` is the network's causal output for these inputs."""
    steps = protocol.newest_steps(labels)
    whole, newest = protocol.windows(live), live[steps]
    if isinstance(network, Windowed):
        windows = torch.from_numpy(protocol.windows(inputs.cpu().numpy())).to(inputs.device)
        whole = network.passes(windows).cpu().numpy()
        if (held := steps % network.refresh > 0).any():
            newest[held] = network.newest_at(inputs, torch.from_numpy(steps[held])).cpu().numpy()
    truth, shares = protocol.windows(labels), np.ones(len(whole))
    if rest := len(labels) % protocol.window:
        # The last window ends with the shot, and its steps that the one before has scored do not count again.
        truth[-1, :-rest], shares[-1] = np.nan, rest / protocol.window
    rows = window_scores(truth.swapaxes(1, 2), whole.swapaxes(1, 2), DATA_RANGE)
    newest_row = window_scores(labels[steps].T[None], newest.T[None], DATA_RANGE)
    count = np.isfinite(labels[steps]).sum()
    return ShotTallies(Tally(rows, shares), Tally(newest_row, np.array([count], float)))
