"""Lists of MAST shots as people type them: `30420-30430,30440`, a campaign, or `@` and a file of such."""

import re
from pathlib import Path

from strikepoint.errors import InputError, concerning, listing
from strikepoint.sources.tables.text_files import open_text

CAMPAIGNS = {
    "M5": (11695, 14706),
    "M6": (14707, 19026),
    "M7": (19027, 25403),
    "M8": (25404, 28389),
    "M9": (28390, 30473),
}


def parse_shots(text: str) -> list[int]:
    if not text.startswith("@"):
        return _shots_in(text)
    with concerning(text[1:]), open_text(Path(text[1:]).expanduser()) as file:
        return _shots_in(" ".join(line.partition("#")[0] for line in file))


def _shots_in(text: str) -> list[int]:
    spans = set()
    for item in re.findall(r"[^\s,;]+", re.sub(r" ?- ?", "-", text)):
        if item.upper() in CAMPAIGNS:
            spans.add(CAMPAIGNS[item.upper()])
        elif (match := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", item)) and int(match[1]) <= int(match[2] or item):
            spans.add((int(match[1]), int(match[2] or item)))
        else:
            # Only so much is shown, as what follows a slip may be a URL with a password.
            raise InputError(
                f"'{re.split('[?&=]', item)[0][:30]}' is not a MAST shot, a rising range of them or a campaign. "
                f"Write 30420-30430,30440, one of {listing(CAMPAIGNS)}, or @FILE for a file of numbers."
            )
    if not spans:
        raise InputError("no shot is named. List some, as in mast:30420-30430,30440.")
    return sorted({shot for first, last in spans for shot in range(first, last + 1)})
