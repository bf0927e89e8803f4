"""Which shots train, validate and test: from shares or from the user's own file."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.splits import DEFAULT_SHARES, Split, shuffled, split_shots
from strikepoint.tasks.disruption import Disruption, Lookahead
from strikepoint.tasks.task import Task

FEWEST_OF_EACH_ENDING = 2


def choose_split(
    dataset: Dataset, task: Task, split: Sequence[float] | str | Path | None, seed: int, seen: Collection[str] = ()
) -> Split:
    """Split the shots that have labels, apart from those whose signs are `seen`."""
    usable = usable_shots(dataset, task, seen)
    return _checked(dataset, task, _deal(dataset, task, usable, DEFAULT_SHARES if split is None else split, seed))


def choose_folds(dataset: Dataset, task: Task, usable: list[int], folds: int, seed: int) -> list[Split]:
    """Splits whose test parts hold each of those shots once."""
    if not 2 <= folds <= len(usable) or len(usable) - math.ceil(len(usable) / folds) < 2:
        raise InputError(
            f"{dataset.path}: --folds cannot be {folds} for {len(usable)} usable shots. Give from 2 up to the "
            "number of shots, so that two are left for training and validation."
        )
    order, rare = shuffled(usable, seed).tolist(), _rare(dataset, task, usable)
    # Dealt out like cards, the rare shots first, so that every fold gets its share of them.
    order.sort(key=lambda shot: shot not in rare)
    return [split_around(dataset, task, usable, order[fold::folds], seed) for fold in range(folds)]


def split_around(dataset: Dataset, task: Task, usable: list[int], test: Collection[int], seed: int) -> Split:
    """Share out the other shots between training and validation, in the default proportions."""
    rest = [shot for shot in usable if shot not in test]
    training, validation, _ = DEFAULT_SHARES
    shares = training / (training + validation), validation / (training + validation), 0
    parts = split_shots(rest, shares, seed, _rare(dataset, task, rest))
    return _checked(dataset, task, parts.model_copy(update={"test": tuple(sorted(test))}))


def usable_shots(dataset: Dataset, task: Task, seen: Collection[str]) -> list[int]:
    if not (labelled := task.labelled_shots(dataset)):
        raise InputError(f"{dataset.path}: every shot is without {task.label_name}. {task.way_to_labels}")
    if unusable := sorted(set(dataset.shots) - set(labelled)):
        notices.warning("Shots left out, as they are without %s: %s", task.label_name, listing(unusable))
    if not (usable := [shot for shot in labelled if dataset.signs(shot).isdisjoint(seen)]):
        raise InputError(
            f"{dataset.path}: the model to start from has seen every shot, by number or contents. Give it new ones."
        )
    if old := sorted(set(labelled) - set(usable)):
        notices.warning(
            "Shots left out, as the model to start from has seen them, by number or contents: %s", listing(old)
        )
    return usable


def _rare(dataset: Dataset, task: Task, shots: list[int]) -> set[int]:
    disruptive = {shot for shot in shots if dataset.records[shot].disruption_time is not None}
    return disruptive if isinstance(task, Lookahead) else set()


def _checked(dataset: Dataset, task: Task, parts: Split) -> Split:
    if isinstance(task, Disruption):
        records = [dataset.records[shot] for shot in parts.train + parts.validation]
        healthy = sum(record.disruption_time is None for record in records)
        warnable = sum(task.can_warn(record) for record in records)
        if min(healthy, warnable) < FEWEST_OF_EACH_ENDING:
            raise InputError(
                f"{dataset.path}: an alarm takes {FEWEST_OF_EACH_ENDING} shots of each ending outside the test part. "
                f"Healthy: {healthy}; disrupting, with a record in time for a warning: {warnable}. Import more shots."
            )
    return parts


def _deal(dataset: Dataset, task: Task, usable: list[int], split: Sequence[float] | str | Path, seed: int) -> Split:
    if not isinstance(split, str | Path):
        with concerning(dataset.path):
            return split_shots(usable, split, seed, _rare(dataset, task, usable))
    from strikepoint.sources.split_file import read_parts

    parts = read_parts(Path(split))
    with concerning(split):
        if unknown := sorted(parts.keys() - dataset.shots):
            notices.warning("%s lists shots that %s lacks: %s", split, dataset.path, listing(unknown))
        if unlisted := sorted(set(usable) - parts.keys()):
            notices.warning("Not trained on, as %s does not list them: shots %s", split, listing(unlisted))
        chosen = {part: tuple(n for n in usable if parts.get(n) == part) for part in Split.model_fields}
        if not chosen["train"] or not chosen["validation"]:
            raise InputError(f"it lists too few shots of {dataset.path}. Mark at least one as train and one as val.")
        return Split(**chosen)
