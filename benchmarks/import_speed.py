"""Time an import beside reading the same file with pandas and writing it as netCDF with xarray.

Run with STRIKEPOINT_DATA set to the folder of real measurements; without it only the CSV case runs.
"""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from strikepoint.sources import import_shots

JET_SHOTS = 20


def copy_plainly(path, out):
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    out.mkdir()
    xr.Dataset.from_dataframe(table.set_index("time")).to_netcdf(out / "shot.nc")


def seconds(function, path, out):
    start = time.perf_counter()
    function(path, out)
    elapsed = time.perf_counter() - start
    shutil.rmtree(out)
    return elapsed


def compare(label, paths, scratch, repeats):
    """Each file's best time counts, and the two take turns so that a busy machine slows both."""
    plain, ours = [], []
    for path in paths:
        pairs = [
            [seconds(function, path, scratch / "out") for function in (copy_plainly, import_shots)]
            for _ in range(repeats)
        ]
        plain.append(min(pair[0] for pair in pairs))
        ours.append(min(pair[1] for pair in pairs))
    ratios = [mine / theirs for mine, theirs in zip(ours, plain, strict=True)]
    print(
        f"{label}: import {statistics.median(ours) * 1e3:.1f} ms, pandas and xarray "
        f"{statistics.median(plain) * 1e3:.1f} ms, ratio {statistics.median(ratios):.2f} "
        f"(worst file {max(ratios):.2f})"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if data := os.environ.get("STRIKEPOINT_DATA"):
            shots = sorted(Path(data, "jet", "shots").glob("*.parquet"))[:JET_SHOTS]
            compare(f"JET Parquet, median of {len(shots)} shots", shots, scratch, repeats=5)
        else:
            print("JET Parquet: skipped, as STRIKEPOINT_DATA is not set")

        rows, signals = 200_000, 20
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, signals))).add_prefix("signal_")
        table.insert(0, "time", np.arange(rows) / 10_000)
        path = scratch / "shot_1.csv"
        table.to_csv(path, index=False, float_format="%.7g")
        compare(f"CSV, {rows:,} rows of {signals} signals at 10 kHz", [path], scratch, repeats=3)


if __name__ == "__main__":
    main()
