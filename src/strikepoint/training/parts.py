"""Which shots train, validate and test: from shares or from the user's own file."""

from collections.abc import Sequence
from pathlib import Path

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.splits import Split, split_shots

_PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def choose_split(dataset: Dataset, target: str, split: Sequence[float] | str | Path, seed: int) -> Split:
    """Split the shots that have the target."""
    with concerning(dataset.path):
        if not (usable := dataset.shots_with(target)):
            raise InputError(f"'{target}' is missing (NaN) throughout every shot. Choose another --target.")
        if unusable := sorted(set(dataset.shots) - set(usable)):
            notices.warning("Left out, as they have no value of %s: shots %s", target, listing(unusable))
        if not isinstance(split, str | Path):
            return split_shots(usable, split, seed)
    with concerning(split):
        parts = _read_parts(Path(split))
        if unknown := sorted(parts.keys() - dataset.shots):
            notices.warning("%s lists shots that %s lacks: %s", split, dataset.path, listing(unknown))
        if unlisted := sorted(set(usable) - parts.keys()):
            notices.warning("Not trained on, as %s does not list them: shots %s", split, listing(unlisted))
        chosen = {part: tuple(n for n in usable if parts.get(n) == part) for part in Split.model_fields}
        if not chosen["train"] or not chosen["validation"]:
            raise InputError(f"it lists too few shots of {dataset.path}. Mark at least one as train and one as val.")
        return Split(**chosen)


def _read_parts(path: Path) -> dict[int, str]:
    from strikepoint.sources.text_tables import read_text_table

    if not path.is_file():
        raise InputError("there is no such file. Give --split a CSV of shot and part, or TRAIN,VAL,TEST.")
    table = read_text_table(path).rename(columns=str.lower)
    if not {"shot", "part"} <= set(table.columns):
        raise InputError(f"it has the columns {listing(table.columns)}. It needs 'shot' and 'part'.")
    parts: dict[int, str] = {}
    for shot, typed in zip(table["shot"], table["part"], strict=True):
        if isinstance(shot, str) or not float(shot).is_integer():
            raise InputError(f"'{shot}' in the shot column is not a shot number. Correct that row.")
        if (part := _PARTS.get(str(typed).strip().lower())) is None:
            raise InputError(f"shot {int(shot)} has the part '{typed}'. Use train, val or test.")
        if parts.setdefault(int(shot), part) != part:
            raise InputError(f"shot {int(shot)} is in two parts. List each shot once.")
    return parts
