"""One shot in one netCDF file, with any name allowed."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import xarray as xr

from strikepoint.errors import InputError

_ESCAPED = "escaped_names"
_CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02")
_FORBIDDEN = re.compile(r"[/\x00-\x1f\x7f]|^[^\w\x80-\U0010ffff]| $")
_LONGEST_NAME = 255


def _renamed(shot: xr.Dataset, rename: Callable[[str], str]) -> xr.Dataset:
    names = {name: rename(str(name)) for name in (*shot.variables, *shot.dims)}
    return shot.rename({name: new for name, new in names.items() if new != name})


def _needs_escape(name: str, listed: bool) -> bool:
    # netCDF composes accents, and lists extra coordinates in one attribute, separated by spaces.
    altered = not unicodedata.is_normalized("NFC", name) or (listed and name.split() != [name])
    return altered or _FORBIDDEN.search(name) is not None


def _escape(name: str, listed: bool) -> str:
    if not _needs_escape(name, listed) and "%" not in name and not name.startswith("_"):
        return name
    escaped = quote(name, safe="")
    return escaped if escaped[0].isalnum() else f"_{escaped}"


def with_typed_names(shot: xr.Dataset) -> xr.Dataset:
    """Undo the escapes of `write_shot`, also for a file that xarray opened directly."""
    if _ESCAPED not in shot.attrs:
        return shot
    shot = _renamed(shot, lambda name: unquote(name.removeprefix("_")))
    del shot.attrs[_ESCAPED]
    return shot


def write_shot(shot: xr.Dataset, path: Path) -> None:
    listed = {str(name) for name in shot.coords if name not in shot.dims}
    if any(_needs_escape(name, name in listed) for name in map(str, (*shot.variables, *shot.dims))):
        shot = _renamed(shot, lambda name: _escape(name, name in listed)).assign_attrs({_ESCAPED: 1})
    if too_long := [name for name in map(str, shot.variables) if len(name.encode()) > _LONGEST_NAME]:
        raise InputError(f"the name '{unquote(too_long[0])}' is too long for netCDF. Shorten it with --signals.")
    shot.to_netcdf(path, engine="netcdf4")


@contextmanager
def reading_as(file_format: str) -> Iterator[None]:
    """Turn a library's failure to read a file into one message."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:  # Each codec and parser fails on damaged bytes with types of its own.
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(
            f"it cannot be read as {file_format} ({cause}). It may be cut short or damaged: copy or export it again."
        ) from error


@contextmanager
def open_groups(path: Path) -> Iterator[dict[str, xr.Dataset]]:
    """A netCDF file's groups, not yet loaded, with times as plain numbers and names as they were typed."""
    with reading_as("netCDF"), ExitStack() as stack:
        with path.open("rb") as file:
            classic = file.read(4) in _CLASSIC_SIGNATURES
        if classic:
            # The netCDF library pads a classic file that is cut short with zeros; SciPy notices.
            file = stack.enter_context(path.open("rb"))
            groups = {"/": xr.open_dataset(file, engine="scipy", decode_times=False, decode_timedelta=False)}
        else:
            groups = xr.open_groups(path, engine="netcdf4", decode_times=False, decode_timedelta=False)
        for group in groups.values():
            stack.enter_context(group)
        groups["/"] = with_typed_names(groups["/"])
        yield groups


def read_shot(path: Path) -> xr.Dataset:
    """Load a file that `write_shot` wrote."""
    with open_groups(path) as groups:
        return groups["/"].load()
