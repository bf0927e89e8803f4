"""The command that makes heat-flux labels of infrared temperature."""

from pathlib import Path
from typing import Annotated

from typer import Option

import strikepoint
from strikepoint.cli import printing
from strikepoint.cli.options import SignalsFile, Sources
from strikepoint.report.tables import counted, number


def invert(
    sources: Sources,
    device: Annotated[str, Option(metavar="YAML", help="A device file that describes the tile; or east or mast.")],
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder, for one <shot>.nc a shot.")],
    target: Annotated[str, Option(metavar="NAME", help="The surface temperature, in K or degC.")] = "temperature",
    signals: SignalsFile = None,
) -> None:
    """Work out the heat flux behind an infrared camera's temperatures, as labels to train on."""
    from strikepoint.divertor.infrared import peak_of

    shots = strikepoint.invert(sources, out, device=device, target=target, signals=signals)
    print(f"Wrote the heat flux of {counted(len(shots), 'shot')} to {out}")
    peaks = sorted((peak_of(out, shot), shot) for shot in shots)
    ends = [f"{number(peak)} MW/m² in shot {shot}" for peak, shot in dict.fromkeys([peaks[0], peaks[-1]])]
    print(f"{'The peaks range from' if len(ends) > 1 else 'Its peak is'} {' to '.join(ends)}")
    printing.next_commands("Join it to your other signals with", ["import", "PLASMA_FILES", out, "--out", "data"])
