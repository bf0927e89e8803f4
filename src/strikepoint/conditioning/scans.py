"""Carrying values along time in chunks [batch, time, channels].

Each function takes what the previous chunk left, as [batch, 1, channels], so that any way of cutting a shot
into chunks gives the same result. A chunk of one step needs no scan, which lets it export to ONNX.
"""

import torch
from torch import Tensor
from torch.nn import functional

State = tuple[Tensor, ...]

_BLOCK = 32


def newest(chunk: Tensor) -> Tensor:
    return chunk if chunk.shape[1] == 1 else chunk[:, -1:].clone()


def delayed(chunk: Tensor, carried: Tensor) -> Tensor:
    return carried if chunk.shape[1] == 1 else torch.cat([carried, chunk[:, :-1]], dim=1)


class Events:
    """The steps at which something happened, for looking back to the latest of them."""

    def __init__(self, happened: Tensor) -> None:
        self._happened = happened
        self._single = happened.shape[1] == 1
        if not self._single:
            self._steps = torch.arange(1, happened.shape[1] + 1, device=happened.device)[:, None]
            self._latest = (happened * self._steps).cummax(dim=1).values

    def latest(self, values: Tensor, carried: Tensor) -> Tensor:
        """The value at the latest event."""
        if self._single:
            return torch.where(self._happened, values, carried)
        return torch.cat([carried, values], dim=1).gather(1, self._latest)

    def age(self, carried: Tensor) -> Tensor:
        """Steps since the latest event: zero at one."""
        if self._single:
            return torch.where(self._happened, 0.0, carried + 1)
        return (self._steps - self._latest) + (self._latest == 0) * carried


def leaky_sums(increments: Tensor, decays: Tensor, carried: Tensor) -> Tensor:
    """Sums s ← decay · s + increment along time, of [batch, time, scales, channels] with one decay a scale.

    A matrix product sums within blocks of steps, and the same is then done to the blocks' ends.
    """
    length = increments.shape[1]
    if length == 1:
        return torch.addcmul(increments, decays[:, None].to(carried.dtype), carried)
    block = min(length, _BLOCK)
    lags = torch.arange(block, device=decays.device)
    powers = decays.double()[:, None] ** (lags + 1)
    within = torch.tril(decays.double()[:, None, None] ** (lags[:, None] - lags).clamp(min=0)).to(carried.dtype)
    blocks = functional.pad(increments, (0, 0, 0, 0, 0, -length % block)).unflatten(1, (-1, block))
    sums = (within @ blocks.transpose(2, 3)).transpose(2, 3)
    before = delayed(leaky_sums(sums[:, :, -1], powers[:, -1], carried), carried)
    return sums.addcmul_(powers.T[:, :, None].to(carried.dtype), before[:, :, None]).flatten(1, 2)[:, :length]
