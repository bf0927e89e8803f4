"""Pictures as PNG and PDF files, for a paper or a logbook."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from strikepoint.atomic import new_folder
from strikepoint.errors import InputError, needs_extra
from strikepoint.report.pictures import Picture

# A PNG as wide as a printed page then has over 300 dots an inch.
_SCALES = {"png": 2.5, "pdf": 1}
_LONGEST_NAME = 80


def _jobs(pictures: Sequence[Picture], folder: Path) -> Iterator[dict[str, Any]]:
    for place, picture in enumerate(pictures, start=1):
        name = "-".join(re.findall(r"[a-z0-9]+", picture.caption.lower()))[:_LONGEST_NAME]
        figure, size = picture.stamped(), {"width": picture.width, "height": picture.figure["layout"]["height"]}
        for suffix, scale in _SCALES.items():
            options = {"format": suffix, "scale": scale, **size}
            yield {"fig": figure, "path": folder / f"{place:02}-{name}.{suffix}", "opts": options}


def save_pictures(pictures: Sequence[Picture], out: Path) -> None:
    with needs_extra("figures", "Saving figures"):
        import kaleido
        from kaleido.errors import BrowserClosedError, BrowserFailedError, ChromeNotFoundError

    way_out = "Install Chrome or Chromium, or name its program in the environment variable BROWSER_PATH."
    with new_folder(out) as folder:
        try:
            # Kaleido would fetch MathJax from the network, and read a name between dollar signs as a formula.
            jobs = list(_jobs(pictures, folder))
            kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        except ChromeNotFoundError as error:
            raise InputError(f"Saving figures needs a browser, and none was found. {way_out}") from error
        except (BrowserClosedError, BrowserFailedError, TimeoutError) as error:
            raise InputError(f"The browser that saves figures did not start, or stopped. {way_out}") from error
