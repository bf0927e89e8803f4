"""The folder beside a model's in which an unfinished training keeps its checkpoint."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from strikepoint.errors import InputError

_LOCK = "training.lock"


def checkpoint_for(out: Path, identity: str) -> Path:
    """Only a training of the same `identity` has the same path."""
    folder = out.resolve().with_name(f"{out.resolve().name}.unfinished")
    return folder / f"training-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.ckpt"


@contextmanager
def sole_training(out: Path) -> Iterator[None]:
    """Keep other trainings towards `out` away. Success removes every checkpoint."""
    folder = checkpoint_for(out, "").parent
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"another training is writing {out}. Wait for it, or choose another --out.") from error
    try:
        with lock:
            yield
            # With `out` in place, no training towards it can go on.
            for leftover in folder.glob("training-*"):
                leftover.unlink()
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()
