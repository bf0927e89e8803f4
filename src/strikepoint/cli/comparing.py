"""The commands that set several models side by side."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import strikepoint
from strikepoint.cli import options as shared
from strikepoint.cli import printing
from strikepoint.cli.options import parse_names, parse_split, parse_warning
from strikepoint.errors import InputError
from strikepoint.settings import parse_settings

Out = Annotated[Path, Option(metavar="FOLDER", help="A new folder, or an earlier comparison's to go on with.")]
Minutes = Annotated[float | None, Option(help="Time for each training.", show_default="3")]
Seeds = Annotated[int, Option(help="How many trainings of each model, from --seed up.")]
Folds = Annotated[int | None, Option(help="Cross-validate instead of --split, so that every shot is tested once.")]
Scenarios = Annotated[
    str | None,
    Option(metavar="A,B,...", help="Faults as `stress` names them, with every imputer; or none.", show_default="four"),
]
Starts = Annotated[
    list[Path] | None, Option("--from", metavar="MODEL", help="A further row: this model, fine-tuned. May be repeated.")
]
Predictions = Annotated[
    list[Path] | None, Option(metavar="SOURCE", help="A further row: predictions made elsewhere. May be repeated.")
]
Signals = Annotated[Path | None, Option(metavar="YAML", help="New names and units for the predictions.")]

_PARSERS: dict[str, Any] = {
    **dict.fromkeys(("models", "inputs", "planned", "scenarios"), parse_names),
    "warning": parse_warning,
    "split": parse_split,
    "settings": parse_settings,
}


def _options(context: Context) -> dict[str, Any]:
    """All that the command was given, as Python takes it."""
    given = {key: value for key, value in context.params.items() if value is not None and key != "as_json"}
    return {"workers": None} | {key: _PARSERS[key](value) if key in _PARSERS else value for key, value in given.items()}


def present(result: dict[str, Any], as_json: bool, out: Path | None = None) -> None:
    from strikepoint.comparisons import cost_tables, tables

    writer = cost_tables if result["name"] == "cost" else tables
    if as_json:
        printing.as_json(result)
    else:
        printing.findings(writer.describe(result), writer.tables(result))
        if out:
            print(f"Wrote {out / result['name']}.html, and the same as .csv, .tex and .json")
    if result["failed"]:
        raise InputError(f"runs of {', '.join(result['failed'])} failed. The same command tries only those again.")


def compare(
    context: Context,
    dataset: shared.DatasetPath,
    out: Out,
    models: Annotated[
        str | None,
        Option(metavar="A,B,...", help="Names, or variants such as t1:prior=true. Differences are from the first."),
    ] = None,
    task: shared.Task = None,
    target: shared.Target = None,
    inputs: shared.Inputs = None,
    horizon: shared.Horizon = None,
    average: shared.Average = False,
    planned: shared.Planned = None,
    false_alarm_rate: shared.FalseAlarmRate = None,
    warning: shared.WarningTimes = None,
    preset: shared.Preset = None,
    minutes: Minutes = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
    seeds: Seeds = 1,
    split: shared.Split = None,
    folds: Folds = None,
    settings: shared.Changes = None,
    scenarios: Scenarios = None,
    starts: Starts = None,
    predictions: Predictions = None,
    signals: Signals = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.AsJson = False,
) -> None:
    """Train and score models on the same split, budget and faults. The same command goes on where it stopped."""
    present(strikepoint.compare(**_options(context)), as_json, out)


def study(
    context: Context,
    name: Annotated[
        str, Argument(metavar="STUDY", help="main, components, spectral, perturbation, cost or robustness.")
    ],
    dataset: shared.DatasetPath,
    out: Out,
    models: Annotated[str | None, Option(metavar="A,B,...", help="Further rows, beside the paper's.")] = None,
    target: shared.Target = None,
    inputs: shared.Inputs = None,
    horizon: shared.Horizon = None,
    planned: shared.Planned = None,
    false_alarm_rate: shared.FalseAlarmRate = None,
    warning: shared.WarningTimes = None,
    preset: shared.Preset = None,
    minutes: Minutes = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
    seeds: Seeds = 1,
    split: shared.Split = None,
    folds: Folds = None,
    settings: shared.Changes = None,
    scenarios: Scenarios = None,
    starts: Starts = None,
    predictions: Predictions = None,
    signals: Signals = None,
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.AsJson = False,
) -> None:
    """Rebuild one of the two papers' tables on your shots, and test its conclusions."""
    present(strikepoint.study(**_options(context)), as_json, out)


def score(
    context: Context,
    source: Annotated[Path, Argument(metavar="SOURCE", help="A file or folder of predictions, by shot.")],
    dataset: shared.DatasetPath,
    task: shared.Task = None,
    target: shared.Target = None,
    inputs: shared.Inputs = None,
    horizon: shared.Horizon = None,
    average: shared.Average = False,
    warning: shared.WarningTimes = None,
    split: shared.Split = None,
    seed: shared.Seed = 0,
    signals: Signals = None,
    as_json: shared.AsJson = False,
) -> None:
    """Score predictions that were made elsewhere, beside floors fitted on the dataset's other shots."""
    present(strikepoint.score(**_options(context)), as_json)
