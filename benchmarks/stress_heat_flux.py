"""Heat flux under faults, and the time that a full `stress` takes, on the models that accuracy.py has trained.

python benchmarks/stress_heat_flux.py FOLDER [SEED ...]
"""

import logging
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import strikepoint

CELLS = [
    ("dropout", "50%"),
    *((scenario, "6 signals") for scenario in ("ablation", "stuck", "silent zero")),
    *((f"{place} gap", "20%") for place in ("front", "random", "end")),
]


def main(folder, *seeds):
    logging.getLogger("strikepoint").setLevel(logging.ERROR)
    folder, errors = Path(folder), defaultdict(lambda: defaultdict(list))
    for seed in seeds or range(3):
        for name in ("sentinel", "gru"):
            started = time.perf_counter()
            scenarios = None if name == "sentinel" else [scenario for scenario, _ in CELLS]
            result = strikepoint.stress(folder / f"{name}-{seed}", folder / "east", scenarios=scenarios)
            if name == "sentinel":
                print(f"All of stress on {len(result['shots'])} shots: {time.perf_counter() - started:.0f} s")
            errors["clean", ""][name].append(result["clean"]["mse"])
            for cell in result["cells"] + result["further"]:
                if (key := (cell["scenario"], cell["case"])) in CELLS:
                    errors[key][name].append(cell["imputers"]["none"]["mse"])
    print("Simulated MSE without an imputer: sentinel, gru, their ratio, and that by seed")
    for key, by_name in errors.items():
        ours, theirs = np.array(by_name["sentinel"]), np.array(by_name["gru"])
        print(
            f"{' '.join(key):24} {ours.mean():.4f} {theirs.mean():.4f} {ours.sum() / theirs.sum():.2f}",
            (ours / theirs).round(2),
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
