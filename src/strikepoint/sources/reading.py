"""From files to aligned shots. Files that hold parts of the same shots are read together, and apart from the rest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import xarray as xr

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.shots.alignment import align, require_possible_rate
from strikepoint.shots.clocks import is_clock_name
from strikepoint.shots.files import read_shot
from strikepoint.sources.choice import Choice
from strikepoint.sources.discovery import find_files, is_dataset_file
from strikepoint.sources.events import Events
from strikepoint.sources.joining import joined
from strikepoint.sources.long_format import widened
from strikepoint.sources.names import Wanted, everything, is_shot_name
from strikepoint.sources.numbering import Selection, cut_out, number_in_name, stated_shots
from strikepoint.sources.remote import fetch, scheme_of
from strikepoint.sources.shot_file import ShotFile
from strikepoint.sources.signal_file import SignalFile

Sources = str | Path | Sequence[str | Path]
Bundle = dict[ShotFile, list[int]]
"""Files with the numbers of their shots."""


def _holders(files: Bundle) -> dict[int, list[ShotFile]]:
    holders = defaultdict(list)
    for path, numbers in files.items():
        for number in numbers:
            holders[number].append(path)
    return holders


def bundles(files: Bundle) -> list[Bundle]:
    """The sets of files that are linked by shared shots, in the files' order."""
    holders, found = _holders(files), []
    places = {path: place for place, path in enumerate(files)}
    waiting = set(files)
    for first in files:
        if first in waiting:
            waiting.remove(first)
            linked = [first]
            for path in linked:
                further = {other for number in files[path] for other in holders.pop(number, ())} & waiting
                linked += further
                waiting -= further
            found.append({path: files[path] for path in sorted(linked, key=places.__getitem__)})
    return found


class Reading:
    def __init__(
        self,
        sources: Sources,
        rate: float,
        signals: str | Path | None,
        events: str | Path | None,
        anywhere: bool = False,
        only: Iterable[str] | None = None,
    ) -> None:
        """With `anywhere`, paths hold in any working folder."""
        require_possible_rate(rate)
        self.rate = rate
        self.spellings: dict[str, set[str]] = {}
        self.signals = SignalFile(signals)
        self.events = Events.read(Path(events)) if events else None
        given = [sources] if isinstance(sources, str | Path) else sources
        self.choice = Choice(only, self.signals)
        remote = [str(source) for source in given if scheme_of(source)]
        local = [source for source in given if not scheme_of(source)]
        paths = (
            find_files(local, self.events.path if self.events else None, self.signals) if local or not remote else []
        )
        self.files = [ShotFile(path.absolute() if anywhere else path) for path in paths] + fetch(remote, self.choice)

    def numbers_in(self, path: ShotFile, alone_too: bool = False) -> list[int]:
        """A first look tells which files join, so that only those share memory. A lone file needs none."""
        return list(self._open(path, self._numbers_shots)[1]) if alone_too or len(self.files) > 1 else []

    def shots(self, bundle: Bundle) -> Iterator[xr.Dataset]:
        opened: dict[ShotFile, tuple[xr.Dataset, dict[int, Selection]]] = {}
        if len(bundle) == 1:
            opened = {path: self._open(path, everything) for path in bundle}
            bundle = {path: list(selections) for path, (_, selections) in opened.items()}
        for number, paths in _holders(bundle).items():
            parts = {}
            for path in paths:
                raw, selections = opened[path] = opened.get(path) or self._open(path, everything)
                with concerning(path):
                    parts[path] = self._part(path, raw, selections.pop(number))
                if not selections:
                    del opened[path]
            yield self._aligned(parts, number, several=len(bundle[paths[0]]) > 1)

    def parts_of(self, path: ShotFile, numbered: bool) -> Iterator[tuple[int | None, xr.Dataset]]:
        """The shots of one file, neither joined nor aligned. Unless `numbered`, one may have no number."""
        raw, stated = self._read(path, everything)
        with concerning(path):
            alone = None if stated else self._number_from_name(path) if numbered else number_in_name(path.path)
            for number, selection in stated.items() or [(alone, Selection())]:
                timed = any(map(is_clock_name, map(str, raw.variables)))
                yield number, self._part(path, raw, selection) if timed or selection else raw

    def report(self, numbers: list[int]) -> None:
        """Once all is read."""
        self.signals.report_unmatched()
        if self.events:
            self.events.report_unlisted(numbers)

    def _numbers_shots(self, name: str) -> bool:
        return is_shot_name(self.signals.new_name(name))

    def _read(self, path: ShotFile, wanted: Wanted) -> tuple[xr.Dataset, dict[int, Selection]]:
        """A file's variables under their new names, and where each shot that it states lies in them."""
        if is_dataset_file(path.path):
            with concerning(path):
                raw = read_shot(path.path) if wanted is everything else xr.Dataset()
                return self.signals.apply(raw), {int(path.path.stem): {}}
        raw = path.reader(path.path, wanted)
        with concerning(path):
            raw = self.signals.apply(raw)
            return raw, stated_shots(raw)

    def _open(self, path: ShotFile, wanted: Wanted) -> tuple[xr.Dataset, dict[int, Selection]]:
        raw, stated = self._read(path, wanted)
        with concerning(path):
            return raw, stated or {self._number_from_name(path): {}}

    def _number_from_name(self, path: ShotFile) -> int:
        if (number := number_in_name(path.path)) is not None:
            return number
        if len(self.files) > 1:
            raise InputError("it has no shot number. End its name with the number, or add a shot column.")
        notices.warning("%s has no shot number in it or in its name, and is taken as shot 0.", path)
        return 0

    def _part(self, path: ShotFile, raw: xr.Dataset, selection: Selection) -> xr.Dataset:
        if is_dataset_file(path.path):
            return raw
        part = cut_out(raw, selection)
        # The signals of a long table have names to match only once it is widened.
        return part if (wide := widened(part)) is part else self.signals.apply(wide)

    def _aligned(self, parts: dict[ShotFile, xr.Dataset], number: int, several: bool) -> xr.Dataset:
        raw, source = joined(parts, number), listing(parts)
        with concerning(f"{source}, shot {number}" if several else source):
            shot = align(raw, self.rate, keep_even_clock=all(is_dataset_file(file.path) for file in parts))
        shot.attrs["shot"] = number
        shot.encoding["source"] = source
        if self.events:
            self.events.label(shot)
        return shot

    def compare_spellings(self, signals: Iterable[object]) -> None:
        for name in (names := set(map(str, signals))):
            earlier = self.spellings.setdefault(name.lower(), set())
            if name not in earlier and earlier - names:
                notices.warning(
                    "%s are kept as different signals. If they are one, give them one name with --signals.",
                    " and ".join(sorted(earlier | {name})),
                )
            earlier.add(name)
