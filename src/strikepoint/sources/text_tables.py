"""The one reader of text tables, as people save or type them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from strikepoint.errors import InputError, concerning
from strikepoint.sources.text_cells import holds_cells, split_cells
from strikepoint.sources.text_files import Block, blocks, open_text, opening_lines
from strikepoint.sources.text_layout import Layout, Opening
from strikepoint.sources.text_rows import Rows

Choose = Callable[[list[str]], Iterable[str]]
"""Picks, from a table's headers, those to read."""

_UNNAMED = "Unnamed: 0"
_OPENING_ROWS = 500


class _Table(NamedTuple):
    layout: Layout
    blocks: Callable[[], Iterable[Block]]
    source: object


def read_text_header(path: Path) -> list[str]:
    """The column names that `read_text_table` gives, without reading the rows."""
    with concerning(path):
        return _open(path).layout.names


def read_text_table(path: Path) -> pd.DataFrame:
    """Columns under their stripped names: numbers as numbers, true and false as flags, and the others as text.

    A row of units becomes part of the names, as in `Ip [kA]`. Errors name the file.
    """
    (table,) = read_text_runs(path)
    return table


def read_text_runs(path: Path, choose: Choose = list, most_values: float = math.inf) -> Iterator[pd.DataFrame]:
    """The table as one or more runs of whole rows, all with the same columns and of about `most_values` at most."""
    with concerning(path):
        yield from _runs(_open(path), choose, most_values)


def table_of_cells(rows: list[list[str]]) -> pd.DataFrame:
    """What `read_text_table` gives for a spreadsheet's cells. In errors, a line is a row of the sheet."""
    (table,) = _runs(_of_cells(rows, "The sheet"))
    return table


def is_headerless(path: Path) -> bool:
    """Whether the rows are numbers, and no line above them names their columns."""
    try:
        return Opening(opening_lines(path)).matrix_layout() is not None
    except InputError:
        return False


def read_text_matrix(path: Path) -> NDArray[np.float64]:
    """The numbers of a headerless file as [rows, columns], with NaN for an empty cell. Errors name the file."""
    with concerning(path):
        opening = Opening(opening_lines(path))
        if (layout := opening.matrix_layout()) is None:
            raise InputError("it is not rows of numbers alone. Remove the header, or put # in front of it.")
        layout = _with_commas_settled(
            layout, [line for line in opening.lines[layout.body_start :] if holds_cells(line)]
        )
        (table,) = _runs(_Table(layout, lambda: blocks(path, layout.body_start), path))
        if worded := [name for name, column in table.items() if column.dtype.kind not in "fi"]:
            raise InputError(f"column {worded[0]} holds words. Keep numbers alone in a file without a header.")
    return table.to_numpy(np.float64, copy=True)


def _with_commas_settled(layout: Layout, lines: list[str]) -> Layout:
    """Without a header, `0,5` is one number or two. Only a decimal comma is followed by a needless zero."""
    if layout.separator != "," or not all(re.fullmatch(r"\s*-?\d+,\d+([eE][-+]?\d+)?\s*", line) for line in lines):
        return layout
    if not any(re.search(r",0\d|-0,", line) for line in lines):
        raise InputError(
            f"'{lines[0]:.60}' could be two numbers, or one with a decimal comma. Save it with decimal points."
        )
    return Layout(";", layout.names[:1], layout.header_lines, layout.body_start)


def _open(path: Path) -> _Table:
    opening = Opening(opening_lines(path))
    if opening.is_transposed():
        with open_text(path) as file:
            rows = [split_cells(line.strip("\n"), opening.separator) for line in file if holds_cells(line)]
        return _of_cells(_turned(rows, opening.width), path)
    layout = opening.layout()
    return _Table(layout, lambda: blocks(path, layout.body_start), path)


