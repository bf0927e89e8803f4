"""From sources to aligned shots, and on to a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import xarray as xr

from strikepoint.atomic import require_unused
from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.progress import track
from strikepoint.shots.alignment import DEFAULT_RATE, align, require_possible_rate
from strikepoint.shots.dataset import Dataset, write_dataset
from strikepoint.shots.files import read_shot
from strikepoint.sources.discovery import find_files, is_dataset_file
from strikepoint.sources.events import Events
from strikepoint.sources.formats import read_file
from strikepoint.sources.joining import joined
from strikepoint.sources.long_format import widened
from strikepoint.sources.names import Wanted, everything, is_shot_name
from strikepoint.sources.numbering import Selection, cut_out, number_in_name, stated_shots
from strikepoint.sources.quench_labels import with_derived_endings
from strikepoint.sources.signal_file import SignalFile

Sources = str | Path | Sequence[str | Path]


def read_shots(
    sources: Sources,
    *,
    rate: float = DEFAULT_RATE,
    signals: str | Path | None = None,
    events: str | Path | None = None,
    show_progress: bool = False,
) -> Iterator[xr.Dataset]:
    """Read the shots of files, zarr stores, folders and datasets one by one, aligned at `rate`.

    Each has its number in `attrs["shot"]` and its file in `encoding["source"]`.
    """
    return _Reading(sources, rate, signals, events).shots(show_progress)


def import_shots(
    sources: Sources,
    out: str | Path,
    *,
    rate: float = DEFAULT_RATE,
    signals: str | Path | None = None,
    events: str | Path | None = None,
) -> Dataset:
    """Write the shots that `read_shots` gives as the new dataset `out`, whole or not at all.

    Without `events`, endings that are unknown are derived from the plasma current where it shows them clearly.
    """
    require_unused(Path(out))
    shots = _Reading(sources, rate, signals, events).shots(show_progress=True)
    return write_dataset(shots if events else with_derived_endings(shots), out, rate)


class _Reading:
    def __init__(self, sources: Sources, rate: float, signals: str | Path | None, events: str | Path | None) -> None:
        require_possible_rate(rate)
        self.rate = rate
        self.spellings: dict[str, set[str]] = {}
        self.signals = SignalFile(signals)
        self.events = Events.read(Path(events)) if events else None
        given = [sources] if isinstance(sources, str | Path) else sources
        self.files = find_files(given, self.events.path if self.events else None, self.signals)

    def shots(self, show_progress: bool) -> Iterator[xr.Dataset]:
        def files(description: str) -> Iterable[Path]:
            return track(self.files, description) if show_progress and len(self.files) > 1 else self.files

        # A first look at the shot numbers alone tells which files join, so that only those share memory.
        holders: dict[int, list[Path]] = {}
        contents: dict[Path, list[int]] = {}
        opened: dict[Path, tuple[xr.Dataset, dict[int, Selection]]] = {}
        for path in files("Finding shots"):
            if len(self.files) == 1:
                opened[path] = self._open(path, everything)
            contents[path] = list((opened.get(path) or self._open(path, self._numbers_shots))[1])
            for number in contents[path]:
                holders.setdefault(number, []).append(path)

        for path in files("Reading shots"):
            for number in [number for number in contents[path] if holders[number][0] == path]:
                parts = {}
                for holder in holders[number]:
                    raw, selections = opened[holder] = opened.get(holder) or self._open(holder, everything)
                    with concerning(holder):
                        parts[holder] = self._part(holder, raw, selections.pop(number))
                    if not selections:
                        del opened[holder]
                yield self._aligned(parts, number, several=len(contents[path]) > 1)
        self.signals.report_unmatched()
        if self.events:
            self.events.report_unlisted(list(holders))

    def _numbers_shots(self, name: str) -> bool:
        return is_shot_name(self.signals.new_name(name))

    def _open(self, path: Path, wanted: Wanted) -> tuple[xr.Dataset, dict[int, Selection]]:
        """A file's variables under their new names, and where each of its shots lies in them."""
        if is_dataset_file(path):
            with concerning(path):
                raw = read_shot(path) if wanted is everything else xr.Dataset()
                return self.signals.apply(raw), {int(path.stem): {}}
        raw = read_file(path, wanted)
        with concerning(path):
            raw = self.signals.apply(raw)
            return raw, stated_shots(raw) or {self._number_from_name(path): {}}

    def _number_from_name(self, path: Path) -> int:
        if (number := number_in_name(path)) is not None:
            return number
        if len(self.files) > 1:
            raise InputError("it has no shot number. End its name with the number, or add a shot column.")
        notices.warning("%s has no shot number in it or in its name, and is taken as shot 0.", path)
        return 0

    def _part(self, path: Path, raw: xr.Dataset, selection: Selection) -> xr.Dataset:
        if is_dataset_file(path):
            return raw
        part = cut_out(raw, selection)
        # The signals of a long table have names to match only once it is widened.
        return part if (wide := widened(part)) is part else self.signals.apply(wide)

    def _aligned(self, parts: dict[Path, xr.Dataset], number: int, several: bool) -> xr.Dataset:
        raw, source = joined(parts, number), listing(parts)
        with concerning(f"{source}, shot {number}" if several else source):
            shot = align(raw, self.rate, keep_even_clock=all(map(is_dataset_file, parts)))
        shot.attrs["shot"] = number
        shot.encoding["source"] = source
        if self.events:
            self.events.label(shot)
        self._compare_spellings(set(map(str, shot.data_vars)))
        return shot

    def _compare_spellings(self, names: set[str]) -> None:
        for name in names:
            earlier = self.spellings.setdefault(name.lower(), set())
            if name not in earlier and earlier - names:
                notices.warning(
                    "%s are kept as different signals. If they are one, give them one name with --signals.",
                    " and ".join(sorted(earlier | {name})),
                )
            earlier.add(name)
