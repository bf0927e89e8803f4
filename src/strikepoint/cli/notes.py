"""The library's notices as lines on standard error."""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from strikepoint.errors import notices

_MOST_ALIKE = 3


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.by_kind: dict[str, dict[str, None]] = defaultdict(dict)

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in (alike := self.by_kind[record.msg]):
            alike[message] = None
            if len(alike) <= _MOST_ALIKE:
                print(f"Note: {message}", file=sys.stderr)


@contextmanager
def notices_printed() -> Iterator[None]:
    """Each distinct notice once, and only the first few of those that differ in their particulars alone."""
    notices.addHandler(notes := _Notes())
    try:
        yield
    finally:
        notices.removeHandler(notes)
        for alike in notes.by_kind.values():
            if len(alike) > _MOST_ALIKE:
                print(f"Note, the last of {len(alike)} like it: {next(reversed(alike))}", file=sys.stderr)
