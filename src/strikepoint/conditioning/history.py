"""A fixed-size summary of each input's past. It has no weights, so training can work it out ahead."""

import torch
from torch import Tensor, nn

from strikepoint.conditioning.scans import Events, State, delayed, leaky_sums, newest

NEVER_SEEN = 1e6
# Keeps the sums of a constant input from fading into subnormal numbers, which many processors are slow at.
_TRICKLE = 1e-12


class History(nn.Module):
    """Gives [batch, time, rows, channels].

    The rows are the latest value, its distance from its running mean over each of `spans` steps, and its age.
    """

    def __init__(self, channels: int, spans: tuple[int, ...]) -> None:
        super().__init__()
        self.channels, self.rows = channels, len(spans) + 2
        self.decays = nn.Buffer(1 - 1 / torch.tensor(spans, dtype=torch.float32), persistent=False)

    def initial_state(self, batch: int) -> State:
        zeros = self.decays.new_zeros(batch, 1, self.channels)
        return zeros, self.decays.new_zeros(batch, 1, len(self.decays), self.channels), zeros + NEVER_SEEN

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        previous, distances, age = state
        samples = Events(~inputs.isnan())
        latest, age = samples.latest(inputs, previous), samples.age(age)
        # Summing changes, not values, keeps a long mean as precise as a short one.
        change = (latest - delayed(latest, previous) + _TRICKLE)[:, :, None]
        distances = leaky_sums(change * self.decays[:, None], self.decays, distances)
        rows = torch.cat([latest[:, :, None], distances, age[:, :, None]], dim=2)
        return rows, (newest(latest), newest(distances), newest(age))
