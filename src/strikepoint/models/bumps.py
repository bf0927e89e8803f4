"""Profiles as a few lopsided bumps that move together, so that a strike point need not be learnt at every place."""

import torch
from torch import Tensor, nn

# The axis runs from -1 to 1.
_FIRST_SLOPE = 14.0
_LARGEST_LOGARITHM = 6.0
# What a unit of a network's output does to a bump's log height, its two log slopes and its position.
_OWN_STEPS = (1.0, 0.5, 0.5, 0.1)


class Bumps(nn.Module):
    """Each bump is a height times a rising and a falling logistic edge, each edge with its own slope.

    A linear map of the features scales and shifts all bumps at once, and the hidden layer adjusts each.
    """

    def __init__(self, count: int, hidden: int, positions: int) -> None:
        super().__init__()
        self.count = count
        self.own = nn.Linear(hidden, 4 * count)
        self.own.weight.data *= 0.1
        nn.init.zeros_(self.own.bias)
        self.centres = nn.Buffer(torch.zeros(count, 1))
        self.axis = nn.Buffer(torch.linspace(-1, 1, positions), persistent=False)
        self.slopes = nn.Buffer(torch.tensor([_FIRST_SLOPE, -_FIRST_SLOPE]).view(2, 1, 1), persistent=False)
        self.steps = nn.Buffer(torch.tensor(_OWN_STEPS).repeat_interleave(count), persistent=False)
        self.sharing = nn.Buffer(torch.eye(4)[[0, 3]].repeat_interleave(count, dim=1), persistent=False)

    def place(self, prior: Tensor) -> None:
        """Spread the bumps over the mean profile, an equal share of its area each."""
        area = (prior - prior.min() + 1e-6).cumsum(0)
        shares = (torch.arange(self.count) + 0.5) / self.count
        self.centres[:, 0] = self.axis[torch.searchsorted(area, shares * area[-1])]

    def forward(self, hidden: Tensor, shared: Tensor) -> Tensor:
        """[steps, positions], from the hidden layer and the shared log height and shift [steps, 2]."""
        shapes = torch.addmm(self.own(hidden) * self.steps, shared, self.sharing).view(-1, 4, self.count, 1)
        logarithms, shift = torch.split(shapes, [3, 1], dim=1)
        height, sharpness = torch.split(logarithms.clamp(max=_LARGEST_LOGARITHM).exp(), [1, 2], dim=1)
        edges = torch.sigmoid(((self.axis - self.centres) - shift) * (sharpness * self.slopes))
        rising, falling = torch.split(edges, [1, 1], dim=1)
        return (height * rising * falling).sum(dim=(1, 2))
