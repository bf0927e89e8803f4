"""Carrying values along time in chunks [batch, time, channels].

Each function takes what the previous chunk left, as [batch, 1, channels], so that any way of cutting a shot
into chunks gives the same result. A chunk of one step needs no scan, which lets it export to ONNX.
"""

import torch
from torch import Tensor

State = tuple[Tensor, ...]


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
