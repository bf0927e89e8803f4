"""SafeDivertor's input perturbation."""

import torch
from torch import Tensor

from strikepoint.models.recipe import Recipe


def perturb(inputs: Tensor, recipe: Recipe) -> Tensor:
    """Add noise to, or mask, a random share of each example's channels over its whole window."""
    batch, _, channels = inputs.shape
    ranks = torch.rand(batch, 1, channels, device=inputs.device).argsort(dim=2)
    chosen = ranks < round(recipe.perturbation_ratio * channels)
    if recipe.perturbation == "mask":
        return inputs.masked_fill(chosen, torch.nan)
    return inputs + chosen * recipe.perturbation_deviation * torch.randn_like(inputs)
