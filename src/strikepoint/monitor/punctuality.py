"""Settings of the stepping process that keep others from holding up a step."""

import ctypes
import gc
import os
import platform
import struct
import sys

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SLICE_NANOSECONDS = 300_000


def _ask_for_short_slices() -> None:
    """From Linux 6.12, a task with a shorter slice may take a core as it wakes. Its share of the time stays the same.

    It needs no privilege, and an older kernel ignores it.
    """
    call = _SCHED_SETATTR.get(platform.machine())
    if sys.platform == "linux" and call and os.sched_getscheduler(0) == os.SCHED_OTHER:  # A user's `chrt` stands.
        # The fields of sched_attr: size, policy, flags, nice, priority, runtime, deadline, period.
        attributes = struct.pack("=IIQiIQQQ", 48, os.SCHED_OTHER, 0, os.nice(0), 0, _SLICE_NANOSECONDS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)


def become_punctual() -> None:
    """Call it once the models are loaded, and before other threads start."""
    gc.collect()
    gc.freeze()  # A full collection over the libraries' objects takes many ticks.
    sys.setswitchinterval(1e-4)  # By default a thread may keep the interpreter for five ticks of a 1 kHz clock.
    _ask_for_short_slices()
