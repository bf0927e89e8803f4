"""A tree of netCDF or zarr groups as one raw dataset."""

from collections.abc import Hashable, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from strikepoint.errors import InputError, listing, notices
from strikepoint.shots.clocks import is_clock_name
from strikepoint.sources.attributes import shot_attributes, signal_attributes
from strikepoint.sources.names import Wanted, is_shot_name

Tree = dict[tuple[str, ...], xr.Dataset]


def flatten(groups: Mapping[str, xr.Dataset], wanted: Wanted) -> xr.Dataset:
    """Load the wanted variables of lazily opened groups, each named `<group>-<variable>`."""
    tree = {PurePosixPath("/", path).parts[1:]: groups[path] for path in sorted(groups)}
    variables: dict[str, xr.Variable] = {}
    coordinates, images = [], []
    attributes = shot_attributes(tree[()].attrs) if () in tree else {}
    for place, group in tree.items():
        axes = {axis: _axis_name(tree, place, axis) for axis in group.dims}
        numbers = _shot_variables(group)
        shot_axes = {axis for variable in numbers.values() for axis in variable.dims}
        for given, variable in {**group.variables, **numbers}.items():
            name = str(given) if given in numbers and variable.dims in [(), (given,)] else _prefixed(place, given)
            if not wanted(name):
                continue
            if len(set(variable.dims) - shot_axes) > 2 or len(set(variable.dims)) < variable.ndim:
                images.append(name)
                continue
            loaded = xr.Variable(
                [axes[axis] for axis in variable.dims], _values(variable), signal_attributes(variable.attrs)
            )
            if given in group.coords or (place and str(given).lower() == "time"):
                coordinates.append(name)
            elif place:
                loaded.attrs.setdefault("source_group", "-".join(place))
            first = variables.setdefault(name, loaded)
            if first is not loaded and not np.array_equal(first.values, loaded.values):
                raise InputError(f"its groups hold different variables named '{name}'. Rename one of them.")
    if images:
        notices.warning("Left out, as having more than one axis beside time: %s", listing(sorted(images)))
    return xr.Dataset(
        {name: variable for name, variable in variables.items() if name not in coordinates},
        {name: variables[name] for name in coordinates},
        attributes,
    )


def _values(variable: xr.Variable) -> NDArray[Any]:
    """Text comes as bytes or in variable width, and leaves as plain strings."""
    values = variable.to_numpy()
    if values.dtype.kind not in "OST":
        return values
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in values.flat]
    return np.array(texts, str).reshape(values.shape)


def _prefixed(place: tuple[str, ...], name: Hashable) -> str:
    return "-".join([*place, str(name)])


def _shot_variables(group: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """The variables that may number the shots, also where only an attribute or a bare dimension does."""
    stated = {name: value for name, value in shot_attributes(group.attrs).items() if is_shot_name(name)}
    found: dict[Hashable, xr.Variable] = {
        name: variable for name, variable in group.variables.items() if is_shot_name(name) and variable.ndim < 2
    }
    if found:
        return found
    for axis, size in group.sizes.items():
        if is_shot_name(axis) and size > 1:
            return {axis: xr.Variable([axis], np.arange(size))}
    return {name: xr.Variable((), value) for name, value in stated.items()}


def _axis_name(tree: Tree, place: tuple[str, ...], axis: Hashable) -> str:
    """A dimension belongs to the nearest group, at or above `place`, that gives it values."""
    if is_shot_name(axis):
        return str(axis)
    for depth in range(len(place), -1, -1):
        group = tree.get(place[:depth], xr.Dataset())
        if group.sizes.get(axis) == tree[place].sizes[axis] and any(
            variable.dims == (axis,) and (name == axis or is_clock_name(name))
            for name, variable in group.variables.items()
        ):
            return _prefixed(place[:depth], axis)
    return _prefixed(place, axis)
