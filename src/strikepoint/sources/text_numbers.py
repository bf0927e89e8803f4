"""Columns of text cells as numbers, in either decimal convention and without guessing."""

import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from strikepoint.errors import InputError

_MISSING = [
    "",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    "nan",
    "-nan",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "null",
    "none",
]
_MINUS = "\N{MINUS SIGN}"
_GROUPING_SPACE = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"


def _number_pattern(decimal: str, grouping: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}(({grouping}|{_GROUPING_SPACE})\d{{3}})+)"
    digits = rf"({whole}({decimal}\d*)?|{decimal}\d+)([ed][-+{_MINUS}]?\d+)?"
    return rf"^[-+{_MINUS}]?({digits}|inf|infinity)$"


_WITH_POINT = _number_pattern(r"\.", ",")
_WITH_COMMA = _number_pattern(",", r"\.")
_NUMBER = re.compile(f"{_WITH_POINT}|{_WITH_COMMA}", re.IGNORECASE)

Locate = Callable[[int, int], str]
"""Words for the cell at a column and row, for a message."""


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def parse_columns(columns: dict[int, pa.Array], locate: Locate) -> dict[int, NDArray[Any]]:
    """Each column as numbers if that is what it mostly holds, and else as stripped text."""
    parsed = {place: _plain_numbers(cells) for place, cells in columns.items()}
    spelled = {}
    for place in [place for place, numbers in parsed.items() if numbers is None]:
        text = pc.utf8_trim_whitespace(columns[place])
        cells = _normalised(text)
        numeric = _matching(cells, _NUMBER.pattern)
        filled, numbers = len(cells) - cells.null_count, pc.sum(numeric).as_py() or 0
        if numbers == filled:
            spelled[place] = cells
        elif 2 * numbers >= filled:
            raise InputError(
                f"{locate(place, pc.index(numeric, False).as_py())} is not a number, unlike the rest of its "
                "column. Correct it, or leave the cell empty if the value is missing."
            )
        else:
            parsed[place] = pc.if_else(pc.equal(text, ""), None, text)

    grouping = ","
    if any(pc.any(pc.match_substring(cells, ",")).as_py() for cells in spelled.values()):
        plain = {
            place: _normalised(cells)
            for place, cells in columns.items()
            if place not in spelled and parsed[place].type == pa.float64()
        }
        grouping = "." if _has_decimal_commas(plain | spelled, locate) else ","
    for place, cells in spelled.items():
        cells = pc.replace_substring_regex(cells, rf"\{grouping}|{_GROUPING_SPACE}|^\+", "")
        for written, meant in [(",", "."), (_MINUS, "-"), ("d", "e")]:
            cells = pc.replace_substring(cells, written, meant)
        parsed[place] = _plain_numbers(cells)
    return {place: values.to_numpy(zero_copy_only=False) for place, values in parsed.items()}


def _plain_numbers(cells: pa.Array) -> Any:
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:100].cast(kind)  # A cast that fails is slow, so most fail on a few cells.
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _normalised(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_lower(cells)
    return pc.if_else(pc.is_in(cells, pa.array(_MISSING)), None, cells)


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _first(masks: dict[int, pa.Array], value: bool) -> tuple[int, int] | None:
    rows = ((place, pc.index(mask, value).as_py()) for place, mask in masks.items())
    return next(((place, row) for place, row in rows if row >= 0), None)


def _has_decimal_commas(columns: dict[int, pa.Array], locate: Locate) -> bool:
    """One convention holds for the whole table, and some number must rule the other out."""
    needs_comma, needs_point = (
        _first({place: _matching(cells, pattern) for place, cells in columns.items()}, False)
        for pattern in (_WITH_POINT, _WITH_COMMA)
    )
    if needs_comma and needs_point:
        raise InputError(
            f"{locate(*needs_comma)} has a decimal comma, but {locate(*needs_point)} has a decimal point. "
            "Use one decimal mark throughout."
        )
    if not needs_comma and not needs_point:
        doubtful = _first({place: _matching(cells, ",") for place, cells in columns.items()}, True)
        raise InputError(
            f"{locate(*doubtful or (0, 0))} could have a decimal comma or a thousands separator. "
            "Save the table with decimal points and no thousands separators."
        )
    return needs_comma is not None
