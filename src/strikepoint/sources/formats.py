"""Which reader takes which file.

A reader is a module of this package with `read(path, wanted) -> xr.Dataset`. It returns the file's variables
whose names are wanted, on whatever clocks they have and with all their shots, and its errors name the file.
Readers are imported on first use, so nobody needs the library of a format that they do not read.
"""

from importlib import import_module
from pathlib import Path

import xarray as xr

from strikepoint.errors import InputError, listing
from strikepoint.sources.names import Wanted

_SUFFIXES = {
    "delimited": (".csv", ".tsv", ".tab", ".txt", ".dat"),
    "parquet": (".parquet", ".pq"),
    "netcdf": (".nc", ".nc4", ".cdf", ".netcdf"),
    "zarr_stores": (".zarr",),
}
_READERS = {suffix: reader for reader, suffixes in _SUFFIXES.items() for suffix in suffixes}


def reader_of(path: Path) -> str | None:
    if path.is_dir():
        marked = any((path / marker).is_file() for marker in (".zgroup", "zarr.json"))
        return "zarr_stores" if marked or path.suffix.lower() == ".zarr" else None
    return _READERS.get(path.suffix.lower())


def known_formats() -> str:
    return listing(_READERS, most=len(_READERS))


def read_file(path: Path, wanted: Wanted) -> xr.Dataset:
    if (reader := reader_of(path)) is None:
        raise InputError(f"{path}: its format is not known. Save it as one of {known_formats()}.")
    raw: xr.Dataset = import_module(f"strikepoint.sources.{reader}").read(path, wanted)
    return raw
