"""FAIR-MAST's catalogue of shots."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from strikepoint.errors import InputError, listing
from strikepoint.progress import track
from strikepoint.sources.remote.servers import retried
from strikepoint.sources.remote.shot_lists import CAMPAIGNS
from strikepoint.sources.remote.web import Web

_CATALOGUE = "https://mastapp.site"
_COMPARISONS = {"<=": "lte", ">=": "gte", "!=": "neq", "=": "eq", "<": "lt", ">": "gt"}
_WITHOUT_IT = "Importing by number, as in mast:30420-30430 or mast:M9, needs no catalogue."


def catalogued_shots(
    *, level: int = 2, campaign: str | None = None, having: Sequence[str] = (), where: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """The catalogue's rows in order of `shot_id`.

    `having` names level-1 sources, such as `ait`. `where` has conditions such as `plasma_max_current>700`.
    """
    if level not in (1, 2):
        raise InputError(f"FAIR-MAST has no level {level}. Give --level 1 or 2.")
    if campaign and campaign.upper() not in CAMPAIGNS:
        raise InputError(f"MAST has no campaign {campaign}. Give one of {listing(CAMPAIGNS)}.")
    filters = [_filter(text) for text in [*where, *([f"campaign={campaign.upper()}"] if campaign else [])]]
    sources = [_filter(f"name={name.lower()}") for name in having]
    site = Web(os.environ.get("STRIKEPOINT_MAST_CATALOGUE") or _CATALOGUE)
    rows = _rows(site, "json/level2/shots" if level == 2 else "json/shots", filters)
    for source in sources:
        present = _rows(site, "json/sources", [source])
        rows = {shot: row for shot, row in rows.items() if shot in present}
    return [rows[shot] for shot in sorted(rows)]


def _filter(condition: str) -> str:
    """In the catalogue's syntax, which has no way to quote a comma or a dollar sign."""
    if not (match := re.fullmatch(rf"\s*(\w+)\s*({'|'.join(_COMPARISONS)})=?\s*([^,$]*[^,$\s])\s*", condition)):
        raise InputError(
            f"'{condition}' is not a condition. Write a column, one of {' '.join(_COMPARISONS)}, "
            "and a value without a comma or dollar sign."
        )
    return f"{match[1]}${_COMPARISONS[match[2]]}:{match[3]}"


def _rows(site: Web, table: str, filters: list[str]) -> dict[int, dict[str, Any]]:
    try:
        pages = track(_pages(site, table, filters), "Reading the catalogue")
        return {int(row["shot_id"]): row for page in pages for row in page}
    except InputError as error:
        raise InputError(f"{error} {_WITHOUT_IT}") from error
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{site.address}/{table} does not answer as the catalogue does. {_WITHOUT_IT}") from error


def _pages(site: Web, table: str, filters: list[str]) -> Iterator[list[dict[str, Any]]]:
    # A cursor points past a value of the sorting column, so sorting sources by their one name would skip rows.
    query = {"size": "100", "sort": "shot_id"} | ({"filters": ",".join(filters)} if filters else {})
    cursors = set()
    while True:
        status, body = retried(partial(site.page, table, query))
        if status != 200:
            raise InputError(f"{site.address}/{table} gives status {status}. Check the columns in --where.")
        page = json.loads(body)
        yield page["items"]
        if not (cursor := page["next_page"]):
            return
        if cursor in cursors:
            raise ValueError("the pages run in a circle")
        cursors.add(cursor)
        query["cursor"] = cursor
