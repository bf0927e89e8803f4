"""The one error that bad input raises, and the logger that carries notices."""

import logging

notices = logging.getLogger("strikepoint")


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the cause and the way out."""
