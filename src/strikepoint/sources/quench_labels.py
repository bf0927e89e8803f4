"""How shots ended, from their plasma current, for an import that has no --events table."""

from collections import Counter
from typing import NamedTuple

import xarray as xr

from strikepoint.errors import listing, notices
from strikepoint.physics.quench import ShotEnding, ending_from_current
from strikepoint.shots.current import plasma_current
from strikepoint.shots.dataset import DERIVED
from strikepoint.shots.signals import Signal, held_steps
from strikepoint.sources.own_labels import SAID_TO_DISRUPT


class Derivation(NamedTuple):
    verdict: str
    current: str | None


def derive_ending(shot: xr.Dataset) -> Derivation | None:
    """Set how the shot ended, unless it says so itself or its current leaves a doubt."""
    if "disruption_time" in shot.attrs or shot.attrs.get("disruption_source"):
        return None
    current = _current_of(shot)
    ending = _ending_of(shot, current.name) if current else ShotEnding("undetermined")
    if ending.verdict == "healthy" and shot.attrs.get(SAID_TO_DISRUPT):
        ending = ShotEnding("undetermined")
    if ending.verdict != "undetermined":
        shot.attrs.update(disruption_time=ending.time, disruption_source=DERIVED)
    return Derivation(ending.verdict, current.name if current else None)


def report_endings(derivations: list[Derivation]) -> None:
    verdicts = Counter(verdict for verdict, _ in derivations)
    if verdicts["disrupted"] or verdicts["healthy"]:
        notices.warning(
            "Endings derived from the current quench in %s: %s. Give --events to use your own labels.",
            listing(sorted({current for _, current in derivations if current})),
            ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())),
        )


def _current_of(shot: xr.Dataset) -> Signal | None:
    return plasma_current(Signal.of(shot, str(name)) for name in shot.data_vars if shot.variables[name].ndim == 1)


def _ending_of(shot: xr.Dataset, current: str) -> ShotEnding:
    # Held copies would turn a slow signal's ramp into a staircase of small quenches.
    measured = ~held_steps(shot, current)
    return ending_from_current(*(shot.variables[name].to_numpy()[measured] for name in ("time", current)))
