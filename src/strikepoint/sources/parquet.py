"""Shots in Parquet tables."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xarray as xr
from numpy.typing import NDArray

from strikepoint.errors import concerning
from strikepoint.shots.files import reading_as
from strikepoint.sources.attributes import shot_attributes
from strikepoint.sources.columns import Column, dataset_of
from strikepoint.sources.names import Wanted, is_shot_name, split_header


def read(path: Path, wanted: Wanted) -> xr.Dataset:
    with concerning(path):
        with reading_as("Parquet"), pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            names = [name for name in dict.fromkeys(schema.names) if wanted(split_header(name)[0])]
            table = file.read(names, use_threads=False)
            columns = [
                Column(
                    field.name,
                    _values(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()),
                    _unit(field),
                )
                for field, column in zip(table.schema, table.columns, strict=True)
            ]
            ranges = [column for column in _range_indexes(schema) if wanted(split_header(column.header)[0])]
            attributes = _attributes(schema.metadata or {})
        raw = dataset_of(columns + [column for column in ranges if len(column.values) == table.num_rows])
    raw.attrs = shot_attributes(attributes)
    return raw


def _unit(field: pa.Field) -> str:
    metadata = field.metadata or {}
    return str(metadata.get(b"units", metadata.get(b"unit", b"")).decode())


def _range_indexes(schema: pa.Schema) -> list[Column]:
    """Pandas stores an evenly spaced integer index as its bounds alone."""
    return [
        Column(str(index["name"]), np.arange(index["start"], index["stop"], index["step"]))
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index["name"] is not None
    ]


def _attributes(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    stated = {key.decode(): value.decode() for key, value in metadata.items() if is_shot_name(key.decode())}
    return stated | dict(json.loads(metadata.get(b"PANDAS_ATTRS", b"{}")))


def _values(column: pa.Array) -> NDArray[Any]:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _values(column.dictionary_decode())
    if pa.types.is_decimal(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        column = column.cast(pa.float64())
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        flat, filled = _values(column.flatten()), lengths > 0
        if flat.ndim == 1 and flat.dtype.kind in "fiu" and len(set(lengths[filled])) == 1:
            profiles = np.full((len(column), lengths.max()), np.nan, np.promote_types(flat.dtype, np.float32))
            profiles[filled] = flat.reshape(-1, lengths.max())
            return profiles
    return np.asarray(column.to_numpy(zero_copy_only=False))
