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
        groups = xr.open_groups(path, engine="zarr", consolidated=False, decode_cf=False)
        return corrected(flatten({name: _decoded(group) for name, group in groups.items()}, wanted))


def _decoded(group: xr.Dataset) -> xr.Dataset:
    for variable in group.variables.values():
        # Zero is zarr's default fill value, so it does not mean that a zero is missing.
        if variable.attrs.get("_FillValue") == 0:
            del variable.attrs["_FillValue"]
    return xr.decode_cf(group, decode_times=False, decode_timedelta=False)
