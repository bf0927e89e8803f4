"""Tables with one row for each sample of each signal."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from strikepoint.errors import InputError, listing, notices
from strikepoint.shots.clocks import clock_names
from strikepoint.shots.signals import unit_of
from strikepoint.sources.long_profiles import folded, is_position_name

_LABEL = re.compile(r"(signal|variable|channel|quantity|parameter|sensor|tag)([_ ]?(name|id))?|name", re.I)
_VALUE = re.compile(r"values?|val|data|reading|measurement", re.IGNORECASE)
_UNIT = re.compile(r"units?", re.IGNORECASE)


def widened(raw: xr.Dataset) -> xr.Dataset:
    """Give each signal or profile of a long table its own variable and clock. Anything else passes unchanged."""
    if len(raw.sizes) != 1:
        return raw
    columns = {name: variable for name, variable in raw.variables.items() if variable.ndim}
    text = [name for name, variable in columns.items() if variable.dtype.kind in "OUS"]
    labels = [name for name in columns if _LABEL.fullmatch(str(name))]
    values = [name for name in columns if _VALUE.fullmatch(str(name)) and name not in text]
    positions = [name for name in columns if name not in text and is_position_name(name)]
    if not text and not positions and not (labels and values):
        return raw
    (time,) = clock_names(raw).values()
    if not set(labels) & set(text) and (profiles := folded(raw, time, positions)) is not raw:
        return profiles
    numeric = [name for name in columns if name not in text and name != time]
    plainly_long = bool(values)
    if not values and len(numeric) == 1:
        values, labels = numeric, [name for name in labels if name in text and str(name).lower() != "name"]
    labels = [name for name in labels if name in text] or labels
    if len(labels) == len(values) == 1:
        return _unstacked(raw, time, labels[0], values[0], positions)
    for name in text:
        entries = columns[name].to_numpy().astype(str)
        changes, kinds = np.count_nonzero(entries[1:] != entries[:-1]), len(set(entries))
        # A column of plasma phases changes seldom; one of signal names keeps coming back to the same few.
        usual_changes = kinds - 1 if plainly_long else max(2 * kinds, len(entries) / 50)
        if (values or name in labels) and changes > usual_changes and not columns[name].isnull().any():
            raise InputError(
                f"the rows take turns between {listing(sorted(set(entries)), 4)} in the column '{name}', "
                "as if each were a signal. If so, name that column signal and the numbers' column value; "
                "if not, remove it."
            )
    return raw


def _unstacked(
    raw: xr.Dataset, time: Hashable, label: Hashable, value: Hashable, positions: list[Hashable]
) -> xr.Dataset:
    unit = next((name for name in raw.variables if _UNIT.fullmatch(str(name))), None)
    if unused := sorted(map(str, set(raw.variables) - {time, label, value, unit, *positions})):
        notices.warning("Left out of a table of signals and values: %s", listing(unused))
    if raw.variables[label].isnull().any():
        raise InputError(f"some rows have no '{label}'. Name the signal of every row.")
    entries, clock = raw.variables[label].to_numpy(), raw.variables[time]
    names, places = np.unique(entries.astype(str), return_inverse=True)
    variables, coordinates = {}, dict[Hashable, xr.Variable]()
    for place, entry in enumerate(map(str, names)):
        rows = places == place
        name = f"{label}_{entry}" if entries.dtype.kind in "fiu" else entry
        units = {unit_of(raw.variables[value])}
        if unit is not None:
            stated = raw.variables[unit].to_numpy()[rows]
            units = {text for text in stated if isinstance(text, str)} or units
        if len(units) > 1:
            raise InputError(f"the signal '{name}' comes in {listing(sorted(units))}. Give it in one unit.")
        axis = f"{name}-{time if str(time).lower().startswith('time') else f'time {time}'}"
        own = {f"{name}-{position}": raw.variables[position] for position in positions if position != label}
        columns = {axis: clock, **own, name: xr.Variable(clock.dims, raw.variables[value].data, {"units": units.pop()})}
        lines = {key: xr.Variable(axis, column.to_numpy()[rows], column.attrs) for key, column in columns.items()}
        signal = folded(xr.Dataset(lines), axis, list(own))
        variables[name] = signal.variables[name]
        coordinates |= {dimension: signal.variables[dimension] for dimension in variables[name].dims}
    return xr.Dataset(variables, coordinates, raw.attrs)
