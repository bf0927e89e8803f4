"""Files of plain arrays: which shots they hold, and reading one of them."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import xarray as xr

from strikepoint.errors import concerning
from strikepoint.sources.arrays.assembly import dataset_of_arrays
from strikepoint.sources.arrays.members import NewName
from strikepoint.sources.arrays.stored import Node, Place, Tree, single_value
from strikepoint.sources.names import Wanted, is_shot_name
from strikepoint.sources.numbering import stated_shots
from strikepoint.sources.shot_file import ShotFile

SURE_DIGITS = 5
"""A number this long in a name is taken for a shot's, and not a channel's or a year."""
# MATLAB's names cannot begin with a digit, so a letter goes in front.
_NUMBERED = re.compile(r"(?:shot|pulse|discharge)[_\-. #]*(\d+)|[sx]?[_#]?(\d{3,})", re.IGNORECASE)


def shot_named(name: str) -> int | None:
    """The number in a group's or sheet's name that says nothing else, such as `12345` or `shot_7`."""
    return int(match[1] or match[2]) if (match := _NUMBERED.fullmatch(name.strip())) else None


def shot_within(name: str) -> int | None:
    """Also a long number among other words, as in `JET 81206`."""
    numbers = re.findall(rf"\d{{{SURE_DIGITS},}}", name)
    return int(numbers[0]) if len(numbers) == 1 else shot_named(name)


@dataclass(frozen=True)
class ArrayFormat:
    open: Callable[[Path], AbstractContextManager[Tree]]

    def read(self, path: Path, wanted: Wanted, new_name: NewName = str) -> xr.Dataset:
        with concerning(path), self.open(path) as tree:
            return dataset_of_arrays(tree, wanted, new_name)

    def shot_files(self, path: Path, new_name: NewName) -> list[ShotFile]:
        """One for the file or, if it has a group for each shot, one for each of those."""
        with concerning(path), self.open(path) as tree:
            shots, shared = shot_groups(tree, new_name)
        return [
            ShotFile(path, f"{path}/{'/'.join(place)}", partial(self._read_shot, new_name, number, place, shared))
            for place, number in shots.items()
        ] or [ShotFile(path, reader=partial(self.read, new_name=new_name))]

    def _read_shot(
        self, new_name: NewName, number: int, place: Place, shared: list[Place], path: Path, wanted: Wanted
    ) -> xr.Dataset:
        with concerning(f"{path}/{'/'.join(place)}"), self.open(path) as tree:
            own = _at(tree, place)
            members = {other[-1]: _at(tree, other) for other in shared} | dict(own if isinstance(own, Mapping) else {})
            raw = dataset_of_arrays(members, wanted, new_name)
        return raw if any(map(is_shot_name, raw.attrs)) else raw.assign_attrs(shot=number)


def shot_groups(tree: Tree, new_name: NewName = str) -> tuple[dict[Place, int], list[Place]]:
    """The groups that are shots, and what lies beside them and so belongs to all."""
    top = dict(tree)
    groups = {name: node for name, node in top.items() if isinstance(node, Mapping)}
    if shots := _shots_among(groups, (), new_name):
        return shots, [(name,) for name in top if (name,) not in shots]
    for wrapper, inside in groups.items():
        # Numbered groups further down are more often channels.
        by_name = is_shot_name(wrapper) or len(groups) == 1
        if shots := _shots_among(inside, (wrapper,), new_name, by_name):
            beside: list[Place] = [(wrapper, name) for name in inside if (wrapper, name) not in shots]
            return shots, [*((name,) for name in top if name != wrapper), *beside]
    return {}, []


def _shots_among(nodes: Tree, above: Place, new_name: NewName, by_name: bool = True) -> dict[Place, int]:
    groups = {(*above, name): node for name, node in nodes.items() if isinstance(node, Mapping)}
    stated = {place: number for place, node in groups.items() if (number := _stated_in(node, new_name)) is not None}
    if len(set(stated.values())) > 1:
        return stated
    named = {place: number for place in groups if by_name and (number := shot_named(place[-1])) is not None}
    if above and not is_shot_name(above[0]):
        return {place: number for place, number in named.items() if len(place[-1]) >= SURE_DIGITS}
    return named


def _stated_in(group: Tree, new_name: NewName) -> int | None:
    stated = {new_name(name): single_value(group[name]) for name in group if is_shot_name(new_name(name))}
    # A diagnostic may count a `pulse` of its own, which is a small number.
    attributes = {
        name: value
        for name, value in stated.items()
        if value is not None and (name.lower().startswith("shot") or isinstance(value, str) or value >= 1000)
    }
    return next(iter(stated_shots(xr.Dataset(attrs=attributes))), None) if attributes else None


def _at(tree: Tree, place: Place) -> Node:
    node: Node = tree
    for name in place:
        node = node[name] if isinstance(node, Mapping) else None
    return node
