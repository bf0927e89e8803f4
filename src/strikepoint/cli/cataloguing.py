"""The command that lists FAIR-MAST shots."""

import json
import sys
from typing import Annotated

from typer import Option

from strikepoint.cli.options import parse_names


def catalogue(
    level: Annotated[int, Option(metavar="1|2", help="The level of the archive.")] = 2,
    campaign: Annotated[str | None, Option(metavar="M5..M9", help="Only this campaign.")] = None,
    having: Annotated[
        str | None, Option(metavar="A,B,...", help="Only shots with these level-1 sources, such as ait.")
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN>VALUE", help="A condition on the catalogue. May be repeated.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print each shot's whole row, as JSON.")] = False,
) -> None:
    """List FAIR-MAST's shots, one a line. Save them to a file, and import mast:@FILE."""
    from strikepoint.sources.remote.catalogue import catalogued_shots

    rows = catalogued_shots(level=level, campaign=campaign, having=parse_names(having) or (), where=where or ())
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    for row in rows:
        print(int(row["shot_id"]))
    print(f"Shots that fit: {len(rows)}", file=sys.stderr)
