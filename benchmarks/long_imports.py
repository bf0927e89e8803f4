"""Peak memory of `strikepoint import` on very long shots in each format, and its time on very many shots.

All data is random. It needs about 6 GB of temporary disk space and ten minutes; name formats to run only those.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import xarray as xr

MEASURED = (
    "import sys; from strikepoint.cli import main\n"
    "try: main(sys.argv[1:])\n"
    "finally: print([line for line in open('/proc/self/status') if 'VmHWM' in line][0].split()[1])"
)


def fast_signal():
    samples = 100_000_000
    return {"time": np.arange(samples) / 250_000, "mirnov": np.random.default_rng(0).random(samples, np.float32)}


def long_pulse():
    random, steps = np.random.default_rng(0), 1_000_000
    signals = {f"signal_{chr(97 + place // 26)}{chr(97 + place % 26)}": random.random(steps) for place in range(67)}
    return {"time": np.arange(steps) / 1000, **signals, "heat_flux": random.random((steps, 116), np.float32)}


def as_xarray(arrays):
    return xr.Dataset({name: (("time", "r")[: values.ndim], values) for name, values in arrays.items()})


def as_table(arrays):
    columns = {name: values for name, values in arrays.items() if values.ndim == 1}
    columns |= {f"heat_flux_{place}": values for place, values in enumerate(np.transpose(arrays.get("heat_flux", [])))}
    return pa.table(columns)


def to_hdf5(arrays, path):
    with h5py.File(path, "w") as file:
        file.update(arrays)


WRITERS = {
    "nc": lambda arrays, path: as_xarray(arrays).to_netcdf(path),
    "zarr": lambda arrays, path: as_xarray(arrays).to_zarr(path, consolidated=False),
    "h5": to_hdf5,
    "npz": lambda arrays, path: np.savez(path, **arrays),
    "parquet": lambda arrays, path: as_table(arrays).to_pandas().to_parquet(path),
    "csv": lambda arrays, path: pyarrow.csv.write_csv(as_table(arrays), path),
}


def imported(source, out):
    """Seconds and peak megabytes of the command."""
    start = time.perf_counter()
    arguments = [sys.executable, "-c", MEASURED, "import", source, "--out", out, "--workers", "1"]
    printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - start, int(printed.split()[-1]) / 1000


def long_shots(formats):
    for label, make in {"250 kHz, 100 million samples": fast_signal, "1,000 s, 183 channels": long_pulse}.items():
        arrays = make()
        size = sum(values.nbytes for values in arrays.values()) / 1e6
        for suffix in formats:
            with tempfile.TemporaryDirectory() as folder:
                WRITERS[suffix](arrays, path := Path(folder, f"1.{suffix}"))
                seconds, megabytes = imported(path, Path(folder, "out"))
            print(f"{label}, {suffix}: {megabytes:.0f} MB ({megabytes / size:.2f} of its values), {seconds:.1f} s")


def many_shots():
    random, costs = np.random.default_rng(0), {}
    for count in (1, 100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                table = pd.DataFrame(random.random((2000, 20)), columns=list("abcdefghijklmnopqrsu"))
                table.assign(time=np.arange(2000) / 1000).to_parquet(Path(folder, f"{number}.parquet"))
            costs[count] = imported(folder, out := Path(folder, "out"))
            shutil.rmtree(out)
        print(f"{count} shots: {costs[count][0]:.1f} s, {costs[count][1]:.0f} MB")
    start_up = costs[1][0]
    print(f"Beyond start-up, 1,000 shots take {(costs[1000][0] - start_up) / (costs[100][0] - start_up):.1f} times 100")


if __name__ == "__main__":
    long_shots(sys.argv[1:] or WRITERS)
    many_shots()
