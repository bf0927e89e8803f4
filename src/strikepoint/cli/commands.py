"""One function a command. Each loads the library only when it runs, which keeps `--help` quick."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

import strikepoint
from strikepoint.atomic import require_unused
from strikepoint.cli import (
    analysing,
    benchmarking,
    cataloguing,
    comparing,
    imas_writing,
    inspecting,
    inverting,
    monitoring,
    printing,
)
from strikepoint.cli.options import (
    AsJson,
    Average,
    Changes,
    DatasetPath,
    DeviceFile,
    FalseAlarmRate,
    Figures,
    Horizon,
    Inputs,
    ModelPath,
    NewDataset,
    Only,
    Planned,
    Preset,
    Refresh,
    Report,
    Scheduler,
    Seed,
    SignalsFile,
    Sources,
    Split,
    Steps,
    Target,
    Task,
    WarningTimes,
    Workers,
    parse_names,
    parse_split,
    parse_warning,
)
from strikepoint.models.registry import DEFAULT_MODEL, NAMES
from strikepoint.settings import parse_settings

app = Typer(
    help="Virtual tokamak diagnostics that keep working when sensors fail.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder.", show_default="strikepoint-demo")] = None,
    minutes: Annotated[float, Option(help="Time for the training.")] = 1.5,
) -> None:
    """Simulate shots, train a model, score it and write a report, in under three minutes."""
    from strikepoint.cli.demo import run_demo

    run_demo(out, minutes)


@app.command()
def simulate(
    device: Annotated[str, Option(metavar="east|mast", help="The synthetic tokamak.")],
    shots: Annotated[int, Option(help="How many shots.")],
    out: NewDataset,
    seed: Seed = 0,
) -> None:
    """Make a dataset of simulated shots."""
    printing.dataset_written(strikepoint.simulate(device, shots, out, seed=seed))


@app.command("import")
def import_(
    sources: Sources,
    out: Annotated[Path, Option(metavar="DATASET", help="A new dataset's folder, or a dataset to add to.")],
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The rate of the even clock.", show_default="1000, or the dataset's")
    ] = None,
    events: Annotated[Path | None, Option(metavar="CSV", help="Columns shot and disruption_time.")] = None,
    signals: SignalsFile = None,
    only: Only = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Make a dataset of your own shots, aligned causally to one clock."""
    printing.dataset_written(
        strikepoint.import_shots(
            sources,
            out,
            rate=rate,
            events=events,
            signals=signals,
            only=parse_names(only),
            workers=workers,
            scheduler=scheduler,
        )
    )


app.command()(inspecting.inspect)


@app.command()
def train(
    dataset: DatasetPath,
    out: Annotated[Path, Option(metavar="MODEL", help="The new model's folder.")],
    task: Task = None,
    target: Target = None,
    inputs: Inputs = None,
    horizon: Horizon = None,
    average: Average = False,
    planned: Planned = None,
    false_alarm_rate: FalseAlarmRate = None,
    warning: WarningTimes = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help=f"One of {', '.join(NAMES)}, or your own.", show_default=DEFAULT_MODEL)
    ] = None,
    preset: Preset = None,
    minutes: Annotated[float | None, Option(help="Time for the training.", show_default="5")] = None,
    steps: Steps = None,
    seed: Seed = 0,
    split: Split = None,
    settings: Changes = None,
    start: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune this model, whose options become the defaults.")
    ] = None,
    devices: Annotated[int, Option(help="GPUs on each node, or processes where there is none.")] = 1,
    nodes: Annotated[int, Option(help="Machines, under srun or torchrun.")] = 1,
) -> None:
    """Train a model. If it is interrupted, the same command goes on where it stopped."""
    trained = strikepoint.train(
        dataset,
        out,
        task=task,
        target=target,
        inputs=parse_names(inputs),
        horizon=horizon,
        average=average,
        planned=parse_names(planned),
        warning=parse_warning(warning),
        false_alarm_rate=false_alarm_rate,
        model=model,
        preset=preset,
        minutes=minutes,
        steps=steps,
        seed=seed,
        split=parse_split(split),
        settings=parse_settings(settings or ()),
        start=start,
        devices=devices,
        nodes=nodes,
    )
    printing.model_written(trained, out)
    if trained.card.split.test:
        printing.next_commands("Score it on the shots that it has not seen with", ["evaluate", out, dataset])


