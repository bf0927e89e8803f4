"""How shots ended, from their plasma current, for an import that has no --events table."""

from collections import Counter
from collections.abc import Iterable, Iterator

import xarray as xr

from strikepoint.errors import listing, notices
from strikepoint.physics.quench import ShotEnding, ending_from_current
from strikepoint.shots.current import plasma_current
from strikepoint.shots.signals import Signal, held_steps


def with_derived_endings(shots: Iterable[xr.Dataset]) -> Iterator[xr.Dataset]:
    """Set how each shot ended, unless it says so itself or its current leaves a doubt."""
    verdicts: Counter[str] = Counter()
    currents: set[str] = set()
    for shot in shots:
        if "disruption_time" not in shot.attrs and not shot.attrs.get("disruption_source"):
            ending = ShotEnding("undetermined")
            if current := _current_of(shot):
                currents.add(current.name)
                ending = _ending_of(shot, current.name)
            verdicts[ending.verdict] += 1
            if ending.verdict != "undetermined":
                shot.attrs.update(disruption_time=ending.time, disruption_source="current quench")
        yield shot
    if verdicts["disrupted"] or verdicts["healthy"]:
        notices.warning(
            "Endings derived from the current quench in %s: %s. Give --events to use your own labels.",
            listing(sorted(currents)),
            ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items())),
        )


def _current_of(shot: xr.Dataset) -> Signal | None:
    return plasma_current(Signal.of(shot, str(name)) for name in shot.data_vars if shot.variables[name].ndim == 1)


def _ending_of(shot: xr.Dataset, current: str) -> ShotEnding:
    # Held copies would turn a slow signal's ramp into a staircase of small quenches.
    measured = ~held_steps(shot, current)
    return ending_from_current(*(shot.variables[name].to_numpy()[measured] for name in ("time", current)))
