"""Where a text table's header is and what separates its cells, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from strikepoint.errors import InputError
from strikepoint.shots.clocks import SECONDS_IN, is_clock_name
from strikepoint.sources.names import NO_UNIT, is_shot_name, split_header
from strikepoint.sources.text_numbers import is_missing, is_number

# The comma comes late because it may be the decimal mark of a table that uses another separator.
_SEPARATORS = "\t;|, "
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|%|//)+\s*")
_BLANK = re.compile(r"""[\s,;|"\x1a]*|[\s|+:]*[-=]{3}[-=\s,;|+:]*|```\w*""")
_SPACED_CELL = re.compile(r'"([^"]*)"|([\[(][^\])]*[\])]|\S+(?: [\[(][^\])]*[\])])?)')
_TIME_UNIT_REMARK = re.compile(
    rf"(?:^|[.,;:] |\ball )times?(?:[\s_:=(\[]+(?:units?|is|are|in))*[\s:=(\[]+({'|'.join(SECONDS_IN)})\b",
    re.IGNORECASE,
)
_ROWS_JUDGED = 30


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    """One for each cell of a row, with any row of units folded in as `name [unit]`."""
    header_lines: frozenset[str]
    body_start: int


def holds_cells(line: str) -> bool:
    return line[:1].isdigit() or not (_BLANK.fullmatch(line) or _COMMENT.match(line))


def split_cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def find_layout(lines: list[str]) -> Layout:
    filled = [index for index, line in enumerate(lines) if holds_cells(line)]
    if not filled:
        raise InputError("it is empty. Export it again, with a header line and rows of values.")
    separator, width = _separator_and_width([lines[index] for index in filled])
    rows = {
        index: split_cells(_without_comment_mark(line), separator)
        for index, line in enumerate(lines)
        if not _BLANK.fullmatch(line)
    }
    above = _lines_above_values(rows, filled, width)
    header = max(above, key=lambda index: _header_rank(rows[index], index, index in filled, width))
    names = rows[header]
    if not _may_be_header(names, width):
        raise InputError(
            f"no line names the {width} columns of its rows. Put a header line above them, and do not use "
            "the comma both between cells and as the decimal mark."
        )
    names = (names + [""] * width)[: max(width, len(_trimmed(names)))]
    last = next((index for index in above if index > header), header)
    if last == header or not _are_units(rows[last], last in filled):
        names = _with_units_from_above(names, [rows[index] for index in above if index < header])
        return Layout(separator, names, frozenset([lines[header]]), header + 1)
    if separator == " " and len(rows[last]) != width:
        raise InputError(f"line {last + 1} has units for only some columns. Write - where there is none.")
    names = [_with_unit(name, unit) for name, unit in zip(names, rows[last] + [""] * len(names), strict=False)]
    return Layout(separator, names, frozenset([lines[header], lines[last]]), last + 1)


def _without_comment_mark(line: str) -> str:
    return line[mark.end() :] if (mark := _COMMENT.match(line)) else line


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _separator_and_width(lines: list[str]) -> tuple[str, int]:
    """The separator that sets most numbers apart, and the usual count of cells in a row."""
    lines = lines[-_ROWS_JUDGED:]
    best, most = (",", 1), (0, 0)
    for separator in _SEPARATORS:
        rows = [cells for line in lines if len(cells := split_cells(line, separator)) > 1]
        numeric = [cells for cells in rows if any(map(is_number, cells))]
        # A header that splits too breaks ties, as between the comma and the semicolon in "0,5;1,5".
        if rows and (score := (len(numeric), any(_names_key(cells) for cells in rows))) > most:
            best, most = (separator, Counter(map(len, numeric or rows)).most_common(1)[0][0]), score
    return best


def _names_key(cells: Iterable[str]) -> bool:
    names = (split_header(cell)[0] for cell in cells)
    return any(is_clock_name(name) or is_shot_name(name) for name in names)


def _may_be_header(cells: list[str], width: int) -> bool:
    enough = len(cells) >= width or _names_key(cells)
    filled = list(filter(None, cells))
    if len(filled) == 2 and is_number(filled[1]):  # A line such as "Shot, 123".
        return False
    return enough and 2 * len(filled) >= width and not all(map(_is_value, cells))


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_missing(cell)


def _lines_above_values(rows: dict[int, list[str]], filled: list[int], width: int) -> list[int]:
    """The lines before the first row of values that follows a possible header."""
    judged = [rows[index] for index in filled[-_ROWS_JUDGED:] if len(rows[index]) == width]
    key = max(range(width), key=lambda column: (is_number(judged[-1][column]), -column)) if judged else 0
    above: list[int] = []
    for index, cells in rows.items():
        numeric = index in filled and key < len(cells) and is_number(cells[key]) and not _names_key(cells)
        if numeric and any(_may_be_header(rows[line], width) for line in above[-_ROWS_JUDGED:]):
            break
        above.append(index)
    return above


def _header_rank(cells: list[str], index: int, uncommented: bool, width: int) -> tuple[int, ...]:
    fits = len(_trimmed(cells)) <= width <= len(cells)
    return (
        _may_be_header(cells, width),
        fits and _names_key(cells),
        fits,
        uncommented,
        not _has_time_unit(cells) or _names_key(cells),
        # Among lines that name no time or shot, one with numbers is rather a row with a slip in it.
        _names_key(cells) or not any(map(is_number, cells)),
        index,
    )


def _bare(unit: str) -> str:
    return unit[1:-1].strip() if unit[:1] + unit[-1:] in ("[]", "()") else unit


def _has_time_unit(cells: list[str]) -> bool:
    return any(_bare(cell).lower() in SECONDS_IN for cell in cells)


def _are_units(cells: list[str], uncommented: bool) -> bool:
    if any(is_number(cell) and cell != "1" and not re.fullmatch(r"1[eE][-+]?\d+", cell) for cell in cells):
        return False
    return not all(map(_is_value, cells)) if uncommented else _has_time_unit(cells)


def _with_units_from_above(names: list[str], titles: list[list[str]]) -> list[str]:
    """Units may stand over the names, or a title may say "time in ms"."""
    clocks = [place for place, name in enumerate(names) if name.lower() in ("time", "t")]
    if not clocks or not titles:
        return names
    if len(titles[-1]) == len(names) and _has_time_unit([titles[-1][clocks[0]]]):
        return list(map(_with_unit, names, titles[-1]))
    for cells in titles:
        if stated := _TIME_UNIT_REMARK.search(" ".join(cells)):
            return [_with_unit(name, stated[1]) if place == clocks[0] else name for place, name in enumerate(names)]
    return names


def _with_unit(name: str, unit: str) -> str:
    return name if not name or _bare(unit) in NO_UNIT else f"{split_header(name)[0]} [{_bare(unit)}]"
