"""The attributes that netCDF can store and that are still true after resampling."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_OF_A_SIGNAL = ("units", "description", "long_name", "standard_name", "group", "role", "source_group", "imas")
_STORABLE_NAME = re.compile(r"[A-Za-z]([\w .#-]*[\w.#])?")
_STALE = re.compile(r"coordinates|dt|shape|class|name|(sampl(e|ing)_)?(rate|frequency)", re.IGNORECASE)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return int(value) if isinstance(value, bool) else value


def signal_attributes(attributes: Mapping[Any, Any]) -> dict[str, str]:
    given = {str(key).lower(): value for key, value in attributes.items() if isinstance(value, str)}
    if "unit" in given:
        given.setdefault("units", given["unit"])
    return {key: given[key].strip() for key in _OF_A_SIGNAL if key in given}


def shot_attributes(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    kept = {}
    for key, given in attributes.items():
        name, value = str(key), _plain(given)
        # A dataset's manifest reads these three, and needs them in its own types.
        kinds = {"disruption_time": (int, float), "disruption_source": (str,), "simulated": (str,)}
        storable = isinstance(value, kinds.get(name, (str, int, float))) and _STORABLE_NAME.fullmatch(name)
        if storable and not _STALE.fullmatch(name) and not (isinstance(value, int) and abs(value) >= 2**63):
            kept[name] = value
    return kept
