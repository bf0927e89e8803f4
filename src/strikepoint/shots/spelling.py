"""Signals whose names differ only in letter case from one shot to the next."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import xarray as xr

from strikepoint.errors import notices
from strikepoint.shots.signals import held_name


def respellings(given: Iterable[Hashable], known: Iterable[str]) -> dict[str, str]:
    """For each unknown name, the known one that it must mean: just one fits, and is not itself among the given."""
    own, known = set(map(str, given)), set(known)
    unmatched: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for name in sorted(own ^ known):
        unmatched[name.lower()][name in known].append(name)
    names = {new[0]: old[0] for new, old in unmatched.values() if len(new) == len(old) == 1}
    for new, old in names.items():
        notices.warning("%s is taken to be %s. If they differ, rename one with --signals.", new, old)
    return names


def respelled(shot: xr.Dataset, names: dict[str, str]) -> xr.Dataset:
    marks = {held_name(new): held_name(old) for new, old in names.items() if held_name(new) in shot.variables}
    return shot.rename_vars(names | marks) if names else shot
