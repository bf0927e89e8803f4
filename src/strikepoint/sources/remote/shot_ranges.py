"""Shot numbers as they are typed in an address."""

import re

from strikepoint.errors import InputError

MOST_SHOTS = 100_000
_RANGE = re.compile(r"\s*([0-9]{1,15})\s*(?:(?:-|\.\.)\s*([0-9]{1,15})\s*)?")


def shots_in(text: str) -> list[int]:
    """Each shot of `1000-1010,1020` once, in the order given. A range includes both its ends."""
    ranges = []
    for part in text.split(","):
        if not (match := _RANGE.fullmatch(part)):
            raise InputError(f"'{part}' is no shot number or range. Write the shots as 1000-1010,1020.")
        if not (shots := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise InputError(f"the range {part.strip()} runs backwards. Write both ends in full, the lower first.")
        ranges.append(shots)
    if (count := sum(map(len, ranges))) > MOST_SHOTS:
        raise InputError(f"that is {count:,} shots, and the limit is {MOST_SHOTS:,}. Give fewer at a time.")
    return list(dict.fromkeys(shot for shots in ranges for shot in shots))
