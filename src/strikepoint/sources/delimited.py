"""Shots in CSV and other text tables."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from strikepoint.errors import concerning
from strikepoint.sources.columns import Column, dataset_of
from strikepoint.sources.names import Wanted, split_header
from strikepoint.sources.text_tables import read_text_header, read_text_table


def read(path: Path, wanted: Wanted) -> xr.Dataset:
    if not any(wanted(split_header(header)[0]) for header in read_text_header(path)):
        return xr.Dataset()
    table = read_text_table(path)
    columns = [Column(str(header), _values(values)) for header, values in table.items()]
    with concerning(path):
        return dataset_of(column for column in columns if wanted(split_header(column.header)[0]))


def _values(column: "pd.Series[Any]") -> NDArray[Any]:
    """A column of True and False is a signal of ones and zeros."""
    if column.dtype.kind not in "fiu":
        flags = column.str.lower().map({"true": 1.0, "false": 0.0})
        if flags.count() == column.count():
            return flags.to_numpy(float)
    return column.to_numpy()
