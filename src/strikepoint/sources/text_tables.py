"""The one reader of text tables, as people save or type them."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from strikepoint.errors import InputError, concerning, notices
from strikepoint.sources.text_files import open_text
from strikepoint.sources.text_layout import Layout, find_layout, holds_cells
from strikepoint.sources.text_numbers import is_number, parse_columns

_LINES_FOR_LAYOUT = 500
_CUT_SHORT = "The file may be cut short: copy or export it again"


def read_text_header(path: Path) -> list[str]:
    """The column names that `read_text_table` gives, without reading the rows."""
    with concerning(path), open_text(path) as file:
        return find_layout([line.removesuffix("\n") for line in islice(file, _LINES_FOR_LAYOUT)]).names


def read_text_table(path: Path) -> pd.DataFrame:
    """Columns under their stripped names, numeric ones as numbers and the others as text.

    A row of units becomes part of the names, as in `Ip [kA]`. Errors name the file.
    """
    with concerning(path):
        with open_text(path) as file:
            lines = file.read().split("\n")
        layout = find_layout(lines[:_LINES_FOR_LAYOUT])
        body = _Body(lines, layout)
        cells = body.columns()
        _check_last_cell(path, lines[-1], cells[len(cells) - 1])
        columns = parse_columns(cells, body.locate)
        for place, name in enumerate(layout.names):
            if not name and pd.isna(columns[place]).all():
                del columns[place]
            elif not name and place:
                raise InputError(
                    f"column {place + 1} has values but no name. Name every column in the header, and do not "
                    "use the comma both between cells and as the decimal mark."
                )
    names = [layout.names[place] or "Unnamed: 0" for place in columns]
    return pd.DataFrame(columns, copy=False).set_axis(names, axis="columns")


class _Body:
    """The lines below the header that hold values."""

    def __init__(self, lines: list[str], layout: Layout) -> None:
        self.layout = layout
        self.indices = [
            index
            for index in range(layout.body_start, len(lines))
            if holds_cells(lines[index]) and lines[index] not in layout.header_lines
        ]
        self.lines = [lines[index] for index in self.indices]
        if layout.separator == " ":
            self.lines = [" ".join(line.split()) for line in self.lines]

    def columns(self) -> dict[int, pa.Array]:
        names = [str(place) for place in range(len(self.layout.names))]
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer("\n".join([*self.lines, ""]).encode()),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self.layout.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
            if len(table) == len(self.lines):
                return {place: column.combine_chunks() for place, column in enumerate(table.columns)}
        except pa.ArrowInvalid:
            pass
        # Rows of uneven length or with open quotes: go through them one by one, to mend or name them.
        rows = [self._fitted(line, cells) for line, cells in self._rows()]
        return {
            place: pa.array([row[place] or None for row in rows], pa.string()) for place in range(len(names))
        }

    def locate(self, column: int, row: int) -> str:
        line, cells = next(islice(self._rows(), row, None))
        return f"'{cells[column].strip()}' on line {line} (column '{self.layout.names[column]}')"

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number of the line that it starts on."""
        ended = (f"{line}\n" for line in self.lines)
        reader = csv.reader(ended, delimiter=self.layout.separator, skipinitialspace=True)
        start = 0
        try:
            for cells in reader:
                if reader.line_num == len(self.lines) and cells[-1].endswith("\n"):
                    raise csv.Error
                yield self.indices[start] + 1, cells
                start = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"a quote on line {self.indices[start] + 1} is never closed. {_CUT_SHORT}, or close the quote."
            ) from error

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.layout.names)
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            way_out = "Give each row one cell a column, empty where a value is missing"
            if line == self.indices[-1] + 1 and len(cells) < width:
                way_out = f"{_CUT_SHORT}, or complete or remove that line"
            raise InputError(f"line {line} has {len(cells)} cells, but the header has {width}. {way_out}.")
        return cells


def _check_last_cell(path: Path, unended: str, cells: pa.Array) -> None:
    """A file cut inside its last number still parses; only that number's length gives it away."""
    *earlier, last = [(cell or "").strip() for cell in cells[-50:].to_pylist()] or [""]
    if not holds_cells(unended) or not earlier or not all(map(is_number, earlier)):
        return
    if len(earlier) >= 10 and len(last) + 1 < min(map(len, earlier)):
        raise InputError(
            f"it ends in the middle of a line, on '{last}', which is shorter than the numbers above it. "
            f"{_CUT_SHORT}, or end it with a line break if it is whole."
        )
    if len(last) < len(earlier[-1]):
        notices.warning("%s ends on '%s' without a line break. Check that it is not cut short.", path, last)
