"""The whole path on simulated shots, for a first look."""

from itertools import count
from pathlib import Path

import strikepoint
from strikepoint.atomic import require_unused
from strikepoint.cli import printing
from strikepoint.training.budget import training_seconds

SHOTS = 77
SPLIT = (64, 8, 5)


def _unused_folder() -> Path:
    names = ("strikepoint-demo" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(Path(name) for name in names if not Path(name).exists())


def run_demo(out: Path | None, minutes: float) -> None:
    out = out or _unused_folder()
    require_unused(out)
    seconds = training_seconds(minutes, None)
    print(f"Simulating {SHOTS} EAST-like shots", flush=True)
    dataset = strikepoint.simulate("east", SHOTS, out / "shots")
    print(f"Training for {seconds:.0f} s", flush=True)
    model = strikepoint.train(dataset, out / "model", minutes=minutes, split=SPLIT)
    printing.model_written(model, out / "model")
    evaluation = strikepoint.evaluate(model, dataset, device="east")
    printing.scores(evaluation)
    strikepoint.write_report(model, dataset, evaluation, out / "report.html")
    print(f"Open {out / 'report.html'} to see the predicted heat flux beside the measured one.\n")
    printing.next_commands(
        "Watch it live, and click sensors to kill them",
        ["monitor", out / "model", "--replay", out / "shots", "--device", "east"],
    )
    printing.next_commands(
        "Next, on your own shots (CSV, Parquet, netCDF or FAIR-MAST zarr)",
        ["import", "my-files/", "--out", "data/mine"],
        ["inspect", "data/mine"],
        ["train", "data/mine", "--task", "reconstruct", "--target", "heat_flux", "--out", "runs/mine"],
        ["evaluate", "runs/mine", "data/mine", "--report", "mine.html"],
    )
