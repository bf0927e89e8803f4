"""What a network is shown at each step, and the loss that it learns from."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from strikepoint.faults.episodes import inject_episodes
from strikepoint.models.recipe import Recipe
from strikepoint.models.sentinel import Sentinel
from strikepoint.training.floors import Floors
from strikepoint.training.losses import objective
from strikepoint.training.perturbation import perturb
from strikepoint.training.preparation import Prepared
from strikepoint.training.sentinel_lesson import SentinelLesson
from strikepoint.training.validation import Validation


class Lesson(Protocol):
    def batch(self, step: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Examples and their labels, which depend on nothing but the arguments and the training's seed."""

    def loss(self, examples: Tensor, labels: Tensor, progress: float) -> Tensor: ...

    def conclude(self, validation: Validation) -> None:
        """Set whatever the network takes from the validation shots, once its weights are final."""


class WindowLesson:
    """Random windows through the bare network."""

    def __init__(self, network: nn.Module, data: Prepared, floors: Floors, recipe: Recipe) -> None:
        self.network, self.data, self.recipe = network, data, recipe
        if isinstance(prior := getattr(network, "prior", None), Tensor):
            prior.copy_(floors.prior)

    def batch(self, step: int, generator: np.random.Generator) -> tuple[Tensor, Tensor]:
        stops = self.data.training.random_stops(generator, self.recipe.batch)
        inputs, labels = map(torch.from_numpy, self.data.training.cut(stops, self.recipe.window))
        if self.recipe.fault_share:
            windows = self.data.readings.cut(stops, self.recipe.window).inputs
            faulted = np.stack([inject_episodes(window, self.recipe.fault_share, generator) for window in windows])
            inputs = self.data.sensors(torch.from_numpy(faulted), self.data.sensors.initial_state(len(stops)))[0].inputs
        return inputs, labels

    def loss(self, examples: Tensor, labels: Tensor, progress: float) -> Tensor:
        if self.recipe.perturbs(progress):
            examples = perturb(examples, self.recipe)
        return objective(self.network(examples), labels, self.recipe, progress)

    def conclude(self, validation: Validation) -> None:
        """Such a network is its weights alone."""


def lesson_for(network: nn.Module, data: Prepared, floors: Floors, recipe: Recipe, seed: int) -> Lesson:
    if isinstance(network, Sentinel):
        return SentinelLesson(network, data, floors, recipe, seed)
    return WindowLesson(network, data, floors, recipe)
