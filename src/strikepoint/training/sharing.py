"""One batch shared out among the processes of a training, so that their mean gradient is that of the whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_place = ContextVar("place", default=(0, 1))


@contextmanager
def as_process(rank: int, processes: int) -> Iterator[None]:
    token = _place.set((rank, processes))
    try:
        yield
    finally:
        _place.reset(token)


def own_part(*batches: Tensor) -> tuple[Tensor, ...]:
    """This process's examples of each. Random draws up to here are the same in all, and from here on its own."""
    rank, processes = _place.get()
    if rank:
        torch.manual_seed(int(torch.randint(2**62, ())) + rank)
    return tuple(batch[rank::processes] for batch in batches)


def even_share(count: Tensor) -> Tensor:
    """The mean over the processes of a count, which is at least one in all."""
    if (processes := _place.get()[1]) == 1:
        return count.clamp(min=1)
    torch.distributed.all_reduce(count)
    return count.clamp(min=1) / processes
