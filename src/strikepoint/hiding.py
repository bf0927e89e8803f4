"""Libraries kept unloaded until we need them. xarray loads Dask and Pint only to learn the types of their arrays."""

import sys


def hide(module: str) -> None:
    sys.modules.setdefault(module, None)  # type: ignore[arg-type]


def reveal(module: str) -> None:
    if sys.modules.get(module) is None:
        sys.modules.pop(module, None)
