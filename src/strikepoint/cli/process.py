"""Savings at the start and end of a process that runs one command. A library must not make them for its host."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

from strikepoint.hiding import hide


def _spare_libraries() -> None:
    """Unless a user's own model is installed, whose code may need them."""
    from strikepoint.models.registry import ENTRY_POINTS

    if not entry_points(group=ENTRY_POINTS):
        hide("dask")
        hide("pint")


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
        _spare_libraries()
        yield
    finally:
        gc.callbacks.remove(spare_imports)
        gc.freeze()
