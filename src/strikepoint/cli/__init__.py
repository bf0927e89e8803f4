"""The `strikepoint` command: arguments and printing."""

import logging
import sys

from strikepoint.cli.commands import app
from strikepoint.errors import InputError, notices


class _Notices(logging.Handler):
    """Prints each distinct notice once."""

    def __init__(self) -> None:
        super().__init__()
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.printed:
            self.printed.add(message)
            print(f"Note: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    handler = _Notices()
    notices.addHandler(handler)
    try:
        app(arguments, prog_name="strikepoint")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        notices.removeHandler(handler)
