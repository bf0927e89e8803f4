"""The command that writes a model as ONNX."""

from pathlib import Path
from typing import Annotated

from typer import Option

import strikepoint
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, ModelPath
from strikepoint.progress import stage


def export(
    model: ModelPath, out: Annotated[Path, Option(metavar="FILE.onnx", help="The new file.")], as_json: AsJson = False
) -> None:
    """Write sentinel or gru as one ONNX file, with scaling, sensor health, band and state inside."""
    with stage("Exporting"):
        difference = strikepoint.export(model, out)
    if as_json:
        printing.as_json({"difference": difference})
    else:
        print(f"Wrote {out}. On trial shots with failing sensors it is within {difference:.1g} of the model.")
