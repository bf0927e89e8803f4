"""The command that makes a dataset of a user's files."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import strikepoint
from strikepoint.cli import printing
from strikepoint.cli.option_groups import taking, worker_options
from strikepoint.cli.options import AsJson, Only, SignalsFile, Sources, parse_names
from strikepoint.progress import stage


@taking(worker_options)
def import_(
    sources: Sources,
    out: Annotated[Path, Option(metavar="DATASET", help="A new dataset's folder, or a dataset to add to.")],
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The rate of the even clock.", show_default="1000, or the dataset's")
    ] = None,
    events: Annotated[Path | None, Option(metavar="CSV", help="Columns shot and disruption_time.")] = None,
    signals: SignalsFile = None,
    only: Only = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Make a dataset of your own shots, aligned causally to one clock."""
    with stage("Importing"):
        dataset = strikepoint.import_shots(
            sources, out, rate=rate, events=events, signals=signals, only=parse_names(only), **options
        )
    printing.dataset_written(dataset, as_json)
