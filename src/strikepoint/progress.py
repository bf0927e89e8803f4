"""Progress bars, drawn only on a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")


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
        disable=not console.is_terminal,
    )


def track(items: Iterable[Item], description: str) -> Iterator[Item]:
    bar = progress_bar(TimeRemainingColumn())
    if bar.disable:
        yield from items
        return
    with bar:
        yield from bar.track(items, description=description)
