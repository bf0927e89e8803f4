"""From files to aligned shots."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import xarray as xr

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.shots.alignment import align, require_possible_rate
from strikepoint.shots.clocks import is_clock_name
from strikepoint.shots.files import read_shot
from strikepoint.shots.spill import Spill
from strikepoint.sources.bundles import Bundle, bundles, holders_in
from strikepoint.sources.choice import Choice
from strikepoint.sources.discovery import find_files, is_dataset_file
from strikepoint.sources.events import Events
from strikepoint.sources.formats import is_table, read_file, read_pieces
from strikepoint.sources.in_memory import InMemory, raw_of
from strikepoint.sources.joining import joined
from strikepoint.sources.names import Wanted, everything, is_shot_name
from strikepoint.sources.numbering import Selection, cut_out, stated_shots
from strikepoint.sources.own_labels import is_label, labelled
from strikepoint.sources.remote import fetch, scheme_of
from strikepoint.sources.shot_file import ShotFile
from strikepoint.sources.shot_names import number_in_name
from strikepoint.sources.signal_file import SignalFile
from strikepoint.sources.stacking import Stack
from strikepoint.sources.tables.long_format import widened

Source = str | Path | InMemory
Sources = Source | Sequence[Source]
_Parts = dict[int | None, Callable[[], xr.Dataset]]
"""By the number that a file states, if any, a call that cuts that shot out of it."""
_WHOLE: dict[int | None, Selection] = {None: {}}
# At the root, so that no working folder numbers a shot.
_IN_MEMORY = Path("/in memory")


def _held(raw: xr.Dataset, path: Path, wanted: Wanted) -> xr.Dataset:
    return raw


def _file_of(data: InMemory, place: int) -> ShotFile:
    with concerning(origin := f"source {place} (a {type(data).__name__})"):
        return ShotFile(_IN_MEMORY, origin, partial(_held, raw_of(data)))


class Reading:
    def __init__(
        self,
        sources: Sources,
        rate: float,
        signals: str | Path | None,
        events: str | Path | None,
        anywhere: bool = False,
        only: Iterable[str] | None = None,
        needed: Iterable[str] = (),
    ) -> None:
        """With `anywhere`, paths hold in any working folder. `needed` are the signals to fetch from an archive."""
        require_possible_rate(rate)
        self.rate = rate
        self.signals = SignalFile(signals)
        self.events = Events.read(Path(events)) if events else None
        self.choice = Choice(only, self.signals, needed)
        local, remote, held = [], [], []
        for place, source in enumerate(
            [sources] if isinstance(sources, str | Path | xr.Dataset | pd.DataFrame | Mapping) else sources, 1
        ):
            if not isinstance(source, str | Path):
                held.append(_file_of(source, place))
            elif scheme_of(source):
                remote.append(str(source))
            else:
                local.append(Path(source).expanduser().absolute() if anywhere else source)
        if local or not (remote or held):
            held[:0] = find_files(local, self.events.path if self.events else None, self.signals)
        self.files = held + fetch(remote, self.choice)

    def numbers_in(self, file: ShotFile, alone_too: bool = False) -> list[int]:
        """A first look tells which files join, so that only those share memory. A lone file needs none."""
        if len(self.files) == 1 and not alone_too:
            return []
        stated = dict.fromkeys(number for _, shots in self._pieces(file, self._numbers_shots) for number in shots)
        return list(stated) or [self._number_from_name(file)]

    def bundles(self, alone_too: bool = False) -> list[Bundle]:
        return bundles({file: self.numbers_in(file, alone_too) for file in self.files})

    def shots(self, bundle: Bundle, lazily: bool = False) -> Iterator[xr.Dataset]:
        """With `lazily`, the values of a long shot are not loaded."""
        opened: dict[ShotFile, dict[int, Callable[[], xr.Dataset]]] = {}
        if len(bundle) == 1:
            opened = {file: self._numbered_parts(file) for file in bundle}
            bundle = {file: list(parts) for file, parts in opened.items()}
        for number, files in holders_in(bundle).items():
            parts = {}
            for file in files:
                waiting = opened[file] = opened.get(file) or self._numbered_parts(file)
                with concerning(file):
                    parts[file] = waiting.pop(number)()
                if not waiting:
                    del opened[file]
            if parts := {file: part for file, part in parts.items() if part.data_vars or not self.choice.patterns}:
                yield self._aligned(parts, number, several=len(bundle[files[0]]) > 1, lazily=lazily)
            else:
                notices.warning("Shot %s is left out, as it has none of the signals of --only.", number)

    def parts_of(self, file: ShotFile, numbered: bool) -> Iterator[tuple[int | None, xr.Dataset]]:
        """The shots of one file, neither joined nor aligned. Unless `numbered`, one may have no number."""
        parts = self._parts(file, timeless_too=True)
        for number, part in parts.items():
            if number is None:
                number = self._number_from_name(file) if numbered else number_in_name(file.path)
            with concerning(file):
                yield number, part()

    def report(self, numbers: list[int]) -> None:
        """Once all is read."""
        self.signals.report_unmatched()
        self.choice.require_matches()
        if self.events:
            self.events.report_unlisted(numbers)

    def _numbers_shots(self, name: str) -> bool:
        return is_shot_name(self.signals.new_name(name))

    def _is_needed(self, name: str) -> bool:
        new = self.signals.new_name(name)
        return self.choice(name) or is_shot_name(new) or is_label(new) or (new != name and is_clock_name(new))

    def _pieces(self, file: ShotFile, wanted: Wanted) -> Iterator[tuple[xr.Dataset, dict[int, Selection]]]:
        """A file's variables under their new names, and where each shot that it states lies in them."""
        if is_dataset_file(file.path):
            with concerning(file):
                raw = xr.Dataset() if wanted == self._numbers_shots else read_shot(file.path, lazily=True)
                yield self.signals.apply(raw), {int(file.path.stem): {}}
            return
        for raw in read_pieces(file.path, wanted) if file.reader is read_file else [file.reader(file.path, wanted)]:
            with concerning(file):
                named = self.signals.apply(raw)
                stated = stated_shots(named)
            yield named, stated

    def _parts(self, file: ShotFile, timeless_too: bool = False) -> _Parts:
        # Only its contents tell which of a table's columns a signal needs.
        choosing = self.choice.patterns and not is_table(file.path)
        pieces = (
            {number: partial(self._part, file, raw, rows, timeless_too) for number, rows in (stated or _WHOLE).items()}
            for raw, stated in self._pieces(file, self._is_needed if choosing else everything)
        )
        ahead = list(islice(pieces, 2))
        if len(ahead) == 1:
            return {number: partial(self._chosen, file, part) for number, part in ahead[0].items()}
        stacks: dict[int | None, Stack] = defaultdict(partial(Stack, Spill()))
        for piece in chain((ahead.pop(0) for _ in range(2)), pieces):
            with concerning(file):
                for number, part in piece.items():
                    stacks[number].add(part())
        return {number: partial(self._chosen, file, stack.stacked) for number, stack in stacks.items()}

    def _numbered_parts(self, file: ShotFile) -> dict[int, Callable[[], xr.Dataset]]:
        parts = self._parts(file)
        return {self._number_from_name(file) if number is None else number: part for number, part in parts.items()}

    def _number_from_name(self, file: ShotFile) -> int:
        with concerning(file):
            if (number := number_in_name(file.path)) is not None:
                return number
            # The sheets of one workbook are parts of one shot.
            if any(other.path != file.path or (other != file and other.path == _IN_MEMORY) for other in self.files):
                raise InputError("it has no shot number. End its name with the number, or add a shot column.")
        notices.warning("%s has no shot number in it or in its name, and is taken as shot 0.", file)
        return 0

    def _part(self, file: ShotFile, raw: xr.Dataset, selection: Selection, timeless_too: bool) -> xr.Dataset:
        if self.choice.patterns and all(map(is_shot_name, raw.data_vars)):
            return xr.Dataset()
        if timeless_too and not selection and not any(map(is_clock_name, raw.variables)):
            return raw
        if not is_dataset_file(file.path):
            raw = cut_out(raw, selection)
            # The signals of a long table have names to match only once it is widened.
            raw = raw if (wide := widened(raw)) is raw else self.signals.apply(wide)
        return raw

    def _chosen(self, file: ShotFile, part: Callable[[], xr.Dataset]) -> xr.Dataset:
        raw = part()
        return self.choice.narrowed(raw if is_dataset_file(file.path) else labelled(raw))

    def _aligned(self, parts: dict[ShotFile, xr.Dataset], number: int, several: bool, lazily: bool) -> xr.Dataset:
        raw, source = joined(parts, number), listing(parts)
        with concerning(f"{source}, shot {number}" if several else source):
            stored = all(is_dataset_file(file.path) for file in parts)
            shot = align(raw, self.rate, keep_even_clock=stored, lazily=lazily)
        shot.attrs["shot"] = number
        shot.encoding["source"] = source
        if addresses := [file.origin for file in parts if "://" in file.origin]:
            shot.attrs.setdefault("origin", " ".join(addresses))
        if self.events:
            self.events.label(shot)
        return shot
