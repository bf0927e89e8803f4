"""How a shot ended, where its own file says so. Left among the signals, that would give the answer away."""

import math
from collections.abc import Hashable

import numpy as np
import xarray as xr

from strikepoint.errors import InputError, concerning, notices
from strikepoint.shots.clocks import SECONDS_IN
from strikepoint.shots.signals import unit_of
from strikepoint.sources.countdown import is_countdown, without_countdown
from strikepoint.sources.events import DISRUPTION_TIME, PLACEHOLDERS, VERDICT, require_within_record

SOURCE = "its file"
SAID_TO_DISRUPT = "disrupted"
"""The attribute of a shot that is marked as disrupted, but not with a time."""


def is_label(name: Hashable) -> bool:
    return bool(is_countdown(name) or DISRUPTION_TIME.fullmatch(str(name)) or VERDICT.fullmatch(str(name)))


def labelled(part: xr.Dataset) -> xr.Dataset:
    """One shot, or a run of its rows, with such columns and values turned into its `disruption_time`."""
    part = without_countdown(part)
    stated = {name: xr.Variable((), value) for name, value in part.attrs.items() if is_label(name)}
    stated |= {name: part.variables[name] for name in part.variables if is_label(name)}
    if part.attrs.get("disruption_source") or not (values := _single_values(stated)):
        return part
    part = (
        part.drop_vars(list(values), errors="ignore")
        .drop_attrs(deep=False)
        .assign_attrs({name: value for name, value in part.attrs.items() if name not in values})
    )
    times = {
        value * SECONDS_IN.get((unit_of(stated[name]) or match[1] or "s").lower(), 1.0)
        for name, value in values.items()
        if (match := DISRUPTION_TIME.fullmatch(name)) and not math.isnan(value)
    }
    verdicts = {bool(value) for name, value in values.items() if VERDICT.fullmatch(name) and not math.isnan(value)}
    if verdicts == {False} and all(value in PLACEHOLDERS for value in values.values() if not math.isnan(value)):
        times = set()
    if len(times) > 1 or (times and False in verdicts):
        raise InputError(f"{' and '.join(values)} disagree on how it ended. Correct one, or remove it.")
    if not times and True in verdicts:
        return part.assign_attrs({SAID_TO_DISRUPT: 1})
    if not times and not verdicts and not any(map(DISRUPTION_TIME.fullmatch, values)):
        return part
    return part.assign_attrs(disruption_time=times.pop() if times else math.nan, disruption_source=SOURCE)


def _single_values(stated: dict[str, xr.Variable]) -> dict[str, float]:
    """NaN for an empty one. A column that changes within the shot is a signal."""
    values = {}
    for name, variable in stated.items():
        if variable.dtype.kind in "fiub" and variable.ndim < 2:
            numbers = variable.to_numpy().astype(float).ravel()
            if len(distinct := np.unique(numbers[~np.isnan(numbers)])) < 2:
                values[name] = float(distinct[0]) if distinct.size else math.nan
            else:
                notices.warning("'%s' is kept as a signal. Keep it out of an alarm's --inputs if it is a label.", name)
    return values


def check_own_label(shot: xr.Dataset) -> None:
    if shot.attrs.get("disruption_source") != SOURCE:
        return
    time = shot.attrs["disruption_time"]
    if time in PLACEHOLDERS and time <= shot.variables["time"].to_numpy()[0]:
        notices.warning("A disruption time of %g is taken to mean no disruption.", time)
        shot.attrs["disruption_time"] = time = math.nan
    with concerning(shot.encoding["source"]):
        require_within_record(shot, time)
