"""Options that several commands share, and the parsing of lists typed as one word."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from strikepoint.errors import InputError

DatasetPath = Annotated[Path, Argument(metavar="DATASET", help="A folder made by import or simulate.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A folder made by train.")]
Sources = Annotated[
    list[str],
    Argument(metavar="SOURCE...", help="CSV, Parquet, netCDF or zarr; a folder of them; or a dataset."),
]
NewDataset = Annotated[Path, Option(metavar="DATASET", help="The new dataset's folder.")]
SignalsFile = Annotated[Path | None, Option(metavar="YAML", help="New names, units, groups and roles.")]
Seed = Annotated[int, Option(help="Sets all randomness.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone.")]
Report = Annotated[Path | None, Option(metavar="HTML", help="Also write an offline report.")]
Refresh = Annotated[int | None, Option(help="Steps between a window model's passes, if not as trained.")]


def parse_names(typed: str | None) -> list[str] | None:
    return (
        None
        if typed is None
        else [name.strip() for name in next(csv.reader([typed], skipinitialspace=True)) if name.strip()]
    )


def parse_split(typed: str) -> list[float] | Path:
    try:
        return [float(share.strip(" %")) for share in typed.replace("/", ",").split(",")]
    except ValueError:
        return Path(typed)


def parse_warning(typed: str | None) -> list[float] | None:
    try:
        return None if typed is None else [float(seconds) for seconds in typed.split(",")]
    except ValueError as error:
        raise InputError(f"--warning {typed} is not SHORTEST,LONGEST in seconds. Write it as 0.03,3.") from error


def parse_settings(typed: list[str] | None) -> dict[str, Any]:
    import yaml

    settings = {}
    for item in typed or []:
        name, equals, value = item.partition("=")
        try:
            settings[name.strip().replace("-", "_")] = yaml.safe_load(value)
        except yaml.YAMLError:
            equals = ""
        if not equals:
            raise InputError(f"--set {item} is not NAME=VALUE. Write it as prior=false or blocks=[2,2].")
    return settings
