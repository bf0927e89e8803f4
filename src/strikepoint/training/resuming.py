"""The folder beside a model's in which an unfinished training keeps its checkpoint."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from strikepoint.errors import InputError

_LOCK = "training.lock"


@contextmanager
def checkpoint_for(out: Path, identity: str) -> Iterator[Path]:
    """Yield the checkpoint's path, which only a training of the same `identity` shares. Success removes it."""
    folder = out.resolve().with_name(f"{out.resolve().name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"another training is writing {out}. Wait for it, or choose another --out.") from error
    try:
        with lock:
            yield folder / f"training-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.ckpt"
            # With `out` in place, no training towards it can go on.
            for leftover in folder.glob("training-*"):
                leftover.unlink()
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()
