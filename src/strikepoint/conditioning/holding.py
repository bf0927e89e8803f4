"""Bridging missing inputs with their last value."""

import torch
from torch import Tensor

from strikepoint.conditioning.scans import Events, newest


def forward_fill(inputs: Tensor, carried: Tensor) -> tuple[Tensor, Tensor]:
    """Each input's latest value, and what to carry on. Carrying zeros starts from the training mean."""
    filled = Events(~torch.isnan(inputs)).latest(inputs, carried)
    return filled, newest(filled)
