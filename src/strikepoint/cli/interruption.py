"""Ctrl-C and SIGTERM end a command in good order, with one message."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# An interruption can be swallowed by a library, or leave one waiting for its own lock.
GRACE_SECONDS = 10.0
_RETRY_SECONDS = 0.01
_MESSAGE = "Interrupted. No output is left half-written, and an unfinished command can be run again."
# Erases the line, and shows the cursor that a spinner has hidden.
_WIPE_PROGRESS = "\r\x1b[2K\x1b[?25h"


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal unwinds the block, which removes its scratch. A second one ends the process at once."""
    received: list[int] = []
    lost: list[threading.Timer] = []

    def end_now() -> None:
        os.write(2, f"{_WIPE_PROGRESS * os.isatty(2)}{_MESSAGE}\n".encode())
        os._exit(128 + received[0])

    deadline = threading.Timer(GRACE_SECONDS, end_now)
    deadline.daemon = True

    def unwind(number: int, _: object) -> None:
        if lost:
            lost.pop()
        elif received:
            end_now()
        else:
            received.append(number)
            deadline.start()
        raise KeyboardInterrupt

    def repeat_if_lost(failure: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception inside a finaliser or a callback of the garbage collector."""
        if received and failure.exc_type is KeyboardInterrupt:
            lost.append(timer := threading.Timer(_RETRY_SECONDS, signal.raise_signal, received[:1]))
            timer.start()
        else:
            earlier_hook(failure)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    # A shell makes its background jobs deaf to Ctrl-C, and they stay so.
    before = {number: signal.signal(number, unwind) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    earlier_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_lost
    try:
        yield
    except BaseException:
        # Libraries turn an interruption into errors of their own, above all while they load.
        if not received:
            raise
        print(_MESSAGE, file=sys.stderr)
        sys.exit(128 + received[0])
    finally:
        sys.unraisablehook = earlier_hook
        for timer in (deadline, *lost):
            timer.cancel()
        for number, earlier in before.items():
            signal.signal(number, earlier)
