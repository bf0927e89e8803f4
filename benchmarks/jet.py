"""The real JET shots as a dataset, with their signals' groups, and folds of them."""

import os
from pathlib import Path

import strikepoint

SIGNALS = """
IPLA: {unit: A, group: plasma_current}
IPref: {unit: A, group: pulse_schedule, role: actuator}
ECEcore: {unit: eV, group: kinetics}
SSXcore: {group: soft_x_ray}
LI: {group: equilibrium}
Q95: {group: equilibrium}
ZMAG: {unit: m, group: equilibrium}
Vloop: {unit: V, group: flux_loops}
"""


def jet_dataset(folder):
    if not (folder / "jet").exists():
        source = Path(os.environ["STRIKEPOINT_DATA"]) / "jet"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "jet.yaml").write_text(SIGNALS)
        strikepoint.import_shots(
            source / "shots", folder / "jet", events=source / "events.csv", signals=folder / "jet.yaml"
        )
    return strikepoint.Dataset(folder / "jet")


def split_file(path, shots, test):
    """Every eighth of the other shots validates."""
    rest = [shot for shot in shots if shot not in test]
    parts = dict.fromkeys(rest, "train") | dict.fromkeys(rest[3::8], "val") | dict.fromkeys(test, "test")
    path.write_text("shot,part\n" + "".join(f"{shot},{part}\n" for shot, part in parts.items()))
    return path
