"""The --events table: which shots disrupted, and when."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.shots.clocks import SECONDS_IN, is_clock_name
from strikepoint.sources.names import is_shot_name, split_header
from strikepoint.sources.numbering import shot_numbers

_DISRUPTION_TIME = re.compile(rf"disruption[_\- ]*time(?:[_\- /]+({'|'.join(SECONDS_IN)}))?", re.IGNORECASE)


def is_events_header(header: list[str]) -> bool:
    names = [split_header(cell)[0] for cell in header]
    others = [name for name in names if not _DISRUPTION_TIME.fullmatch(name)]
    return len(others) < len(names) and not any(
        is_clock_name(name) and not name.lower().endswith("_time") for name in others
    )


@dataclass(frozen=True)
class Events:
    path: Path
    times: dict[int, float]
    """Seconds by shot number, NaN for a healthy shot."""

    @classmethod
    def read(cls, path: Path) -> "Events":
        from strikepoint.sources.text_tables import read_text_table

        table = read_text_table(path)
        headers = [split_header(str(header)) for header in table.columns]
        shots = [place for place, (name, _) in enumerate(headers) if is_shot_name(name)]
        timed = [
            (place, unit or match[1] or "s")
            for place, (name, unit) in enumerate(headers)
            if (match := _DISRUPTION_TIME.fullmatch(name))
        ]
        with concerning(path):
            if len(shots) != 1 or len(timed) != 1:
                raise InputError(
                    f"its columns are {listing(table.columns)}. Give it one column named shot and one named "
                    "disruption_time, which is empty for a healthy shot."
                )
            (place, unit), times = timed[0], dict[int, float]()
            if unit.lower() not in SECONDS_IN:
                raise InputError(f"disruption_time is in '{unit}'. Give it in s or ms.")
            numbers = shot_numbers(table.iloc[:, shots[0]].to_numpy(), headers[shots[0]][0])
            for shot, given in zip(numbers.tolist(), table.iloc[:, place], strict=True):
                if isinstance(given, str):
                    raise InputError(
                        f"shot {shot} has the disruption_time '{given}'. Give a number, leave it empty for a "
                        "healthy shot, or remove the row if the ending is unknown."
                    )
                time = given * SECONDS_IN[unit.lower()]
                if repr(times.setdefault(shot, time)) != repr(time):
                    raise InputError(f"shot {shot} is listed twice, with different times. Keep one of its rows.")
        return cls(path, times)

    def label(self, shot: xr.Dataset) -> None:
        """Set how a listed shot ended. A shot that is not listed stays as it is, which may be unknown."""
        number = shot.attrs["shot"]
        if (time := self.times.get(number)) is None:
            return
        start, end = shot.variables["time"].to_numpy()[[0, -1]]
        if not math.isnan(time) and not start <= time <= end + max(end - start, 1.0):
            raise InputError(
                f"{self.path}: shot {number} disrupts at {time:g} s, but its record runs from {start:g} to "
                f"{end:g} s. Give the time on the shot's clock, name the column disruption_time_ms if it is "
                "in milliseconds, and leave it empty for a healthy shot."
            )
        if time > end:
            notices.warning("The record of shot %s ends at %g s, before its disruption at %g s.", number, end, time)
        shot.attrs.update(disruption_time=time, disruption_source="events")

    def report_unlisted(self, shots: list[int]) -> None:
        if unlisted := [shot for shot in shots if shot not in self.times]:
            notices.warning("%s does not say how these shots ended: %s", self.path, listing(unlisted))
