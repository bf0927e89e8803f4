"""Starting a command, beside importing what it must not wait for or cannot do without."""

from collections.abc import Callable
from pathlib import Path

from rows import OUT, Row, Sides, python_command, shared, strikepoint_command


def helping(*command: str) -> Callable[[int, Path], Sides]:
    return lambda scale, folder: Sides(strikepoint_command(*command, "--help"), python_command("import torch"))


def one_shot(*typed: str) -> Callable[[int, Path], Sides]:
    """A command on one short shot, so that nearly all of its time is its start and end."""

    def prepare(scale: int, folder: Path) -> Sides:
        import strikepoint

        dataset = shared("one-mast-shot", lambda path: strikepoint.simulate("mast", 1, path))
        arguments = [word.replace("{dataset}", str(dataset)) for word in typed]
        return Sides(strikepoint_command(*arguments), python_command("import xarray, netCDF4, pydantic, typer"))

    return prepare


LIBRARIES = "importing xarray, netCDF4, pydantic and Typer"
ROWS = [
    Row("--help", "command", "importing torch", "floor", helping(), target=0.4, scales=(1,)),
    Row("the longest --help, compare's", "command", "importing torch", "floor", helping("compare"), 0.4, (1,)),
    Row("start of inspect", "command", LIBRARIES, "floor", one_shot("inspect", "{dataset}"), scales=(1,)),
    Row("start of import", "command", LIBRARIES, "floor", one_shot("import", "{dataset}", "--out", OUT), scales=(1,)),
]
