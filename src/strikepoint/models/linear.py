"""`ridge` and `mean`: one linear map of the latest inputs, whose weights are zero for `mean`."""

from torch import Tensor, nn

from strikepoint.conditioning.holding import forward_fill
from strikepoint.conditioning.scans import State
from strikepoint.models.causal import CausalNetwork, Estimate
from strikepoint.models.registry import Architecture
from strikepoint.settings import Settings


class Linear(CausalNetwork):
    def __init__(self, inputs: int, targets: int, *_: object) -> None:
        super().__init__()
        self.map = nn.Linear(inputs, targets)

    def initial_state(self, batch: int) -> State:
        return (self.map.weight.new_zeros(batch, 1, self.map.in_features),)

    def run(self, inputs: Tensor, state: State) -> tuple[Estimate, State]:
        filled, carried = forward_fill(inputs, *state)
        return Estimate(self.map(filled)), (carried,)


LINEAR = Architecture(Linear, Settings, {"small": {}, "paper": {}})
