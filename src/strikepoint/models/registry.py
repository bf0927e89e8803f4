"""Every model by name. Architectures load when asked for, so that naming them costs no PyTorch import."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from strikepoint.errors import InputError
from strikepoint.models.recipe import Recipe
from strikepoint.settings import Settings, explain

if TYPE_CHECKING:
    from torch import nn

    from strikepoint.conditioning.learned import Scaling
    from strikepoint.models.ports import Ports
    from strikepoint.tasks.task import Task

_REFRESH_SECONDS = 0.01
_FORESIGHT = ("forecast", "disruption")
_ARCHITECTURES = {
    "sentinel": {
        "reconstruct": "sentinel:SENTINEL",
        "forecast": "sentinel_forecast:FORECASTER",
        "disruption": "sentinel_risk:WATCH",
    },
    "safedivertor": {"reconstruct": "safedivertor:SAFEDIVERTOR"},
    "t1": {"reconstruct": "safedivertor:BACKBONE"},
    "gru": dict.fromkeys(("reconstruct", "forecast"), "gru:GRU"),
    "xgboost": dict.fromkeys(_FORESIGHT, "trees:XGBOOST"),
    "lstm": dict.fromkeys(_FORESIGHT, "lstm:LSTM"),
    "transformer": dict.fromkeys(_FORESIGHT, "transformer:TRANSFORMER"),
    "cnn": dict.fromkeys(_FORESIGHT, "cnn:CNN"),
    "persistence": {"forecast": "persistence:FORECAST", "disruption": "persistence:DISRUPTION"},
    "ridge": dict.fromkeys(("reconstruct", "forecast"), "linear:LINEAR"),
    "mean": dict.fromkeys(("reconstruct", "forecast"), "linear:LINEAR"),
}
NAMES = tuple(_ARCHITECTURES)
DEFAULT_MODEL = "sentinel"
EXPORTABLE = ("sentinel", "gru")
"""Stored with an ONNX graph of one step, on which they predict and stream."""
FLOORS = {"reconstruct": ("ridge", "mean"), "forecast": ("persistence", "ridge", "mean"), "disruption": ()}
"""By task: solved in closed form beside every model, and shown in every table of scores."""


@dataclass(frozen=True)
class Architecture:
    network: Callable[["Ports", Any], "nn.Module"]
    """Takes the ports and the settings."""
    settings: type[Settings]
    presets: Mapping[str, Mapping[str, Any]]
    """Values for fields of `settings` and of `Recipe`."""
    window_seconds: float | None = None
    """For a model whose window and refresh are times, whatever the rate."""


def names_for(task: str) -> tuple[str, ...]:
    return tuple(name for name, tasks in _ARCHITECTURES.items() if task in tasks)


def _architecture(name: str, task: str) -> Architecture:
    if name not in names_for(task):
        cause = f"{name} does not serve the task {task}" if name in NAMES else f"there is no model '{name}'"
        raise InputError(f"{cause}. Choose one of: {', '.join(names_for(task))}.")
    architecture: Architecture = pkgutil.resolve_name(f"{__package__}.{_ARCHITECTURES[name][task]}")
    return architecture


class Design(Settings):
    """A model with every setting spelled out, so that a later change of presets cannot alter it."""

    name: str
    preset: str
    network: dict[str, Any]
    recipe: Recipe

    @classmethod
    def of(cls, name: str, preset: str, changes: Mapping[str, Any], task: str, rate: float = 1000) -> "Design":
        architecture = _architecture(name, task)
        if preset not in architecture.presets:
            raise InputError(f"{name} has no preset '{preset}'. Choose one of: {', '.join(architecture.presets)}.")
        values = {**architecture.presets[preset], **changes}
        if architecture.window_seconds:
            values.setdefault("window", max(2, round(architecture.window_seconds * rate)))
            values.setdefault("refresh", max(1, round(_REFRESH_SECONDS * rate)))
        known = [*architecture.settings.model_fields, *Recipe.model_fields]
        if unknown := [key for key in values if key not in known]:
            raise InputError(f"{name} has no setting '{unknown[0]}'. Its settings are: {', '.join(known)}.")
        try:
            recipe = Recipe.model_validate({key: values.pop(key) for key in Recipe.model_fields if key in values})
            network = architecture.settings.model_validate(values)
        except ValidationError as error:
            raise InputError(f"a setting of {name} is not valid ({explain(error)}).") from error
        return cls(name=name, preset=preset, network=network.model_dump(mode="json"), recipe=recipe)

    def build(self, task: "Task", scaling: "Scaling") -> "nn.Module":
        """For a disruption, a network that gives the logit of each member of the committee."""
        from strikepoint.models.committee import Committee
        from strikepoint.models.ports import Ports

        ports = Ports.of(task, scaling, self.recipe.window)
        if task.kind != "disruption":
            return self.network_for(task.kind, ports)
        if _architecture(self.name, task.kind).window_seconds is None:
            return self.network_for(task.kind, replace(ports, targets=self.recipe.members))
        return Committee(self.network_for(task.kind, ports) for _ in range(self.recipe.members))

    def network_for(self, task: str, ports: "Ports") -> "nn.Module":
        architecture = _architecture(self.name, task)
        return architecture.network(ports, architecture.settings.model_validate(self.network))


def build(
    name: str, preset: str = "small", *, inputs: int, targets: int, window: int | None = None, **settings: Any
) -> "nn.Module":
    """A bare, untrained network from standardised [batch, window, inputs] to [batch, window, targets].

    The robustness study's networks answer for the last step alone, as [batch, 1, targets].
    """
    from strikepoint.models.ports import Ports

    if name in ("persistence", "xgboost"):
        raise InputError(f"{name} has no bare network. Make one with `train`.")
    task = next(iter(_ARCHITECTURES.get(name, ["reconstruct"])))
    # A bare network has no loss, so its window need not hold the spectral frames.
    changes = {"spectral_loss": False} | ({} if window is None else {"window": window}) | settings
    design = Design.of(name, preset, changes, task)
    return design.network_for(task, Ports.bare(inputs, targets, design.recipe.window))
