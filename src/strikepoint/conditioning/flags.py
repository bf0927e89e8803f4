"""Summing up the channels' health in one status."""

from torch import Tensor, nn
from torch.nn import functional

from strikepoint.conditioning.constants import constant
from strikepoint.conditioning.status import FLAGS_OF, Health, Status


class StatusFlags(nn.Module):
    """A step's `Status` from the `Health` of its channels."""

    def __init__(self) -> None:
        super().__init__()
        # Any one channel raises a flag. NO_INPUT is the other way round: always raised, and lowered by a usable one.
        votes = [[*(flag in FLAGS_OF[health] for flag in Status), True, health < Health.MISSING] for health in Health]
        self.votes = constant(votes)
        self.values = constant([[value] for value in (*Status, Status.NO_INPUT, -Status.NO_INPUT)])

    def forward(self, health: Tensor) -> Tensor:
        """[..., 1], from [..., channels]."""
        return functional.embedding(health.long(), self.votes).amax(dim=-2) @ self.values
