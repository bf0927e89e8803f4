"""A folder of `<shot>.nc` files with one manifest."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import xarray as xr
from pydantic import Field

from strikepoint.atomic import new_folder
from strikepoint.errors import InputError, concerning, notices
from strikepoint.settings import Settings, read_versioned
from strikepoint.shots.files import read_shot, write_shot
from strikepoint.shots.signals import Signal
from strikepoint.shots.units import convert

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class ShotRecord(Settings):
    shot: int
    steps: int
    start: float
    end: float
    simulated: str = ""
    """The simulated device, or empty for an imported shot."""
    disruption_source: str = ""
    """Who says how the shot ended. Empty means unknown, which is not the same as healthy."""
    disruption_time: float | None = None
    fingerprint: str

    @property
    def ending_known(self) -> bool:
        return bool(self.disruption_source) or self.disruption_time is not None

    @classmethod
    def of(cls, shot: xr.Dataset) -> "ShotRecord":
        digest = hashlib.sha256()
        for name in ["time", *sorted(map(str, shot.data_vars))]:
            digest.update(name.encode())
            digest.update(shot.variables[name].to_numpy().tobytes())
        times = shot.variables["time"].to_numpy()
        disruption = float(shot.attrs.get("disruption_time", math.nan))
        return cls(
            shot=int(shot.attrs["shot"]),
            steps=len(times),
            start=times[0],
            end=times[-1],
            simulated=shot.attrs.get("simulated", ""),
            disruption_source=shot.attrs.get("disruption_source", ""),
            disruption_time=None if math.isnan(disruption) else disruption,
            fingerprint=digest.hexdigest()[:16],
        )


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    rate: float
    signals: list[Signal]
    shots: list[ShotRecord]
    lacking: dict[str, list[int]] = Field(default_factory=dict)
    """For each signal, the shots that have no value of it."""


def origin_of(simulated: object) -> str:
    """From a shot's attribute of that name, for the caption of any figure."""
    return f"simulated ({simulated})" if simulated else "real (imported)"


class Dataset:
    """Shots by number, each read from disk only when asked for."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / MANIFEST).is_file():
            cause = f"has no {MANIFEST}, so it is not a dataset" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {cause}. Make a dataset with `strikepoint import` or `simulate`.")
        manifest = read_versioned(self.path / MANIFEST, Manifest, FORMAT_VERSION)
        self.rate = manifest.rate
        self.signals = {signal.name: signal for signal in manifest.signals}
        self.records = {record.shot: record for record in manifest.shots}
        self._lacking = manifest.lacking

    def __getstate__(self) -> dict[str, object]:
        """A worker has a working folder of its own."""
        return {**vars(self), "path": self.path.absolute()}

    @property
    def shots(self) -> list[int]:
        return list(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, shot: int) -> xr.Dataset:
        if shot not in self.records:
            raise InputError(f"{self.path} has no shot {shot}. `strikepoint inspect` lists its shots.")
        with concerning(self.file(shot)):
            return read_shot(self.file(shot))

    def __iter__(self) -> Iterator[xr.Dataset]:
        return (self[shot] for shot in self.records)

    def shots_with(self, signal: str) -> list[int]:
        """The shots that have at least one value of a signal."""
        lacking = set(self._lacking.get(signal, []))
        return [shot for shot in self.records if signal in self.signals and shot not in lacking]

    def file(self, shot: int) -> Path:
        return self.path / f"{shot}.nc"

    def origin(self, shots: Iterable[int]) -> str:
        """Whether those shots are simulated or were imported, for the caption of any figure."""
        devices = sorted({self.records[shot].simulated for shot in shots})
        return " and ".join(map(origin_of, devices))

    def signs(self, shot: int) -> set[str]:
        """By which a shot is known again: its contents, and its number among shots of the same origin."""
        return {self.records[shot].fingerprint, f"{self.origin([shot])} {shot}"}


def open_dataset(dataset: str | Path | Dataset) -> Dataset:
    return dataset if isinstance(dataset, Dataset) else Dataset(dataset)


class Staged(NamedTuple):
    """A shot that lies ready for a new dataset, still in its own units."""

    path: Path
    record: ShotRecord
    signals: list[Signal]
    having: set[str]
    source: str


def write_dataset(shots: Iterable[xr.Dataset], out: str | Path, rate: float) -> Dataset:
    """Store aligned shots, each with a `shot` attribute, as a new dataset. Nothing is left if one fails."""
    with new_dataset(Path(out)) as (folder, scratch):
        complete((stage(shot, scratch) for shot in shots), folder, rate)
    return Dataset(out)


@contextmanager
def new_dataset(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the folder to `complete`, and one to `stage` shots in."""
    with new_folder(out) as folder, TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        yield folder, Path(scratch)


def stage(shot: xr.Dataset, scratch: Path) -> Staged:
    """Any process can do it. The name is new each time, so that a repeat cannot undo what `complete` has done."""
    path = scratch / f"{uuid4().hex}.nc"
    source = shot.encoding.get("source", f"shot {shot.attrs['shot']}")
    with concerning(source):
        signals = [Signal.of(shot, str(name)) for name in shot.data_vars]
        having = {signal.name for signal in signals if not np.isnan(shot.variables[signal.name].to_numpy()).all()}
        return Staged(path, _write_as(shot, signals, signals, path), signals, having, source)


def complete(shots: Iterable[Staged], folder: Path, rate: float) -> None:
    """Give each signal the unit that it first came in, and write the manifest."""
    signals: dict[str, Signal] = {}
    records: dict[int, ShotRecord] = {}
    having: dict[str, set[int]] = defaultdict(set)
    for path, record, given, names, source in shots:
        with concerning(source):
            if record.shot in records:
                raise InputError(f"shot {record.shot} comes twice. Give each shot its own number.")
            known = [_as_first_met(signal, signals) for signal in given]
            if list(map(_attributes, known)) != list(map(_attributes, given)):
                record = _write_as(read_shot(path), given, known, path)
        path.rename(folder / f"{record.shot}.nc")
        records[record.shot] = record
        for name in names:
            having[name].add(record.shot)
    if not records:
        raise InputError("there is no shot to write. Give at least one.")
    manifest = Manifest(
        rate=rate,
        signals=list(signals.values()),
        shots=[records[number] for number in sorted(records)],
        lacking={name: lacking for name in signals if (lacking := sorted(records.keys() - having[name]))},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def _as_first_met(given: Signal, signals: dict[str, Signal]) -> Signal:
    """A new signal is added to `signals`."""
    known = signals.setdefault(given.name, given)
    if bool(known.unit) != bool(given.unit):
        unit = known.unit or given.unit
        notices.warning("Some shots state no unit for %s, and are taken to be in %s.", given.name, unit)
        known = signals[given.name] = known.model_copy(update={"unit": unit})
    return known


def _attributes(signal: Signal) -> dict[str, str]:
    return {
        key: value for key, value in {"units": signal.unit, "group": signal.group, "role": signal.role}.items() if value
    }


def _write_as(shot: xr.Dataset, given: list[Signal], wanted: list[Signal], path: Path) -> ShotRecord:
    shot = shot.copy()
    for own, known in zip(given, wanted, strict=True):
        variable = shot.variables[own.name]
        with concerning(f"signal '{own.name}'"):
            variable.values = convert(variable.to_numpy(), own.unit, known.unit)
        variable.attrs = {**variable.attrs, **_attributes(known)}
    write_shot(shot, path)
    return ShotRecord.of(shot)
