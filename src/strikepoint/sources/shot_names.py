"""The shot number in the name of a file, folder, group or sheet."""

import re
from pathlib import Path

from strikepoint.errors import InputError, notices
from strikepoint.sources.names import is_shot_name

SURE_DIGITS = 5
"""A number this long in a name is taken for a shot's, and not a channel's or a year."""
# MATLAB's names cannot begin with a digit, so a letter goes in front.
_NUMBERED = re.compile(r"(?:shot|pulse|discharge)[_\-. #=]*(\d+)|[sx]?[_#]?(\d{3,})", re.IGNORECASE)
_LAST_DIGITS = re.compile(r"(\d+)\D*$")
_OF_A_WORD = re.compile(r"(?:(?<!shot)(?<!pulse)(?<!run)(?<!no)(?<=[a-z])|(?<= \())\d{1,3}\D*$", re.IGNORECASE)
_MOST_DIGITS = 15


def shot_named(name: str) -> int | None:
    """The number in a group's or sheet's name that says nothing else, such as `12345` or `shot_7`."""
    return int(match[1] or match[2]) if (match := _NUMBERED.fullmatch(name.strip())) else None


def shot_within(name: str) -> int | None:
    """Also a long number among other words, as in `JET 81206`."""
    numbers = re.findall(rf"\d{{{SURE_DIGITS},}}", name)
    return int(numbers[0]) if len(numbers) == 1 else shot_named(name)


def number_in_name(path: Path) -> int | None:
    """The last digits, unless they belong to a word, as in `45678_efit01`, and a long number says otherwise."""
    stem, folder = path.absolute().stem, path.absolute().parent.name
    key, _, value = folder.partition("=")
    if is_shot_name(key) and value.isdecimal():  # A partition of a Parquet table.
        return int(value)
    if not (last := _LAST_DIGITS.search(stem)):
        return shot_of_folder(folder)
    if _OF_A_WORD.search(stem):
        # A longer number is rather a date.
        for name in (stem, folder if shot_named(folder) else ""):
            if len(numbers := re.findall(rf"(?<!\d)\d{{{SURE_DIGITS},7}}(?![\da-zA-Z])", name)) == 1:
                notices.warning("%s is taken as shot %s, and not by its last digits.", path, numbers[0])
                return int(numbers[0])
    if len(last[1].lstrip("0")) > _MOST_DIGITS:
        raise InputError(f"the last digits of its name, {last[1]}, are too many for a shot number. Rename it.")
    return int(last[1])


def shot_of_folder(name: str) -> int | None:
    return int(name) if name.isdecimal() else shot_named(name)
