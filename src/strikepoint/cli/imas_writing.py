"""The command that writes heat flux as IMAS."""

from typing import Annotated

from typer import Option

import strikepoint
from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, DeviceFile, HeatFlux, ShotFolder, SignalsFile, Sources
from strikepoint.errors import listing, notices
from strikepoint.progress import stage


def to_imas(
    sources: Sources,
    out: ShotFolder,
    target: HeatFlux = "heat_flux",
    device: DeviceFile = None,
    signals: SignalsFile = None,
    hdf5: Annotated[bool, Option("--hdf5", help="Write folders of the HDF5 backend, not netCDF files.")] = False,
    dictionary: Annotated[
        str | None, Option(metavar="VERSION", help="Of the Data Dictionary, such as 3.42.0.", show_default="the newest")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the peak and power of a predicted or measured heat flux as IMAS's divertors IDS."""
    with stage("Writing IMAS entries"):
        entries = strikepoint.to_imas(
            sources, out, target=target, device=device, signals=signals, hdf5=hdf5, dictionary=dictionary
        )
    if as_json:
        printing.as_json(entries)
        return
    for reason in {reason: None for entry in entries.values() for reason in entry["left_out"].values()}:
        lacking = [name for name, entry in entries.items() if reason in entry["left_out"].values()]
        notices.warning("The incident power is left out of %s: %s.", listing(lacking), reason)
    print(f"Wrote {listing(entries, most=4)} to {out}")
