"""The `strikepoint` command: arguments and printing."""

import logging
import sys
from collections import defaultdict

from strikepoint.cli.interruption import interruptible
from strikepoint.errors import InputError, notices

_MOST_ALIKE = 3


class _Notices(logging.Handler):
    """Prints each distinct notice once, and only the first few of those that differ in their particulars alone."""

    def __init__(self) -> None:
        super().__init__()
        self.by_kind: dict[str, dict[str, None]] = defaultdict(dict)

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in (alike := self.by_kind[record.msg]):
            alike[message] = None
            if len(alike) <= _MOST_ALIKE:
                print(f"Note: {message}", file=sys.stderr)

    def sum_up(self) -> None:
        for alike in self.by_kind.values():
            if len(alike) > _MOST_ALIKE:
                print(f"Note, the last of {len(alike)} like it: {next(reversed(alike))}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    handler = _Notices()
    notices.addHandler(handler)
    try:
        with interruptible():
            from strikepoint.cli.commands import app

            app(arguments, prog_name="strikepoint")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        handler.sum_up()
        notices.removeHandler(handler)
