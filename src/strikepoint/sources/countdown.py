"""The output of disruption-py, whose countdown to the disruption is a label and never a signal."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from strikepoint.errors import InputError, listing, notices
from strikepoint.shots.clocks import SECONDS_IN, clock_names, clock_unit
from strikepoint.shots.signals import unit_of
from strikepoint.sources.attributes import AGREEMENT

SOURCE = "disruption-py"
_COUNTDOWN = re.compile(r"(.+-)?time_until_disrupt", re.IGNORECASE)
# The first gives the ending away too, and the second can look like a number.
_NO_SIGNALS = re.compile(r"(.+-)?(current_quench_time|commit_hash)", re.IGNORECASE)


def is_countdown(name: Hashable) -> bool:
    return _COUNTDOWN.fullmatch(str(name)) is not None


def without_countdown(part: xr.Dataset) -> xr.Dataset:
    """One shot with `time_until_disrupt` turned into its disruption time.

    An empty countdown leaves the ending unknown: disruption-py writes it for a healthy shot, but also for one that
    its table of disruptions does not cover, and when it has no such table.
    """
    countdowns = list(filter(is_countdown, part.variables))
    if not (dropped := countdowns + [name for name in part.variables if _NO_SIGNALS.fullmatch(str(name))]):
        return part
    if len(countdowns) > 1:
        raise InputError(f"it holds {listing(countdowns, 3)}, as if of several shots. Save them as one dataset.")
    signals = part.drop_vars(dropped)
    if not countdowns or "disruption_time" in part.attrs:
        return signals
    if (time := _disruption_time(part.variables[countdowns[0]], signals)) is None:
        return signals
    return signals.assign_attrs(disruption_time=time, disruption_source=SOURCE)


def _disruption_time(countdown: xr.Variable, signals: xr.Dataset) -> float | None:
    if countdown.isnull().all():
        notices.warning(
            "An empty time_until_disrupt does not prove a shot healthy, so its ending is not taken from it. "
            "List the healthy shots in --events."
        )
        return None
    name = clock_names(signals).get(countdown.dims[0]) if countdown.ndim == 1 else None
    if name is None or countdown.dtype.kind not in "fiu" or signals.variables[name].dtype.kind not in "fiu":
        raise InputError("time_until_disrupt is not one number for each time. Correct it, or remove it.")
    factor = SECONDS_IN.get(clock_unit(name, signals.variables[name]), 1.0)
    times = signals.variables[name].to_numpy().astype(float) * factor
    ends = times + countdown.to_numpy().astype(float) * SECONDS_IN.get(unit_of(countdown).lower(), factor)
    if not (ends := ends[np.isfinite(ends)]).size or np.ptp(ends) > AGREEMENT:
        notices.warning("time_until_disrupt does not count down to one time, so it gives no ending. Give --events.")
        return None
    time = float(np.median(ends))
    steps = np.diff(times[times <= time])
    if len(steps) >= 10 and np.median(steps[-5:]) < np.median(steps[:5]) / 2:
        notices.warning(
            "The samples come faster just before the disruption, from which a model can learn to raise its alarm. "
            "Use an even time base in disruption-py, or import at the --rate of the slower samples."
        )
    return time
