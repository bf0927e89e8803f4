"""The commands of the TokaMark benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from strikepoint import tokamark as library
from strikepoint.cli import comparing, printing
from strikepoint.cli import options as shared
from strikepoint.errors import InputError
from strikepoint.models.registry import DEFAULT_MODEL, names_for
from strikepoint.settings import parse_settings

if TYPE_CHECKING:
    from strikepoint.tokamark import Benchmark

tokamark = Typer(help="Run the TokaMark benchmark on FAIR-MAST's shots.", no_args_is_help=True)

SplitFile = Annotated[Path, Argument(metavar="SPLIT", help="TokaMark's CSV of shot_id, train, val and test.")]
Out = Annotated[Path, Option(metavar="FOLDER", help="A new folder, or an earlier one to go on with.")]
Outliers = Annotated[Path | None, Option(metavar="YAML", help="TokaMark's list of outliers for that split.")]
Root = Annotated[
    str | None,
    Option(metavar="URL|FOLDER", help="A copy of TokaMark v1, with one <shot>.zarr a shot.", show_default="FAIR-MAST"),
]
Shots = Annotated[str, Option(metavar="TRAIN,VAL,TEST", help="Only the first so many of each part, or all.")]


def _benchmark(split: Path, shots: str, **options: Any) -> "Benchmark":
    try:
        counts = [None if count.strip() == "all" else int(count) for count in shots.replace("/", ",").split(",")]
    except ValueError as error:
        raise InputError(f"--shots {shots} is not TRAIN,VAL,TEST. Write it as 200,50,50 or 1000,200,all.") from error
    return library.Benchmark(split, shots=counts * 3 if len(counts) == 1 else counts, **options)


@tokamark.command()
def score(
    split: SplitFile,
    models: Annotated[
        list[Path] | None, Argument(metavar="[MODEL]...", help="Folders made by `tokamark train`.", show_default=False)
    ] = None,
    task: Annotated[str, Option(metavar="NAME", help="Which of the benchmark's tasks.")] = "4-4",
    statistics: Annotated[
        Path | None, Option(metavar="YAML", help="TokaMark's means and stds; task 4-4 needs none.")
    ] = None,
    outliers: Outliers = None,
    root: Root = None,
    shots: Shots = "all",
    resample: Annotated[bool, Option(help="Bring signals that are stored at another rate to the benchmark's.")] = True,
    as_json: shared.AsJson = False,
) -> None:
    """Score the mean, persistence and your models on the test windows, beside the published figures."""
    from strikepoint.tokamark.tables import describe_scores, score_table

    benchmark = _benchmark(
        split, shots, task=task, statistics=statistics, outliers=outliers, root=root, resample=resample
    )
    result = library.score(benchmark, {str(model): model for model in models or ()})
    if as_json:
        printing.as_json(result)
    else:
        printing.findings(describe_scores(result), [score_table(result)])


@tokamark.command()
def train(
    split: SplitFile,
    out: Out,
    model: Annotated[
        str, Option(metavar="NAME", help=f"One of {', '.join(names_for('forecast'))}, or your own.")
    ] = DEFAULT_MODEL,
    outliers: Outliers = None,
    root: Root = None,
    shots: Shots = "all",
    preset: shared.Preset = None,
    minutes: Annotated[
        float | None, Option(help="Time for the training, once the shots are there.", show_default="5")
    ] = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
    settings: shared.Changes = None,
) -> None:
    """Train a forecast for task 4-4 on the training shots. The same command goes on where it stopped."""
    benchmark = _benchmark(split, shots, outliers=outliers, root=root)
    changes = parse_settings(settings or ())
    trained = library.train(
        benchmark, out, model=model, preset=preset, minutes=minutes, steps=steps, seed=seed, settings=changes
    )
    printing.model_written(trained, out / model)
    same = {"--outliers": outliers, "--root": root, "--shots": None if shots == "all" else shots}
    words = [word for option, value in same.items() if value for word in (option, value)]
    printing.next_commands("Score it with", ["tokamark", "score", split, out / model, *words])


@tokamark.command()
def robustness(
    split: SplitFile,
    out: Out,
    models: Annotated[str | None, Option(metavar="A,B,...", help="Further rows, beside the study's four.")] = None,
    alarms: Annotated[bool, Option("--alarms", help="Derive endings, score alarms, and keep quenches apart.")] = False,
    outliers: Outliers = None,
    root: Root = None,
    shots: Shots = "200,50,50",
    preset: shared.Preset = None,
    minutes: comparing.Minutes = None,
    steps: shared.Steps = None,
    seed: shared.Seed = 0,
    seeds: comparing.Seeds = 1,
    settings: shared.Changes = None,
    workers: shared.Workers = None,
    as_json: shared.AsJson = False,
) -> None:
    """Rerun the sensor-robustness study on its 18 signals and its shots. The same command goes on where it stopped."""
    from strikepoint.tokamark.sensor_study import TABLES
    from strikepoint.tokamark.tables import describe_study, study_table

    benchmark = _benchmark(split, shots, outliers=outliers, root=root)
    training = {"preset": preset, "minutes": minutes, "steps": steps, "settings": parse_settings(settings or ())}
    further = shared.parse_names(models) or ()
    result = library.robustness(
        benchmark, out, alarms=alarms, models=further, seed=seed, seeds=seeds, workers=workers, **training
    )
    comparing.present(result, as_json, out / TABLES)
    if not as_json:
        printing.findings(describe_study(result), [study_table(result)])
