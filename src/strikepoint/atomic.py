"""Outputs that appear whole or not at all, and never replace what is there."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from strikepoint.errors import InputError


def require_unused(path: Path) -> None:
    """Refuse a path that holds anything; an empty folder holds nobody's work."""
    if path.is_symlink() or (path.exists() and (not path.is_dir() or any(path.iterdir()))):
        raise InputError(f"{path} already exists and is never overwritten. Choose another name or remove it.")


@contextmanager
def new_path(path: Path) -> Iterator[Path]:
    """Yield a scratch name for a file or folder, which moves to `path` if the block succeeds."""
    require_unused(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
    try:
        yield scratch / path.name
        require_unused(path)
        if path.is_dir():
            path.rmdir()
        (scratch / path.name).rename(path)
    finally:
        shutil.rmtree(scratch)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` if the block succeeds."""
    with new_path(path) as folder:
        folder.mkdir()
        yield folder
