"""`import` and `inspect`, on random shots of 37 signals at 7.3 kHz. Ten times the size is ten times as long."""

from functools import partial
from pathlib import Path

import numpy as np

from rows import OUT, Row, Sides, python_command, shared, strikepoint_command

SHOTS, SIGNALS, RATE, SAMPLES = 4, 37, 7300, 15_001
NAMES = [f"{chr(97 + place // 26)}{chr(97 + place % 26)}x" for place in range(SIGNALS)]


def table_of(number, scale):
    import pandas as pd

    table = pd.DataFrame(np.random.default_rng(number).normal(size=(SAMPLES * scale, SIGNALS)), columns=NAMES)
    return table.assign(time=np.arange(len(table)) / RATE)


def write_files(suffix, scale, folder):
    import h5py

    folder.mkdir()
    for number in range(SHOTS):
        table, path = table_of(number, scale), folder / f"{number}.{suffix}"
        if suffix == "csv":
            table.to_csv(path, index=False, float_format="%.10g")
        elif suffix == "parquet":
            table.to_parquet(path)
        elif suffix == "nc":
            table.set_index("time").to_xarray().to_netcdf(path)
        else:
            with h5py.File(path, "w") as file:
                file.update(table.items())


def files(suffix, scale):
    return shared(f"raw-{suffix}-{scale}", partial(write_files, suffix, scale))


def columns_of(path):
    """By the quickest library for the format."""
    if path.suffix in (".nc", ".h5"):
        import h5py

        with h5py.File(path) as file:
            return {name: values[:] for name, values in file.items()}
    import pyarrow.csv
    import pyarrow.parquet

    if path.suffix == ".csv":
        table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))
    else:
        table = pyarrow.parquet.ParquetFile(path).read(use_threads=False)
    return {name: table[name].to_numpy() for name in table.column_names}


def averaged(table):
    import xarray as xr

    steps = np.ceil(table["time"] * 1000 - 1e-6) / 1000
    return xr.Dataset.from_dataframe(table.drop(columns="time").groupby(steps).mean())


def with_pandas(source, out):
    import pandas as pd
    import xarray as xr

    readers = {
        ".csv": pd.read_csv,
        ".parquet": pd.read_parquet,
        ".nc": lambda path: xr.load_dataset(path).to_dataframe().reset_index(),
        ".h5": lambda path: pd.DataFrame(columns_of(path)),
    }
    Path(out).mkdir()
    for path in Path(source).iterdir():
        averaged(readers[path.suffix](path)).to_netcdf(Path(out, f"{path.stem}.nc"))
    return out


def read_and_write(source, out):
    """As many values as an import writes, with nothing averaged or checked."""
    import netCDF4

    Path(out).mkdir()
    for path in Path(source).iterdir():
        columns = columns_of(path)
        steps = round(len(columns["time"]) * 1000 / RATE)
        with netCDF4.Dataset(Path(out, f"{path.stem}.nc"), "w") as file:
            file.createDimension("time", steps)
            for stored in [file.createVariable(name, "f8", "time") for name in columns]:
                stored[:] = columns[stored.name][:steps]


def same_shots(ours, theirs):
    import xarray as xr

    for number in range(SHOTS):
        xr.testing.assert_allclose(*(xr.load_dataset(Path(out, f"{number}.nc")) for out in (ours, theirs)))


def importing(suffix, plain, scale, folder):
    from strikepoint import import_shots

    source = files(suffix, scale)
    agree = same_shots if plain is with_pandas else None
    return Sides(lambda out: import_shots(source, out).path, partial(plain, source), agree)


def import_command(scale, folder):
    source = files("parquet", scale)
    code = "import sys; from rows.imports import with_pandas; with_pandas(*sys.argv[1:])"
    return Sides(strikepoint_command("import", source, "--out", OUT), python_command(code, source, OUT), same_shots)


def from_frame(scale, folder):
    import xarray as xr

    from strikepoint import as_shot

    table = table_of(0, scale)
    return Sides(lambda out: as_shot(table), lambda out: averaged(table), xr.testing.assert_allclose)


def summary_with_xarray(dataset):
    import xarray as xr

    shots = map(xr.load_dataset, sorted(Path(dataset).glob("*.nc")))
    summaries = [(shot.min(), shot.max(), shot.isnull().mean()) for shot in shots]
    return max(float(largest[NAMES[0]]) for _, largest, _ in summaries)


def dataset_of(scale):
    from strikepoint import import_shots

    return shared(f"imported-{scale}", partial(import_shots, files("parquet", scale)))


def inspecting(scale, folder):
    from strikepoint import inspect

    dataset = dataset_of(scale)
    return Sides(
        lambda out: inspect(dataset)["signals"][0]["maximum"],
        lambda out: summary_with_xarray(dataset),
        np.testing.assert_equal,
    )


def inspect_command(scale, folder):
    code = "import sys; from rows.imports import summary_with_xarray; summary_with_xarray(sys.argv[1])"
    return Sides(strikepoint_command("inspect", dataset_of(scale)), python_command(code, dataset_of(scale)))


FORMATS = {"CSV": "csv", "Parquet": "parquet", "netCDF": "nc", "HDF5": "h5"}
ROWS = [
    *(
        Row(f"import {name}", "Python", beside, kind, partial(importing, suffix, plain))
        for name, suffix in FORMATS.items()
        for beside, kind, plain in [("pandas, xarray", "peer", with_pandas), ("read, write", "floor", read_and_write)]
    ),
    Row("import Parquet", "command", "a script of pandas and xarray", "peer", import_command),
    Row("as_shot", "Python", "pandas, xarray", "peer", from_frame),
    Row("inspect", "Python", "xarray's min, max and isnull", "peer", inspecting),
    Row("inspect", "command", "a script of the same", "peer", inspect_command),
]
