"""The --signals file: new names, units, groups and roles."""

from collections import Counter
from collections.abc import Hashable
from pathlib import Path

import xarray as xr
import yaml
from pydantic import ValidationError

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.settings import Settings, explain
from strikepoint.shots.signals import Role, Signal, held_name
from strikepoint.sources.names import split_header
from strikepoint.sources.text_files import open_text

_EXAMPLE = "Write each entry as `IPLA: {name: ip, unit: A, group: magnetics, role: diagnostic}`; any key may go."


class Entry(Settings):
    name: str | None = None
    unit: str | None = None
    group: str | None = None
    role: Role | None = None


class SignalFile:
    """Entries by the name in the source, and which of them have matched so far."""

    def __init__(self, path: str | Path | None) -> None:
        self.path = Path(path) if path else None
        self.entries = _read_entries(self.path) if self.path else {}
        self.matched: set[str] = set()

    def new_name(self, name: str) -> str:
        return (self.entries[name].name if name in self.entries else None) or name

    def apply(self, raw: xr.Dataset) -> xr.Dataset:
        if not (present := [name for name in self.entries if name in raw.variables]):
            return raw
        self.matched.update(present)
        raw = raw.copy()
        renames: dict[Hashable, str] = {}
        for name in present:
            entry, attributes = self.entries[name], raw.variables[name].attrs
            stated = {"units": entry.unit, "group": entry.group, "role": entry.role}
            attributes.update({key: value for key, value in stated.items() if value is not None})
            if entry.name and entry.name != name:
                renames[name] = entry.name
                if held_name(name) in raw.variables:
                    renames[held_name(name)] = held_name(entry.name)
                # Without the attribute, the source group is read from the name.
                if "-" in name + entry.name and name in raw.data_vars:
                    attributes["source_group"] = Signal.of(raw, name).source_group
        owners: dict[Hashable, Hashable] = {}
        for old in raw.variables:
            if (other := owners.setdefault(new := renames.get(old, old), old)) != old:
                raise InputError(
                    f"'{other}' and '{old}' would both be named '{new}'. Change one of them in {self.path}."
                )
        return _renamed(raw, renames)

    def report_unmatched(self) -> None:
        if unmatched := [name for name in self.entries if name not in self.matched]:
            notices.warning(
                "%s has entries that match no signal; check their spelling and letter case: %s",
                self.path,
                listing(unmatched),
            )


def _renamed(raw: xr.Dataset, renames: dict[Hashable, str]) -> xr.Dataset:
    variables = {
        name: xr.Variable([renames.get(axis, axis) for axis in variable.dims], variable.data, variable.attrs)
        for name, variable in raw.variables.items()
    }
    return xr.Dataset(
        {renames.get(name, name): variables[name] for name in raw.data_vars},
        {renames.get(name, name): variables[name] for name in raw.coords},
        raw.attrs,
    )


def _read_entries(path: Path) -> dict[str, Entry]:
    with concerning(path):
        try:
            with open_text(path) as file:
                # Nodes keep the text as typed, where loading would make False of a signal named NO.
                listed = _mapping(yaml.compose(file, yaml.SafeLoader))
            if [name.lower() for name in listed] == ["signals"]:
                inner = _mapping(*listed.values())
                listed = inner if not inner or set(inner) - {*Entry.model_fields, "units"} else listed
            entries: dict[str, Entry] = {}
            names = _names_in_source(list(listed))
            for header, node in listed.items():
                with concerning(f"entry '{header}'"):
                    entries[names[header]] = _entry(node)
        except yaml.YAMLError as error:
            cause = " ".join(str(error).replace(f'in "{path}", ', "at ").split())
            raise InputError(f"it is not valid YAML ({cause}). {_EXAMPLE}") from error
    return entries


def _names_in_source(keys: list[str]) -> dict[str, str]:
    """A key may be a header with its unit. As in a table, brackets stay where they alone tell keys apart."""
    names = {key: split_header(key)[0] for key in keys}
    uses = Counter(names.values())
    for key, name in names.items():
        if key != name and name in names:
            raise InputError(f"'{name}' comes a second time, as '{key}'. Keep one.")
    return {key: name if uses[name] == 1 else key for key, name in names.items()}


def _is_null(node: yaml.Node | None) -> bool:
    return node is None or node.tag.endswith(":null")


def _mapping(node: yaml.Node | None) -> dict[str, yaml.Node]:
    if node is None or _is_null(node):
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"line {node.start_mark.line + 1} is not a mapping of keys to values. {_EXAMPLE}")
    inherited: dict[str, yaml.Node] = {}
    own: dict[str, yaml.Node] = {}
    for key, value in node.value:
        if key.tag.endswith(":merge") and value is not node:
            inherited = _mapping(value) | inherited
        elif (name := str(key.value).strip()) in own:
            raise InputError(f"'{name}' comes a second time on line {key.start_mark.line + 1}. Keep one.")
        else:
            own[name] = value
    return inherited | own


def _entry(node: yaml.Node) -> Entry:
    fields: dict[str, str | None] = {}
    for given, value in _mapping(node).items():
        key = "unit" if given.lower() == "units" else given.lower()
        if key not in Entry.model_fields:
            raise InputError(f"the key '{given}' is not known. Use {listing(Entry.model_fields)}.")
        if key in fields or not isinstance(value, yaml.ScalarNode):
            raise InputError(f"'{key}' must have one plain value. {_EXAMPLE}")
        text = str(value.value).strip()
        fields[key] = None if _is_null(value) else text.lower() if key == "role" else text
    try:
        return Entry.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{explain(error)}. {_EXAMPLE}") from error
