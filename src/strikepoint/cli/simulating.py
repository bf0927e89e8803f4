"""The command that makes simulated shots."""

from pathlib import Path
from typing import Annotated

from typer import Option

import strikepoint
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, Seed
from strikepoint.progress import stage


def simulate(
    device: Annotated[str, Option(metavar="east|mast", help="The simulated tokamak.")],
    shots: Annotated[int, Option(metavar="N", help="How many shots.")],
    out: Annotated[Path, Option(metavar="DATASET", help="The new dataset's folder.")],
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Make a dataset of simulated shots."""
    with stage("Simulating"):
        dataset = strikepoint.simulate(device, shots, out, seed=seed)
    printing.dataset_written(dataset, as_json)
