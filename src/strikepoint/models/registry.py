"""Every model by name. Architectures load when asked for, so that naming them costs no PyTorch import."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from strikepoint.errors import InputError
from strikepoint.models.recipe import Recipe
from strikepoint.settings import Settings, explain

if TYPE_CHECKING:
    from torch import nn

_ARCHITECTURES = {
    "sentinel": "sentinel:SENTINEL",
    "safedivertor": "safedivertor:SAFEDIVERTOR",
    "t1": "safedivertor:BACKBONE",
    "gru": "gru:GRU",
    "ridge": "linear:LINEAR",
    "mean": "linear:LINEAR",
}
NAMES = tuple(_ARCHITECTURES)
DEFAULT_MODEL = "sentinel"
EXPORTABLE = ("sentinel", "gru")
"""Stored with an ONNX graph of one step, on which they predict and stream."""
FLOORS = ("ridge", "mean")
"""Solved in closed form beside every model, and shown in every table of scores."""


@dataclass(frozen=True)
class Architecture:
    network: Callable[[int, int, int, Any], "nn.Module"]
    """Takes the numbers of inputs, targets and window steps, and the settings."""
    settings: type[Settings]
    presets: Mapping[str, Mapping[str, Any]]
    """Values for fields of `settings` and of `Recipe`."""


def _architecture(name: str) -> Architecture:
    if name not in _ARCHITECTURES:
        raise InputError(f"there is no model '{name}'. Choose one of: {', '.join(NAMES)}.")
    architecture: Architecture = pkgutil.resolve_name(f"{__package__}.{_ARCHITECTURES[name]}")
    return architecture


class Design(Settings):
    """A model with every setting spelled out, so that a later change of presets cannot alter it."""

    name: str
    preset: str
    network: dict[str, Any]
    recipe: Recipe

    @classmethod
    def of(cls, name: str, preset: str, changes: Mapping[str, Any]) -> "Design":
        architecture = _architecture(name)
        if preset not in architecture.presets:
            raise InputError(f"{name} has no preset '{preset}'. Choose one of: {', '.join(architecture.presets)}.")
        values = {**architecture.presets[preset], **changes}
        known = [*architecture.settings.model_fields, *Recipe.model_fields]
        if unknown := [key for key in values if key not in known]:
            raise InputError(f"{name} has no setting '{unknown[0]}'. Its settings are: {', '.join(known)}.")
        try:
            recipe = Recipe.model_validate({key: values.pop(key) for key in Recipe.model_fields if key in values})
            network = architecture.settings.model_validate(values)
        except ValidationError as error:
            raise InputError(f"a setting of {name} is not valid ({explain(error)}).") from error
        return cls(name=name, preset=preset, network=network.model_dump(mode="json"), recipe=recipe)

    def build(self, inputs: int, targets: int) -> "nn.Module":
        architecture = _architecture(self.name)
        settings = architecture.settings.model_validate(self.network)
        return architecture.network(inputs, targets, self.recipe.window, settings)


def build(
    name: str, preset: str = "small", *, inputs: int, targets: int, window: int | None = None, **settings: Any
) -> "nn.Module":
    """A bare, untrained network from standardised [batch, window, inputs] to [batch, window, targets]."""
    # A bare network has no loss, so its window need not hold the spectral frames.
    changes = {"spectral_loss": False} | ({} if window is None else {"window": window}) | settings
    return Design.of(name, preset, changes).build(inputs, targets)