def _turned(rows: list[list[str]], width: int) -> list[list[str]]:
    """The columns of a transposed table, without its titles."""
    rows = rows[
        next((index for index, cells in enumerate(rows) if len(cells) == width and any(cells[2:] or cells[1:])), 0) :
    ]
    if uneven := [cells for cells in rows if len(cells) < width or any(cells[width:])]:
        raise InputError(
            f"its names run down the first column, but the row '{uneven[0][0]:.60}' has {len(uneven[0])} cells and "
            f"others have {width}. Give each row one cell a sample, empty where a value is missing."
        )
    return [list(cells) for cells in zip(*rows, strict=False)]


def _of_cells(rows: list[list[str]], source: object) -> _Table:
    columns = [column for column in zip_longest(*rows, fillvalue="") if any(column)]
    lines = [";".join(map(_quoted, cells)) for cells in zip(*columns, strict=True)]
    opening = Opening(lines[:_OPENING_ROWS], (";", len(columns)))
    layout = opening.layout()
    body = Block("\n".join([*lines[layout.body_start :], ""]), layout.body_start, last=True)
    return _Table(layout, lambda: [body], source)


def _quoted(cell: str) -> str:
    cell = " ".join(cell.split()).replace('"', "'")
    return f'"{cell}"' if ";" in cell and holds_cells(cell) else cell.replace(";", ",")


def _runs(table: _Table, choose: Choose = list, most_values: float = math.inf) -> Iterator[pd.DataFrame]:
    names = table.layout.names
    chosen = set(choose([names[0] or _UNNAMED, *filter(None, names[1:])]))
    places = [place for place, name in enumerate(names) if (name or _UNNAMED) in chosen]
    if not places:
        yield pd.DataFrame()
        return
    rows = Rows(
        table.layout, sorted({*places, *(place for place in range(1, len(names)) if not names[place])}), table.source
    )
    kinds = rows.typing.kinds
    run: list[dict[int, pa.Array]] = []
    held, looked_ahead = 0, False
    for block in table.blocks():
        columns = rows.read(block)
        if stray := [place for place in kinds if place and not names[place]]:
            raise InputError(
                f"column {stray[0] + 1} has values but no name. Name every column in the header, and do not "
                "use the comma both between cells and as the decimal mark."
            )
        size = sum(map(len, columns.values()))
        if run and held + size > most_values:
            if not looked_ahead:
                kinds.update(
                    _kinds_further_on(table, [place for place in places if names[place] and place not in kinds])
                )
                looked_ahead = True
            yield _frame(run, names, kinds)
            run, held = [], 0
        run.append(columns)
        held += size
    yield _frame(run, names, kinds)


def _kinds_further_on(table: _Table, places: list[int]) -> dict[int, pa.DataType]:
    """What columns that begin empty turn out to hold, so that all runs agree."""
    # The first column tells rows from other lines quickly.
    rows = Rows(table.layout, sorted({0, *places}), table.source)
    for block in table.blocks() if places else ():
        rows.read(block)
        if rows.typing.kinds.keys() >= set(places):
            break
    return rows.typing.kinds


def _frame(run: list[dict[int, pa.Array]], names: list[str], kinds: dict[int, pa.DataType]) -> pd.DataFrame:
    """Without rows that are empty throughout. A column stays whole numbers if all its cells are."""
    columns = {}
    for place in [place for place in run[0] if names[place] or place in kinds]:
        parts = [block[place] for block in run]
        whole = place in kinds and all(part.type == pa.int64() for part in parts)
        kind = pa.int64() if whole and kinds[place] == pa.float64() else kinds.get(place, pa.float64())
        columns[str(place)] = pa.chunked_array([part.cast(kind, safe=False) for part in parts], kind)
    frame = pa.table(columns).to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get, use_threads=False)
    if all(column.null_count for column in columns.values()):
        frame = frame.dropna(how="all").reset_index(drop=True)
    frame.columns = [names[int(place)] or _UNNAMED for place in columns]
    return pd.DataFrame(frame)
