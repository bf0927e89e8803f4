"""Progress bars, drawn only on a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

_shown = ContextVar("shown", default=True)


@contextmanager
def unseen() -> Iterator[None]:
    """For work that has another process's or a larger job's bar."""
    token = _shown.set(False)
    try:
        yield
    finally:
        _shown.reset(token)


def progress_bar(*columns: ProgressColumn) -> Progress:
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (console.is_terminal and _shown.get()),
    )


def track(items: Iterable[Item], description: str) -> Iterator[Item]:
    bar = progress_bar(TimeRemainingColumn())
    if bar.disable:
        yield from items
        return
    with bar:
        yield from bar.track(items, description=description)
