"""Shots in zarr stores of format 2 or 3, as FAIR-MAST publishes them."""

from pathlib import Path

import xarray as xr

from strikepoint.errors import concerning
from strikepoint.shots.files import reading_as
from strikepoint.sources.fair_mast import corrected
from strikepoint.sources.groups import flatten
from strikepoint.sources.names import Wanted


def read(path: Path, wanted: Wanted) -> xr.Dataset:
    with concerning(path), reading_as("a zarr store"):
        # Consolidated metadata can be absent or out of date, and saves little on a local disk.
        groups = xr.open_groups(
            path, engine="zarr", consolidated=False, mask_and_scale=False, decode_times=False, decode_timedelta=False
        )
        for place, group in groups.items():
            for name, variable in group.variables.items():
                if variable.ndim <= 2:
                    _require_whole_chunks(path / place.strip("/") / str(name), variable)
        return corrected(flatten({place: _decoded(group) for place, group in groups.items()}, wanted))


def _require_whole_chunks(folder: Path, variable: xr.Variable) -> None:
    """Blosc decodes a chunk that is cut short into wrong numbers, though its header gives its length."""
    compressors = variable.encoding.get("compressors") or [None]
    if "Blosc" not in type(compressors[-1]).__name__ or variable.encoding.get("shards"):
        return
    for chunk in folder.rglob("[0-9c]*"):
        if chunk.is_file():
            with chunk.open("rb") as file:
                stated = int.from_bytes(file.read(16)[12:], "little")
            if not 16 <= stated <= chunk.stat().st_size:
                raise ValueError(f"a chunk of {folder.name} is incomplete")


def _decoded(group: xr.Dataset) -> xr.Dataset:
    for variable in group.variables.values():
        # Zero is zarr's default fill value, so it does not mean that a zero is missing.
        if variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    # A store lists its arrays in no fixed order.
    ordered = group[sorted(group.variables, key=str)]
    return xr.decode_cf(ordered, decode_times=False, decode_timedelta=False)
