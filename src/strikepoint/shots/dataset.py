"""A folder of `<shot>.nc` files with one manifest."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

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
        return " and ".join(f"simulated ({device})" if device else "real (imported)" for device in devices)


def open_dataset(dataset: str | Path | Dataset) -> Dataset:
    return dataset if isinstance(dataset, Dataset) else Dataset(dataset)


def write_dataset(shots: Iterable[xr.Dataset], out: str | Path, rate: float) -> Dataset:
    """Store aligned shots, each with a `shot` attribute, as a new dataset. Nothing is left if one fails."""
    signals: dict[str, Signal] = {}
    records: dict[int, ShotRecord] = {}
    having: dict[str, set[int]] = defaultdict(set)
    with new_folder(Path(out)) as folder:
        for given in shots:
            with concerning(given.encoding.get("source", f"shot {given.attrs['shot']}")):
                shot = _in_dataset_units(given, signals)
                record = ShotRecord.of(shot)
                if record.shot in records:
                    raise InputError(f"shot {record.shot} comes twice. Give each shot its own number.")
                write_shot(shot, folder / f"{record.shot}.nc")
            records[record.shot] = record
            for name in map(str, shot.data_vars):
                if not np.isnan(shot.variables[name].to_numpy()).all():
                    having[name].add(record.shot)
        if not records:
            raise InputError(f"there is no shot to write to {out}. Give at least one.")
        manifest = Manifest(
            rate=rate,
            signals=list(signals.values()),
            shots=[records[number] for number in sorted(records)],
            lacking={name: lacking for name in signals if (lacking := sorted(records.keys() - having[name]))},
        )
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return Dataset(out)


def _in_dataset_units(shot: xr.Dataset, signals: dict[str, Signal]) -> xr.Dataset:
    """Convert each signal to the unit that it first came in, and add new ones to `signals`."""
    shot = shot.copy()
    for name in map(str, list(shot.data_vars)):
        given = Signal.of(shot, name)
        known = signals.setdefault(name, given)
        if bool(known.unit) != bool(given.unit):
            notices.warning(
                "Some shots state no unit for %s, and are taken to be in %s.", name, known.unit or given.unit
            )
        if not known.unit and given.unit:
            known = signals[name] = known.model_copy(update={"unit": given.unit})
        variable = shot.variables[name]
        with concerning(f"signal '{name}'"):
            variable.values = convert(variable.to_numpy(), given.unit, known.unit)
        variable.attrs = {
            **variable.attrs,
            **{key: value for key, value in {"units": known.unit, "group": known.group}.items() if value},
            "role": known.role,
        }
    return shot
