"""The reconstruction task: a target signal from other signals at the same times."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from strikepoint.errors import InputError, listing, notices
from strikepoint.settings import Settings
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.signals import Signal, held_steps

Array = NDArray[np.float32]

DEFAULT_TARGET = "heat_flux"
WIDEST_DEFAULT_INPUT = 64
MOST_CHANNELS = 4096


class Task(Settings):
    kind: Literal["reconstruct"] = "reconstruct"
    rate: float
    target: Signal
    inputs: tuple[Signal, ...]

    @property
    def channels(self) -> list[str]:
        return [channel for signal in self.inputs for channel in signal.channels]

    @property
    def units(self) -> list[str]:
        return [signal.unit for signal in self.inputs for _ in signal.channels]

    def inputs_of(self, shot: xr.Dataset) -> Array:
        """[time, input channels] in the task's units, NaN for missing."""
        with np.errstate(over="ignore"):
            return np.concatenate([signal.read(shot) for signal in self.inputs], axis=1, dtype=np.float32)

    def labels_of(self, shot: xr.Dataset) -> Array:
        """[time, target channels], NaN wherever the target was not measured."""
        held = held_steps(shot, self.target.name)
        return np.where(held[:, None], np.nan, self.target.read(shot)).astype(np.float32)


def choose_task(dataset: Dataset, kind: str, target: str | None, inputs: Sequence[str] | None) -> Task:
    if kind != "reconstruct":
        raise InputError(f"this release has no task '{kind}'. Use --task reconstruct.")
    if target is None and DEFAULT_TARGET not in dataset.signals:
        raise InputError(f"say which signal to reconstruct with --target: {listing(dataset.signals)}.")
    wanted = _find(dataset, target or DEFAULT_TARGET, "--target")
    if wanted.name == "status":
        raise InputError("predictions have a 'status' of their own. Rename the target with `import --signals`.")
    if inputs is None:
        chosen = _default_inputs(dataset, wanted)
    else:
        chosen = [_find(dataset, name, "--inputs") for name in dict.fromkeys(inputs)]
    if wanted in chosen:
        raise InputError(f"the target '{wanted.name}' cannot be its own input. Take it out of --inputs.")
    if not chosen:
        raise InputError(f"no signal is left to reconstruct '{wanted.name}' from. Name some with --inputs.")
    if (channels := sum(signal.width for signal in (wanted, *chosen))) > MOST_CHANNELS:
        raise InputError(f"{channels} channels pass the limit of {MOST_CHANNELS}. Name fewer with --inputs.")
    return Task(rate=dataset.rate, target=wanted, inputs=tuple(chosen))


def _find(dataset: Dataset, name: str, option: str) -> Signal:
    if name in dataset.signals:
        return dataset.signals[name]
    folded = {known.lower(): known for known in dataset.signals}
    close = [folded[match] for match in get_close_matches(name.lower().partition(" [")[0], folded, n=1)]
    hint = f"Did you mean '{close[0]}'? " if close else ""
    raise InputError(f"there is no signal '{name}'. {hint}Give {option} from: {listing(dataset.signals)}.")


def _default_inputs(dataset: Dataset, target: Signal) -> list[Signal]:
    others = [signal for signal in dataset.signals.values() if signal != target]
    related = [signal for signal in others if target.source_group and signal.source_group == target.source_group]
    wide = [signal for signal in others if signal.width > WIDEST_DEFAULT_INPUT and signal not in related]
    for signals, reason in [
        (related, "they come from the target's own group"),
        (wide, f"they have over {WIDEST_DEFAULT_INPUT} channels"),
    ]:
        if signals:
            names = ", ".join(signal.name for signal in signals)
            notices.warning("Left out of the inputs, as %s (--inputs overrides this): %s", reason, names)
    return [signal for signal in others if signal not in related + wide]
