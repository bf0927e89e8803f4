"""The command that writes heat flux as IMAS."""

from pathlib import Path
from typing import Annotated

from typer import Option

from strikepoint.cli import printing
from strikepoint.cli.options import AsJson, DeviceFile, SignalsFile, Sources
from strikepoint.errors import listing, notices


def to_imas(
    sources: Sources,
    out: Annotated[Path, Option(metavar="FOLDER", help="A new folder, for each shot's entry.")],
    target: Annotated[str, Option(metavar="NAME", help="The profile of heat flux to write.")] = "heat_flux",
    device: DeviceFile = None,
    signals: SignalsFile = None,
    hdf5: Annotated[bool, Option("--hdf5", help="Write folders of the HDF5 backend, not netCDF files.")] = False,
    dictionary: Annotated[
        str | None, Option(metavar="VERSION", help="Of the Data Dictionary, such as 3.42.0.", show_default="the newest")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the peak and power of a predicted or measured heat flux as IMAS's divertors IDS."""
    from strikepoint.divertor import imas_files

    entries = imas_files.to_imas(
        sources, out, target=target, device=device, signals=signals, hdf5=hdf5, dictionary=dictionary
    )
    if as_json:
        printing.as_json(entries)
        return
    for reason in {reason: None for entry in entries.values() for reason in entry["left_out"].values()}:
        lacking = [name for name, entry in entries.items() if reason in entry["left_out"].values()]
        notices.warning("The incident power is left out of %s: %s.", listing(lacking), reason)
    print(f"Wrote {listing(entries, most=4)} to {out}")
