"""Peak memory of training at 77 and 770 simulated shots, and the time of two workers against one process.

Usage: python benchmarks/scale.py FOLDER [memory|workers]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import strikepoint


def run(*arguments):
    """Seconds and peak megabytes of a command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "strikepoint", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def memory(few, many, scratch):
    for model, steps in [("sentinel", 3000), ("safedivertor", 30), ("gru", 200)]:
        peaks = [
            run("train", shots, "--model", model, "--steps", steps, "--out", scratch / f"{model}-{shots.name}")[1]
            for shots in (few, many)
        ]
        print(f"{model}: {peaks[0]:.0f} MB at 77 shots; {peaks[1] / peaks[0]:.2f} times that at 770", flush=True)


def workers(few, many, scratch):
    run("train", few, "--steps", 200, "--split", "10,7,60", "--out", scratch / "model")
    commands = {
        "import of 770 shots": lambda count: ["import", many, "--out", scratch / f"import-{count}"],
        "stress on 60 shots": lambda _: ["stress", scratch / "model", few, "--scenarios", "study"],
        "compare of 4 trainings": lambda count: [
            *("compare", few, "--models", "gru", "--seeds", 4, "--steps", 300, "--out", scratch / f"compare-{count}")
        ],
    }
    for name, arguments in commands.items():
        one, two = (run(*arguments(count), "--workers", count)[0] for count in (1, 2))
        print(f"{name}: {one:.0f} s in one process; {one / two:.2f} times as fast with two workers", flush=True)


if __name__ == "__main__":
    folder, parts = Path(sys.argv[1]), sys.argv[2:] or ["memory", "workers"]
    datasets = [folder / f"east{count}" for count in (77, 770)]
    for path, count in zip(datasets, (77, 770), strict=True):
        if not path.exists():
            strikepoint.simulate("east", count, path)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for part in parts:
            {"memory": memory, "workers": workers}[part](*datasets, Path(scratch))
