"""Savings at the start and end of a process that runs one command. A library must not make them for its host."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


def _spare_dask() -> None:
    """Unless a user's own model is installed, whose code may need it."""
    if find_spec("dask"):
        from importlib.metadata import entry_points

        from strikepoint.cluster import hide_dask
        from strikepoint.models.registry import ENTRY_POINTS

        if not entry_points(group=ENTRY_POINTS):
            hide_dask()


@contextmanager
def lean_process() -> Iterator[None]:
    """Keep the garbage collector off what imports make, which lives to the end. At the end, it is off everything."""
    modules = 0

    def spare_imports(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "stop" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(spare_imports)
    try:
        _spare_dask()
        yield
    finally:
        gc.callbacks.remove(spare_imports)
        gc.freeze()
