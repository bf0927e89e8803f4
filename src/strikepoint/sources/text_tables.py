"""The one reader of text tables, as people save or type them."""

import csv
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from strikepoint.errors import InputError, concerning, notices
from strikepoint.sources.text_files import open_text
from strikepoint.sources.text_layout import Layout, find_layout, holds_cells
from strikepoint.sources.text_numbers import is_number, parse_columns

_LINES_FOR_LAYOUT = 500
_CUT_SHORT = "The file may be cut short: copy or export it again"


def read_text_header(path: Path) -> list[str]:
    """The column names that `read_text_table` gives, without reading the rows."""
    with concerning(path):
        return _read_layout(path).names


def read_text_table(path: Path) -> pd.DataFrame:
    """Columns under their stripped names, numeric ones as numbers and the others as text.

    A row of units becomes part of the names, as in `Ip [kA]`. Errors name the file.
    """
    with concerning(path):
        layout = _read_layout(path)
        columns = _plain_columns(path, layout) or _spelled_columns(path, layout)
        empty = {place: pd.isna(values) for place, values in columns.items()}
        for place, name in enumerate(layout.names):
            if not name and empty[place].all():
                del columns[place]
            elif not name and place:
                raise InputError(
                    f"column {place + 1} has values but no name. Name every column in the header, and do not "
                    "use the comma both between cells and as the decimal mark."
                )
    if (blank := np.logical_and.reduce(list(empty.values()))).any():
        columns = {place: values[~blank] for place, values in columns.items()}
    names = [layout.names[place] or "Unnamed: 0" for place in columns]
    return pd.DataFrame(columns, copy=False).set_axis(names, axis="columns")


def _read_layout(path: Path) -> Layout:
    with open_text(path) as file:
        return find_layout([line.removesuffix("\n") for line in islice(file, _LINES_FOR_LAYOUT)])


def _parse(source: object, layout: Layout, skip: int, kind: pa.DataType | None) -> list[pa.Array]:
    """The columns by Arrow's parser, all of one type or else inferred; none if it finds fault with a row."""
    names = [str(place) for place in range(len(layout.names))]
    types = dict.fromkeys(names, kind) if kind else None
    try:
        table = pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=skip, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=layout.separator),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )
    except pa.ArrowInvalid:
        return []
    return [column.combine_chunks() for column in table.columns]


def _plain_columns(path: Path, layout: Layout) -> dict[int, NDArray[Any]]:
    """The columns if all below the header is whole rows of plain numbers, which need no second look."""
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read() != b"\n" or layout.separator == " ":
            return {}
    columns = _parse(str(path), layout, layout.body_start, None)
    if any(column.type not in (pa.int64(), pa.float64()) for column in columns):
        return {}
    return {place: column.to_numpy(zero_copy_only=False) for place, column in enumerate(columns)}


def _spelled_columns(path: Path, layout: Layout) -> dict[int, NDArray[Any]]:
    with open_text(path) as file:
        lines = file.read().split("\n")
    body = _Body(lines, layout)
    cells = body.columns()
    _check_last_cell(path, lines[-1], cells[-1])
    return parse_columns(dict(enumerate(cells)), body.locate)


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

    def columns(self) -> list[pa.Array]:
        text = pa.py_buffer("\n".join([*self.lines, ""]).encode())
        columns = _parse(text, self.layout, 0, pa.string())
        if columns and len(columns[0]) == len(self.lines) and not self.lines[-1].count('"') % 2:
            return columns
        # Rows of uneven length or with open quotes: go through them one by one, to mend or name them.
        rows = [self._fitted(line, cells) for line, cells in self._rows()]
        places = range(len(self.layout.names))
        return [pa.array([row[place] or None for row in rows], pa.string()) for place in places]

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
                f"a quote on line {self.indices[start] + 1} is never closed. {_CUT_SHORT}, or close it."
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
    numbers = list(filter(is_number, earlier))
    if not holds_cells(unended) or not numbers:
        return
    if len(earlier) == len(numbers) >= 10 and len(last) + 1 < min(map(len, numbers)):
        raise InputError(
            f"it ends in the middle of a line, on '{last}', which is shorter than the numbers above it. "
            f"{_CUT_SHORT}, or end it with a line break if it is whole."
        )
    if last and len(last) < len(numbers[-1]):
        notices.warning("%s ends on '%s' without a line break. Check that it is not cut short.", path, last)
