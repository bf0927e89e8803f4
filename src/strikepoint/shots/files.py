"""One shot in one netCDF file, with any name allowed."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote

import xarray as xr

from strikepoint.errors import InputError

_ESCAPED = "escaped_names"
_CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02")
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
            f"it cannot be read as {file_format} ({cause}). "
            "It may be cut short or damaged: copy or export it again."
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
        if groups["/"].attrs.pop(_ESCAPED, False):
            groups["/"] = _renamed(groups["/"], lambda name: unquote(name.removeprefix("_")))
        yield groups


def read_shot(path: Path) -> xr.Dataset:
    """Load a file that `write_shot` wrote."""
    with open_groups(path) as groups:
        return groups["/"].load()
