"""From sources to aligned shots, and on to a dataset."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import xarray as xr

from strikepoint.cluster import Cluster, Workers
from strikepoint.progress import track
from strikepoint.shots.alignment import DEFAULT_RATE
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.signals import Signal
from strikepoint.shots.spelling import matched_to
from strikepoint.shots.staging import Staged, stage
from strikepoint.shots.writing import manifest_so_far, scratch_for, store
from strikepoint.sources.bundles import Bundle, bundles
from strikepoint.sources.own_labels import check_own_label
from strikepoint.sources.quench_labels import Derivation, derive_ending, report_endings
from strikepoint.sources.reading import Reading, Sources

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
    needed: Iterable[str] = (),
    show_progress: bool = False,
) -> Iterator[xr.Dataset]:
    """Read the shots of files, zarr stores, folders and datasets one by one, aligned at `rate`.

    Each has its number in `attrs["shot"]` and its file in `encoding["source"]`. `needed` replaces the default
    signals of an archive such as `mast:`; unlike those of `only`, they may be absent.
    """
    return _each_shot(Reading(sources, rate, signals, events, only=only, needed=needed), show_progress)


def _each_shot(reading: Reading, shown: bool) -> Iterator[xr.Dataset]:
    numbers, known = [], dict[str, Signal]()
    for bundle in _tracked(_bundles(reading, Workers(), shown), "Reading shots", shown):
        for given in reading.shots(bundle):
            shot = matched_to(given, known.values())
            known |= {str(name): Signal.of(shot, str(name)) for name in shot.data_vars if name not in known}
            numbers.append(shot.attrs["shot"])
            yield shot
    reading.report(numbers)


def import_shots(
    sources: Sources,
    out: str | Path,
    *,
    rate: float | None = None,
    signals: str | Path | None = None,
    events: str | Path | None = None,
    only: Iterable[str] | None = None,
    workers: int | None = 1,
    scheduler: str | None = None,
) -> Dataset:
    """Write the shots that `read_shots` gives into the dataset `out`, all or none.

    A dataset that exists is added to, at its own rate, and none of its shots is ever replaced.
    Without `events`, endings that are unknown are derived from the plasma current where it shows them clearly.
    The files are shared out among so many `workers` on this machine, or those of a Dask `scheduler`.
    """
    out, cluster = Path(out), Cluster(workers, scheduler)
    before = manifest_so_far(out, rate, DEFAULT_RATE)
    reading = Reading(sources, before.rate, signals, events, anywhere=bool(scheduler), only=only)
    files = [file.path for file in reading.files if file.path.exists()]
    heavy = len(files) >= _HEAVY_FILES or sum(path.stat().st_size for path in files) >= _HEAVY_BYTES
    with scratch_for(out) as scratch, cluster.opened(len(reading.files), heavy) as team:
        store(_staged(reading, scratch, team), before, out, scratch)
    return Dataset(out)


class _Delivery(NamedTuple):
    shots: list[Staged]
    derivations: list[Derivation]
    matched: tuple[set[str], set[str]]
    """The entries of the signals file and of --only that have been of use."""


def _stage(reading: Reading, scratch: Path, bundle: Bundle) -> _Delivery:
    delivery = _Delivery([], [], (reading.signals.matched, reading.choice.matched))
    for shot in reading.shots(bundle, lazily=True):
        check_own_label(shot)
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
        reading.signals.matched |= delivery.matched[0]
        reading.choice.matched |= delivery.matched[1]
        for shot in delivery.shots:
            numbers.append(shot.record.shot)
            yield shot
    reading.report(numbers)
    report_endings(derivations)
