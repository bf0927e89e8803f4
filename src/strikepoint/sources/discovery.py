"""From the sources that a user names to the files that hold shots."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from strikepoint.errors import InputError, listing, notices
from strikepoint.shots.clocks import is_clock_name
from strikepoint.shots.dataset import MANIFEST, Dataset
from strikepoint.sources.events import is_events_header
from strikepoint.sources.formats import known_formats, reader_of
from strikepoint.sources.names import split_header
from strikepoint.sources.signal_file import SignalFile

_NEVER_DATA = re.compile(r"[._~].*|(readme|licen[cs]e|copying|notice|changelog|citation)(?![a-z]).*", re.I)
_OFTEN_PROSE = (".txt", ".dat")


def is_dataset_file(path: Path) -> bool:
    return re.fullmatch(r"-?\d+\.nc", path.name) is not None and (path.parent / MANIFEST).is_file()


def find_files(sources: Iterable[str | Path], events: Path | None, signals: SignalFile) -> list[Path]:
    """Each file or store once, in the order given and sorted within a folder."""
    files: dict[Path, Path] = {}
    companions = {path.resolve() for path in (events, signals.path) if path}
    for source in sources:
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"{source} does not exist. Give the path of a file, a folder or a dataset.")
        found = [path]
        if path.is_dir() and not reader_of(path):
            passed_over: list[Path] = []
            inside = (file for file in _walk(path, set()) if file.resolve() not in companions)
            found = [file for file in inside if _may_hold_shots(file, signals, passed_over)]
            if not found:
                raise InputError(f"{path} holds no shot file. Shots are read from {known_formats()}.")
            if passed_over:
                names = (file.relative_to(path) for file in passed_over)
                notices.warning("Passed over in %s, as not shot files: %s", path, listing(names))
        for file in found:
            files.setdefault(file.resolve(), file)
    if not (shot_files := [file for resolved, file in files.items() if resolved not in companions]):
        raise InputError("there is no source of shots. Give at least one file, folder or dataset.")
    return shot_files


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    if (folder / MANIFEST).is_file():
        dataset = Dataset(folder)
        yield from map(dataset.file, dataset.shots)
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from error
    for path in entries:
        if not _NEVER_DATA.fullmatch(path.name):
            yield from _walk(path, visited) if path.is_dir() and not reader_of(path) else [path]


def _may_hold_shots(path: Path, signals: SignalFile, passed_over: list[Path]) -> bool:
    reader = reader_of(path)
    if reader == "delimited":
        from strikepoint.sources.text_tables import read_text_header

        try:
            header = read_text_header(path)
        except InputError:
            header = []  # A table that is a shot's is read later, and fails then with the same message.
        if is_events_header(header):
            notices.warning("%s lists events and is not used. Pass it with --events to label the shots.", path)
            return False
        timed = any(is_clock_name(signals.new_name(split_header(cell)[0])) for cell in header)
        if not timed and path.suffix.lower() in _OFTEN_PROSE:
            reader = None
    if not reader:
        passed_over.append(path)
    return reader is not None
