"""Shots in CSV and other text tables."""

from pathlib import Path

import xarray as xr

from strikepoint.errors import concerning
from strikepoint.sources.columns import Column, dataset_of
from strikepoint.sources.names import Wanted, split_header
from strikepoint.sources.text_tables import read_text_header, read_text_table


def read(path: Path, wanted: Wanted) -> xr.Dataset:
    if not any(wanted(split_header(header)[0]) for header in read_text_header(path)):
        return xr.Dataset()
    table = read_text_table(path)
    columns = [Column(str(header), values.to_numpy()) for header, values in table.items()]
    with concerning(path):
        return dataset_of(column for column in columns if wanted(split_header(column.header)[0]))
