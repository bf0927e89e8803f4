"""`simulate`, beside drawing one random number for each of its values and writing them."""

import json
from pathlib import Path

import numpy as np

from rows import OUT, Row, Sides, python_command, strikepoint_command

SHOTS, SEED = 3, 41


def write_noise(layout, out):
    import netCDF4

    Path(out).mkdir()
    generator = np.random.default_rng(0)
    for number, shot in enumerate(json.loads(Path(layout).read_text())):
        with netCDF4.Dataset(Path(out, f"{number}.nc"), "w") as file:
            for axis, size in {pair for axes, shape in shot.values() for pair in zip(axes, shape, strict=True)}:
                file.createDimension(axis, size)
            for stored in [file.createVariable(name, "f4", axes) for name, (axes, _) in shot.items()]:
                stored[:] = generator.standard_normal(stored.shape, np.float32)


def layout_of(shots, folder):
    """A file with the axes and shape of each signal of each shot."""
    import xarray as xr

    import strikepoint

    strikepoint.simulate("east", shots, folder / "shots", seed=SEED)
    signals = (xr.load_dataset(path).items() for path in (folder / "shots").glob("*.nc"))
    layout = [{name: (values.dims, values.shape) for name, values in shot} for shot in signals]
    (path := folder / "layout.json").write_text(json.dumps(layout))
    return path


def in_python(scale, folder):
    import strikepoint

    layout = layout_of(SHOTS * scale, folder)
    return Sides(
        lambda out: strikepoint.simulate("east", SHOTS * scale, out, seed=SEED), lambda out: write_noise(layout, out)
    )


def as_command(scale, folder):
    floor = "import sys; from rows.simulator import write_noise; write_noise(*sys.argv[1:])"
    return Sides(
        strikepoint_command("simulate", "--device", "east", "--shots", SHOTS * scale, "--seed", SEED, "--out", OUT),
        python_command(floor, layout_of(SHOTS * scale, folder), OUT),
    )


FLOOR = "a noise value for each of its own, written"
ROWS = [Row("simulate", "Python", FLOOR, "floor", in_python), Row("simulate", "command", FLOOR, "floor", as_command)]
