"""From sources to aligned shots, and on to a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import xarray as xr

from strikepoint.atomic import require_unused
from strikepoint.cluster import Cluster, Workers
from strikepoint.progress import track
from strikepoint.shots.alignment import DEFAULT_RATE
from strikepoint.shots.dataset import Dataset, Staged, complete, new_dataset, stage
from strikepoint.sources.quench_labels import Derivation, derive_ending, report_endings
from strikepoint.sources.reading import Bundle, Reading, Sources, bundles

Item = TypeVar("Item")

# Either takes about as long to import as workers take to start, several times over.
_HEAVY_BYTES, _HEAVY_FILES = 500_000_000, 300


def _tracked(items: Sequence[Item], description: str, shown: bool = True) -> Iterable[Item]:
    return track(items, description) if shown and len(items) > 1 else items


def _bundles(reading: Reading, workers: Workers, shown: bool) -> list[Bundle]:
    looks = _tracked(workers.map(reading.numbers_in, reading.files), "Finding shots", shown)
    return bundles({path: look() for path, look in zip(reading.files, looks, strict=True)})


def read_shots(
    sources: Sources,
    *,
    rate: float = DEFAULT_RATE,
    signals: str | Path | None = None,
    events: str | Path | None = None,
    only: Iterable[str] | None = None,
    show_progress: bool = False,
) -> Iterator[xr.Dataset]:
    """Read the shots of files, zarr stores, folders and datasets one by one, aligned at `rate`.

    Each has its number in `attrs["shot"]` and its file in `encoding["source"]`.
    """
    return _each_shot(Reading(sources, rate, signals, events, only=only), show_progress)


def _each_shot(reading: Reading, shown: bool) -> Iterator[xr.Dataset]:
    numbers = []
    for bundle in _tracked(_bundles(reading, Workers(), shown), "Reading shots", shown):
        for shot in reading.shots(bundle):
            reading.compare_spellings(shot.data_vars)
            numbers.append(shot.attrs["shot"])
            yield shot
    reading.report(numbers)


def import_shots(
    sources: Sources,
    out: str | Path,
    *,
    rate: float = DEFAULT_RATE,
    signals: str | Path | None = None,
    events: str | Path | None = None,
    only: Iterable[str] | None = None,
    workers: int | None = 1,
    scheduler: str | None = None,
) -> Dataset:
    """Write the shots that `read_shots` gives as the new dataset `out`, whole or not at all.

    Without `events`, endings that are unknown are derived from the plasma current where it shows them clearly.
    The files are shared out among so many `workers` on this machine, or those of a Dask `scheduler`.
    """
    require_unused(Path(out))
    cluster, reading = (
        Cluster(workers, scheduler),
        Reading(sources, rate, signals, events, anywhere=bool(scheduler), only=only),
    )
    files = reading.files
    heavy = len(files) >= _HEAVY_FILES or sum(path.path.stat().st_size for path in files) >= _HEAVY_BYTES
    with new_dataset(Path(out)) as (folder, scratch), cluster.opened(len(files), heavy) as team:
        complete(_staged(reading, scratch, team), folder, rate)
    return Dataset(out)


class _Delivery(NamedTuple):
    shots: list[Staged]
    derivations: list[Derivation]
    matched: set[str]
    """The entries of the signals file that have been of use."""


def _stage(reading: Reading, scratch: Path, bundle: Bundle) -> _Delivery:
    delivery = _Delivery([], [], reading.signals.matched)
    for shot in reading.shots(bundle):
        if not reading.events and (derivation := derive_ending(shot)):
            delivery.derivations.append(derivation)
        delivery.shots.append(stage(shot, scratch))
    return delivery


def _staged(reading: Reading, scratch: Path, workers: Workers) -> Iterator[Staged]:
    numbers, derivations = [], []
    deliveries = workers.map(partial(_stage, reading, scratch), _bundles(reading, workers, shown=True))
    for deliver in _tracked(deliveries, "Reading shots"):
        delivery = deliver()
        derivations += delivery.derivations
        reading.signals.matched |= delivery.matched
        for shot in delivery.shots:
            reading.compare_spellings(signal.name for signal in shot.signals)
            numbers.append(shot.record.shot)
            yield shot
    reading.report(numbers)
    report_endings(derivations)
