"""Every model by name. Architectures load when asked for, so that naming them costs no PyTorch import."""

import pkgutil
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, Literal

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
    "itransformer": {"reconstruct": "baselines.itransformer:ITRANSFORMER"},
    "simpletm": {"reconstruct": "baselines.simpletm:SIMPLETM"},
    "timer-xl": {"reconstruct": "baselines.timer_xl:TIMER_XL"},
    "timexer": {"reconstruct": "baselines.timexer:TIMEXER"},
    "timefilter": {"reconstruct": "baselines.timefilter:TIMEFILTER"},
    "crosslinear": {"reconstruct": "baselines.crosslinear:CROSSLINEAR"},
    "timeperceiver": {"reconstruct": "baselines.timeperceiver:TIMEPERCEIVER"},
    "sonnet": {"reconstruct": "baselines.sonnet:SONNET"},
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
DEFAULT_MODEL, DEFAULT_PRESET = "sentinel", "small"
ENTRY_POINTS = "strikepoint.models"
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
    fitted_by: Literal["gradient", "trees", "estimator", "formula"] = "gradient"
    one_a_member: bool = False
    """For a disruption it is built once for each member of the committee, and not with an output for each."""
    fingerprint: str = ""
    """Of a user's own code, so that a comparison notices a change to it."""


_registered: dict[str, dict[str, Architecture]] = {}


def register(name: str, model: Any, **settings: Any) -> None:
    """Make your own model known by `name`, in this process, with `settings` such as `window` as its defaults.

    `model` makes a PyTorch module from (inputs, targets, window), or is an estimator with `fit` and `predict`.
    """
    from strikepoint.models.own import architectures

    if name in NAMES or not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII) or hasattr(_modules(), name):
        raise InputError(f"'{name}' cannot name a model. Give up to 40 letters, digits and hyphens that none has yet.")
    _registered[name] = architectures(model, settings)


def _modules() -> "nn.Module":
    """Networks are stored by name in one of these, whose own attributes are therefore taken."""
    from torch import nn

    return nn.ModuleDict()


def _own(name: str) -> dict[str, Architecture]:
    """Code comes from the user's program or an installed package's entry point, and never from where `name` says."""
    if name not in _registered:
        for point in entry_points(group=ENTRY_POINTS, name=name):
            offered = point.load()
            register(name, **(offered if isinstance(offered, dict) else {"model": offered}))
    return _registered.get(name, {})


def names_for(task: str) -> tuple[str, ...]:
    return tuple(name for name, tasks in _ARCHITECTURES.items() if task in tasks)


def _architecture(name: str, task: str) -> Architecture:
    if name in names_for(task):
        architecture: Architecture = pkgutil.resolve_name(f"{__package__}.{_ARCHITECTURES[name][task]}")
        return architecture
    if name not in NAMES and task in _own(name):
        return _registered[name][task]
    choices = ", ".join(dict.fromkeys([*names_for(task), *_registered, *entry_points(group=ENTRY_POINTS).names]))
    if name in NAMES or name in _registered:
        raise InputError(f"{name} does not serve the task {task}. Choose another of: {choices}.")
    raise InputError(
        f"there is no model '{name}'. Choose one of: {choices}. "
        "Your own must first be installed, or given to `strikepoint.models.register`."
    )


def settings_of(name: str, task: str) -> list[str]:
    return [*_architecture(name, task).settings.model_fields, *Recipe.model_fields]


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
        known = settings_of(name, task)
        if unknown := [key for key in values if key not in known]:
            raise InputError(f"{name} has no setting '{unknown[0]}'. Its settings are: {', '.join(known)}.")
        try:
            recipe = Recipe.model_validate({key: values.pop(key) for key in Recipe.model_fields if key in values})
            network = architecture.settings.model_validate(values)
        except ValidationError as error:
            raise InputError(f"a setting of {name} is not valid ({explain(error)}).") from error
        return cls(name=name, preset=preset, network=network.model_dump(mode="json"), recipe=recipe)

    def __getstate__(self) -> dict[str, Any]:
        """A user's own model goes with its design to a worker, which may never have heard of it."""
        return {**super().__getstate__(), "own": _registered.get(self.name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state["own"]:
            _registered[self.name] = state["own"]

    def with_recipe(self, **changes: Any) -> "Design":
        return self.model_copy(update={"recipe": self.recipe.model_copy(update=changes)})

    def architecture(self, task: str) -> Architecture:
        return _architecture(self.name, task)

    def ports(self, task: "Task", scaling: "Scaling") -> "Ports":
        from strikepoint.models.ports import Ports

        return Ports.of(task, scaling, self.recipe.window)

    def build(self, task: "Task", scaling: "Scaling") -> "nn.Module":
        return self.build_on(task.kind, self.ports(task, scaling))

    def build_on(self, task: str, ports: "Ports") -> "nn.Module":
        """For a disruption, a network that gives the logit of each member of the committee."""
        from strikepoint.models.committee import Committee

        if task != "disruption":
            return self.network_for(task, ports)
        if not self.architecture(task).one_a_member:
            return self.network_for(task, replace(ports, targets=self.recipe.members))
        return Committee(self.network_for(task, ports) for _ in range(self.recipe.members))

    def network_for(self, task: str, ports: "Ports") -> "nn.Module":
        architecture = self.architecture(task)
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
