"""One signal of each shot on the clock that it was recorded on, for work that must come before alignment."""

from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.progress import track
from strikepoint.shots.alignment import DEFAULT_RATE
from strikepoint.shots.clocks import clock_names
from strikepoint.sources.reading import Reading, Sources, bundles


class _OneSignal(Reading):
    def __init__(self, sources: Sources, signals: str | Path | None, name: str) -> None:
        super().__init__(sources, DEFAULT_RATE, signals, None)
        self.name = name
        self.others: dict[str, None] = {}

    def _aligned(self, parts: dict[Path, xr.Dataset], number: int, several: bool) -> xr.Dataset:
        """Not aligned at all, and empty if the shot lacks the signal."""
        self.others |= dict.fromkeys(str(name) for part in parts.values() for name in part.data_vars)
        holders = [path for path, part in parts.items() if self.name in part.data_vars]
        if len(holders) > 1:
            raise InputError(f"{listing(holders)} are all shot {number} and all hold '{self.name}'. Give only one.")
        shot = xr.Dataset()
        for path in holders:
            with concerning(path):
                shot = parts[path].set_coords(list(clock_names(parts[path]).values()))[[self.name]]
            shot.encoding = {"source": f"{path}, shot {number}" if several else str(path)}
        shot.attrs = {"shot": number}
        return shot


def read_signal(sources: Sources, name: str, *, signals: str | Path | None = None) -> Iterator[xr.Dataset]:
    """The shots that have the signal, numbered and named as `read_shots` does it."""
    reading = _OneSignal(sources, signals, name)
    groups = bundles({path: reading.numbers_in(path) for path in reading.files})
    numbers, lacking = [], []
    for bundle in track(groups, "Reading shots") if len(groups) > 1 else groups:
        for shot in reading.shots(bundle):
            numbers.append(shot.attrs["shot"])
            if name in shot.data_vars:
                yield shot
            else:
                lacking.append(numbers[-1])
    if lacking == numbers:
        raise InputError(f"no shot has a signal '{name}'. Name it with --target, from: {listing(reading.others)}.")
    if lacking:
        notices.warning("Left out, as they have no '%s': shots %s", name, listing(lacking))
    reading.report(numbers)
