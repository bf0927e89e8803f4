"""Options that several commands share, and the parsing of lists typed as one word."""

import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from strikepoint.errors import InputError

DatasetPath = Annotated[Path, Argument(metavar="DATASET", help="A folder made by import or simulate.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A folder made by train.")]
Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...", help="Files of most formats, folders, datasets, URLs, or shots such as mast:30420-30430."
    ),
]
NewDataset = Annotated[Path, Option(metavar="DATASET", help="The new dataset's folder.")]
SignalsFile = Annotated[Path | None, Option(metavar="YAML", help="New names, units, groups and roles.")]
Only = Annotated[
    str | None, Option(metavar="A,B,...", help="Only these signals; * stands for any text.", show_default="all")
]
Seed = Annotated[int, Option(help="Sets all randomness.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone.")]
Report = Annotated[Path | None, Option(metavar="HTML", help="Also write an offline report.")]
Figures = Annotated[Path | None, Option(metavar="FOLDER", help="Also save the main pictures as PNG and PDF.")]
DeviceFile = Annotated[
    str | None, Option(metavar="YAML", help="The target's geometry and tile; or east or mast for the simulated ones.")
]
Refresh = Annotated[int | None, Option(help="Steps between a window model's passes, if not as trained.")]
Workers = Annotated[
    int | None, Option(help="Processes on this machine.", show_default="one a core for a large job, if Dask is there")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers instead.")]
Task = Annotated[
    str | None,
    Option(metavar="reconstruct|forecast|disruption", help="What kind of prediction.", show_default="reconstruct"),
]
Target = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The signal to predict; for disruptions, the plasma current.",
        show_default="heat_flux, or the plasma current",
    ),
]
Inputs = Annotated[str | None, Option(metavar="A,B,...", help="The signals to use.", show_default="all suitable ones")]
Horizon = Annotated[
    float | None,
    Option(metavar="SECONDS", help="How far ahead a forecast or a risk looks.", show_default="0.1 for a forecast"),
]
Average = Annotated[bool, Option("--average", help="Forecast only the mean over the horizon.")]
Planned = Annotated[str | None, Option(metavar="A,B,...", help="Actuators whose course a forecast knows ahead.")]
FalseAlarmRate = Annotated[
    float | None, Option(metavar="R", help="The share of healthy shots that may alarm.", show_default="0.02")
]
WarningTimes = Annotated[
    str | None,
    Option(
        metavar="SHORTEST,LONGEST",
        help="Seconds of warning between which an alarm is true.",
        show_default="0.03,3, or less for short shots",
    ),
]
Preset = Annotated[str | None, Option(metavar="small|paper", help="The network's size.", show_default="small")]
Steps = Annotated[int | None, Option(help="Train for so many steps instead, repeatably.")]
Split = Annotated[
    str | None,
    Option(
        metavar="TRAIN,VAL,TEST|FILE",
        help="Shares or counts of shots, or a CSV of shot and part.",
        show_default="0.7,0.15,0.15",
    ),
]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change one setting. May be repeated.")
]


def parse_names(typed: str | None) -> list[str] | None:
    return (
        None
        if typed is None
        else [name.strip() for name in next(csv.reader([typed], skipinitialspace=True)) if name.strip()]
    )


def parse_split(typed: str | None) -> list[float] | Path | None:
    if typed is None:
        return None
    try:
        return [float(share.strip(" %")) for share in typed.replace("/", ",").split(",")]
    except ValueError:
        return Path(typed)


def parse_warning(typed: str | None) -> list[float] | None:
    try:
        return None if typed is None else [float(seconds) for seconds in typed.split(",")]
    except ValueError as error:
        raise InputError(f"--warning {typed} is not SHORTEST,LONGEST in seconds. Write it as 0.03,3.") from error