@app.command()
def predict(
    model: ModelPath,
    sources: Sources,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder, for one <shot>.nc a shot.")],
    signals: SignalsFile = None,
    refresh: Refresh = None,
) -> None:
    """Predict whole shots causally, with a 90% band or an alarm, and a status at each step."""
    require_unused(out)
    shots = strikepoint.load(model, refresh=refresh).predict_files(sources, out, signals=signals)
    printing.predictions_written(shots, out)


@app.command()
def evaluate(
    model: ModelPath,
    dataset: DatasetPath,
    as_json: AsJson = False,
    report: Report = None,
    figures: Figures = None,
    device: DeviceFile = None,
    refresh: Refresh = None,
    like: Annotated[
        Path | None, Option(metavar="MODEL", help="Score on this window model's windows and steps.")
    ] = None,
    high_current: Annotated[
        float | None,
        Option(
            metavar="CURRENT",
            help="Also score alarms among the shots above this, in the current's unit.",
            show_default="the median shot's peak",
        ),
    ] = None,
) -> None:
    """Score a model, beside its floors, on the shots that it was not trained or validated on."""
    _require_unused(report, figures)
    loaded = strikepoint.load(model, refresh=refresh)
    _present(
        strikepoint.evaluate(loaded, dataset, like=like, high_current=high_current, device=device),
        loaded,
        dataset,
        as_json,
        report,
        figures,
    )


@app.command()
def stress(
    model: ModelPath,
    dataset: DatasetPath,
    as_json: AsJson = False,
    report: Report = None,
    figures: Figures = None,
    beside: Annotated[
        list[Path] | None, Option(metavar="MODEL", help="Another model, to meet the same faults. May be repeated.")
    ] = None,
    scenarios: Annotated[
        str | None,
        Option(
            metavar="A,B,...", help="Only these, such as dropout,stuck; or study, further, ranking.", show_default="all"
        ),
    ] = None,
    window: Annotated[float, Option(metavar="SECONDS", help="The stretch in which each fault lies.")] = 0.15,
    windows: Annotated[
        int | None, Option(help="The most windows a shot.", show_default="50, or 1,000 for alarms")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure a model's errors and alarms as its sensors fail, with each imputer, and rank its signals."""
    _require_unused(report, figures)
    loaded = strikepoint.load(model)
    result = strikepoint.stress(
        loaded,
        dataset,
        beside=beside or (),
        window=window,
        windows=windows,
        scenarios=parse_names(scenarios),
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    _present(result, loaded, dataset, as_json, report, figures)


def _require_unused(*paths: Path | None) -> None:
    for path in filter(None, paths):
        require_unused(path)


def _present(
    result: dict[str, Any],
    model: "strikepoint.Model",
    dataset: Path,
    as_json: bool,
    report: Path | None,
    figures: Path | None,
) -> None:
    if report or figures:
        strikepoint.write_report(model, dataset, result, report, figures=figures)
    (printing.as_json if as_json else printing.scores)(result)
    for what, path in {"report": report, "figures": figures}.items():
        if path and not as_json:
            print(f"Wrote the {what} to {path}")


for command in (
    comparing.compare,
    comparing.study,
    comparing.score,
    analysing.analyse,
    inverting.invert,
    monitoring.monitor,
    cataloguing.catalogue,
    imas_writing.to_imas,
):
    app.command()(command)
app.add_typer(benchmarking.tokamark, name="tokamark")


@app.command()
def export(model: ModelPath, out: Annotated[Path, Option(metavar="FILE.onnx", help="The new file.")]) -> None:
    """Write sentinel or gru as one ONNX file, with scaling, sensor health, band and state inside."""
    difference = strikepoint.export(model, out)
    print(f"Wrote {out}. On trial shots with failing sensors it is within {difference:.1g} of the model.")
