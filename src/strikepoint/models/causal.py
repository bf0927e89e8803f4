"""The form that every network is run in: (chunk, state) to (estimate, state)."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from strikepoint.conditioning.scans import State


class Estimate(NamedTuple):
    """Standardised values, [batch, time, targets]."""

    level: Tensor
    spread: Tensor | None = None
    """The expected size of the error, from a network that predicts it."""
    held: Tensor | None = None
    """[batch, time], true where the level repeats an earlier step's."""


class CausalNetwork(nn.Module, ABC):
    """Takes standardised inputs with NaN for missing. However a shot is cut into chunks, the output is the same."""

    @abstractmethod
    def initial_state(self, batch: int) -> State: ...

    @abstractmethod
    def run(self, inputs: Tensor, state: State) -> tuple[Estimate, State]: ...

    def from_start(self, inputs: Tensor) -> Estimate:
        return self.run(inputs, self.initial_state(len(inputs)))[0]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.from_start(inputs).level
