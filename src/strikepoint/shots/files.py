"""One shot in one netCDF file, with any name allowed."""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

import xarray as xr

from strikepoint.errors import InputError

_ESCAPED = "escaped_names"
_FORBIDDEN = re.compile(r"[/\x00-\x1f\x7f]|^[^\w\x80-\U0010ffff]| $")
_NEEDS_ESCAPE = re.compile(rf"{_FORBIDDEN.pattern}|%|^_")


def _renamed(shot: xr.Dataset, rename: Callable[[str], str]) -> xr.Dataset:
    names = {name: rename(str(name)) for name in (*shot.variables, *shot.dims)}
    return shot.rename({name: new for name, new in names.items() if new != name})


def _escape(name: str, spaces: bool) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda match: f"%{ord(match[0]):02X}", name)
    # A name cannot start with the escape sign either.
    return "_" * escaped.startswith("%") + (escaped.replace(" ", "%20") if spaces else escaped)


def write_shot(shot: xr.Dataset, path: Path) -> None:
    # netCDF lists extra coordinates in one attribute, separated by spaces.
    listed = {str(name) for name in shot.coords if name not in shot.dims}
    names = map(str, (*shot.variables, *shot.dims))
    if any(_FORBIDDEN.search(name) or (name in listed and " " in name) for name in names):
        shot = _renamed(shot, lambda name: _escape(name, name in listed)).assign_attrs({_ESCAPED: 1})
    shot.to_netcdf(path, engine="netcdf4")


def read_shot(path: Path) -> xr.Dataset:
    """Load a netCDF file whole, with times as plain numbers and names as they were typed."""
    try:
        shot = xr.load_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False)
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"it cannot be read as netCDF ({cause}). It may be cut short or damaged: copy or export it again."
        ) from error
    if shot.attrs.pop(_ESCAPED, False):
        return _renamed(shot, lambda name: unquote(name.removeprefix("_")))
    return shot
