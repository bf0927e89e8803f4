"""The command that turns heat flux into physics."""

from pathlib import Path
from typing import Annotated

from typer import Option

import strikepoint
from strikepoint.atomic import require_unused
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, DeviceFile, SignalsFile, Sources


def analyse(
    sources: Sources,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder, for each shot's netCDF and CSV files.")],
    target: Annotated[str, Option(metavar="NAME", help="The heat flux, by name or by path in the file.")] = "heat_flux",
    device: DeviceFile = None,
    signals: SignalsFile = None,
    as_json: AsJson = False,
) -> None:
    """Find the peak, strike point, widths, power, ELMs and temperature of a measured or predicted heat flux."""
    from strikepoint.report.analysis_tables import analysis_findings

    require_unused(out)
    summaries = strikepoint.analyse_files(sources, out, target=target, device=device, signals=signals)
    if as_json:
        printing.as_json(summaries)
    else:
        printing.findings(*analysis_findings(summaries))
        print(f"Wrote the analysis to {out}")
