"""Each argument and option that several commands take, defined once."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from strikepoint.models.registry import DEFAULT_MODEL, NAMES

DatasetPath = Annotated[Path, Argument(metavar="DATASET", help="A folder made by import or simulate.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A folder made by train.")]
Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...", help="Files of most formats, folders, datasets, URLs, or shots such as mast:30420-30430."
    ),
]

ShotFolder = Annotated[Path, Option(metavar="FOLDER", help="A new folder, for each shot's files.")]
RunFolder = Annotated[Path, Option(metavar="FOLDER", help="A new folder, or an earlier one to go on with.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone.")]
Report = Annotated[Path | None, Option(metavar="HTML", help="Also write an offline report.")]
Figures = Annotated[Path | None, Option(metavar="FOLDER", help="Also save the main pictures as PNG and PDF.")]

SignalsFile = Annotated[
    Path | None, Option(metavar="YAML", help="New names, units, groups and roles for the signals in the sources.")
]
Only = Annotated[
    str | None, Option(metavar="A,B,...", help="Only these signals; * stands for any text.", show_default="all")
]
HeatFlux = Annotated[str, Option(metavar="NAME", help="The heat flux, by name or by path in the file.")]
DEVICE_FILE = Option(metavar="YAML", help="The divertor's geometry and tile; or east or mast for the simulated ones.")
DeviceFile = Annotated[str | None, DEVICE_FILE]

Seed = Annotated[int, Option(metavar="S", help="Sets all randomness.")]
Refresh = Annotated[
    int | None, Option(metavar="STEPS", help="Between a window model's passes.", show_default="as trained")
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help=f"One of {', '.join(NAMES)}, or your own.", show_default=DEFAULT_MODEL),
]
Models = Annotated[
    str | None,
    Option(
        metavar="A,B,...",
        help="Models to add as rows: names, or variants such as t1:prior=true. Differences are from the first row.",
    ),
]
Seeds = Annotated[int, Option(metavar="N", help="How many trainings of each model, from --seed up.")]
Split = Annotated[
    str | None,
    Option(
        metavar="TRAIN,VAL,TEST|FILE",
        help="Shares or counts of shots, or a CSV of shot and part.",
        show_default="0.7,0.15,0.15",
    ),
]


def minutes_option(default: str) -> Any:
    return Option(metavar="M", help="Time for each training.", show_default=default)


def scenarios_option(default: str) -> Any:
    return Option(
        metavar="A,B,...",
        help="Sensor faults, such as dropout,stuck; or the sets study, further and ranking.",
        show_default=default,
    )


def parse_names(typed: str | None) -> list[str] | None:
    if typed is None:
        return None
    return [name.strip() for name in next(csv.reader([typed], skipinitialspace=True)) if name.strip()]


def parse_split(typed: str | None) -> list[float] | Path | None:
    if typed is None:
        return None
    try:
        return [float(share.strip(" %")) for share in typed.replace("/", ",").split(",")]
    except ValueError:
        return Path(typed)
