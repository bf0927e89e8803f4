"""Shots in netCDF files, with or without groups."""

from pathlib import Path

import h5py
import xarray as xr

from strikepoint.errors import concerning
from strikepoint.shots.files import ESCAPED, open_groups
from strikepoint.sources.groups import flatten
from strikepoint.sources.names import Wanted, everything, is_shot_name


def read(path: Path, wanted: Wanted) -> xr.Dataset:
    if wanted is not everything and not _may_have(path, wanted):
        return xr.Dataset()
    with concerning(path), open_groups(path) as groups:
        return flatten(groups, wanted)


def _may_have(path: Path, wanted: Wanted) -> bool:
    """HDF5 lists a plain file's names in a tenth of the time that the netCDF library takes to open it."""
    try:
        with h5py.File(path) as file:
            names = list(file)
            if any(map(wanted, names)) or any(map(is_shot_name, [*names, *file.attrs])) or ESCAPED in file.attrs:
                return True
            return any(h5py.h5o.get_info(file.id, name.encode()).type == h5py.h5o.TYPE_GROUP for name in names)
    except (OSError, RuntimeError, KeyError):  # Classic or damaged.
        return True
