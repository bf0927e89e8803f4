"""The rows of `benchmarks/speed.py`. Each module here lists its own in `ROWS`:

    def sorting(scale: int, folder: Path) -> Sides:
        values = np.random.default_rng(0).random(70_001 * scale)
        return Sides(lambda out: our_sort(values), lambda out: np.sort(values), agree=np.testing.assert_allclose)

    def copying(scale: int, folder: Path) -> Sides:
        source = shared(f"shots-{scale}", lambda path: write_shots(path, 7 * scale))
        return Sides(strikepoint_command("import", source, "--out", OUT), python_command(PLAIN_COPY, source, OUT))

    ROWS = [
        Row("sort", "Python", "numpy.sort", "peer", sorting),
        Row("import", "command", "reading and writing the files", "floor", copying),
    ]

Every module is imported for every row, so import heavy libraries and peers inside `prepare`. A row that needs a
package that is not installed is skipped.
"""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

OUT = "{out}"
"""In a command's arguments: a path that does not exist yet, new for each repeat."""

SHARED_FOLDER_VARIABLE = "STRIKEPOINT_BENCHMARK_SHARED"
TARGETS = {"peer": 0.5, "floor": 1.5}

Side = Callable[[Path], Any] | Sequence[str | Path]
"""A command's arguments, or a function of a path that does not exist yet, to write to if it needs one."""


@dataclass(frozen=True)
class Sides:
    """Two ways to do one job.

    `agree` raises if their results differ. It gets what each function returned, or each command's `OUT`.
    """

    ours: Side
    theirs: Side
    agree: Callable[[Any, Any], object] | None = None


@dataclass(frozen=True)
class Row:
    """A feature through one interface, beside a peer that does the same job or the floor that the job cannot avoid.

    A reference is neither, as when it is built on our own code. It shows growth and overhead, and has no target.
    `prepare(scale, folder)` makes the inputs, untimed, at `scale` times the usual size, with `folder` for its files.
    `target` is the highest ratio of our time to theirs that passes, where that is not the usual one for the kind.
    A job that has one size only, such as starting up, has `scales=(1,)`.
    """

    feature: str
    interface: Literal["Python", "command", "stream"]
    beside: str
    kind: Literal["peer", "floor", "reference"]
    prepare: Callable[[int, Path], Sides]
    target: float | None = None
    scales: tuple[int, ...] = (1, 10)

    @property
    def name(self) -> str:
        return f"{self.feature} {self.interface} {self.beside}"

    @property
    def limit(self) -> float | None:
        return self.target or TARGETS.get(self.kind)


class UnavailableError(Exception):
    """Raised by `prepare` to skip its row, with the reason."""


def shared(name: str, make: Callable[[Path], object]) -> Path:
    """A costly file or folder, such as a trained model, which `make(path)` writes once for all the rows of a run."""
    home = Path(os.environ[SHARED_FOLDER_VARIABLE]) / name
    path, finished = home / name, home / ".finished"
    if not finished.exists():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        make(path)
        finished.touch()
    return path


def strikepoint_command(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("strikepoint")), *map(str, arguments)]


def python_command(code: str, *arguments: object) -> list[str]:
    """A fresh interpreter that runs `code`, which finds the arguments in `sys.argv[1:]` and can import from here."""
    return [sys.executable, "-c", code, *map(str, arguments)]
