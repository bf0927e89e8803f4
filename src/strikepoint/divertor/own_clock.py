"""The shots of files as they were saved. `import` would move them to one even clock, and refuse those without time."""

from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from strikepoint.errors import concerning
from strikepoint.shots.files import read_shot
from strikepoint.sources.discovery import is_dataset_file
from strikepoint.sources.formats import read_file
from strikepoint.sources.names import everything
from strikepoint.sources.numbering import Selection, cut_out, number_in_name, stated_shots
from strikepoint.sources.signal_file import SignalFile


def unaligned_shots(path: Path, signals: SignalFile) -> Iterator[xr.Dataset]:
    """Each has its number in `attrs["shot"]`, if the file or its name gives one."""
    raw = None if is_dataset_file(path) else read_file(path, everything)
    with concerning(path):
        raw = signals.apply(read_shot(path) if raw is None else raw)
        for number, selection in stated_shots(raw).items() or [(number_in_name(path), Selection())]:
            shot = cut_out(raw, selection) if selection else raw
            yield shot if number is None else shot.assign_attrs(shot=number)
