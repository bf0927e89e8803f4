"""Conversion between the unit strings that labs write."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from strikepoint.errors import InputError

if TYPE_CHECKING:
    import pint

Floats = NDArray[np.floating[Any]]

_RESPELLED = {"degree c": "degC", "deg c": "degC", "mwm-2": "MW/m**2"}


def _as_pint_writes(unit: str) -> str:
    # netCDF writes exponents bare, as in "MW m-2".
    return _RESPELLED.get(unit.lower()) or re.sub(r"(?<![\d.])([a-zA-Z]+)(-?\d)\b", r"\1**\2", unit)


@cache
def _registry() -> "pint.UnitRegistry[Any]":
    import pint  # Slow to load, and most shots need no conversion.

    return pint.UnitRegistry()


@cache
def _scale_and_offset(source: str, target: str) -> tuple[float, float]:
    try:
        given, wanted = (_registry()(_as_pint_writes(unit)) for unit in (source, target))
        probes = _registry().Quantity(np.array([0.0, given.magnitude]), given.units)
        zero, one = probes.to(wanted.units).magnitude / wanted.magnitude
    except Exception as error:  # Pint's parser fails with many unrelated types.
        raise InputError(
            f"its unit '{source}' cannot be converted to '{target}'. "
            "If the stated unit is wrong, give the right one with --signals."
        ) from error
    return float(one - zero), float(zero)


def convert(values: Floats, source: str, target: str) -> Floats:
    """Express `values` in `target`. An empty unit is unknown, and nothing is converted to or from it."""
    if source == target or not source or not target:
        return values
    scale, offset = _scale_and_offset(source, target)
    return (values.astype(np.float64) * scale + offset).astype(values.dtype)
