"""One training from start to model folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from strikepoint.atomic import new_folder
from strikepoint.errors import notices
from strikepoint.models.registry import EXPORTABLE, FLOORS, Design
from strikepoint.models.windowed import as_causal
from strikepoint.runtime.card import GRAPH, Card, TrainingRecord
from strikepoint.runtime.pipeline import save_networks
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.splits import Split
from strikepoint.tasks.task import Task
from strikepoint.training.budget import Budget
from strikepoint.training.floors import fit_floors
from strikepoint.training.lessons import lesson_for
from strikepoint.training.preparation import Prepared, prepare
from strikepoint.training.resuming import checkpoint_for
from strikepoint.training.validation import Validation

_COPY_ERROR = 1e-8


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    task: Task
    split: Split
    design: Design
    seed: int
    budget: Budget

    @property
    def fingerprints(self) -> dict[int, str]:
        return {shot: self.dataset.records[shot].fingerprint for shot in self.split.train + self.split.validation}

    def run(self, out: Path) -> None:
        identity = self.fingerprints, self.task, self.split, self.design, self.seed
        with (
            torch.random.fork_rng(devices=[]),
            _threads(self.design.recipe.threads),
            prepare(self.dataset, self.task, self.split) as data,
            checkpoint_for(out, repr((*identity, self.budget.steps, self.budget.seconds))) as checkpoint,
        ):
            card, networks = self._learn(data, checkpoint)
            with new_folder(out) as folder:
                save_networks(networks, folder)
                card.write(folder)
                if self.design.name in EXPORTABLE:
                    from strikepoint.training.graphs import write_graph

                    write_graph(card, networks[self.design.name], folder / GRAPH)

    def _learn(self, data: Prepared, checkpoint: Path) -> tuple[Card, dict[str, nn.Module]]:
        recipe, widths = self.design.recipe, (data.training.inputs, data.training.targets)
        floors = fit_floors(data.training, data.validation)
        networks: dict[str, nn.Module] = {"ridge": floors.ridge, "mean": floors.mean}
        if self.design.name not in FLOORS:
            torch.manual_seed(self.seed)
            networks[self.design.name] = self.design.build(*widths)
        network = networks[self.design.name]
        validation = Validation(data.validation, as_causal(network, *widths, recipe), recipe)
        history: list[tuple[int, float]] = []
        steps = 0
        if self.design.name not in FLOORS:
            # Lightning takes seconds to load, and the floors have no use for it.
            from strikepoint.training.fitting import fit
            from strikepoint.training.learner import Learner

            lesson = lesson_for(network, data, floors, recipe, self.seed)
            learner = Learner(validation, lesson, self.budget, self.seed)
            fit(learner, checkpoint)
            lesson.conclude(validation)
            steps, history = learner.steps_done, learner.history
        if Validation(data.validation, floors.ridge, recipe).score().mse < _COPY_ERROR:
            notices.warning("Ridge regression is all but exact. Is the target constant, or an input a copy of it?")
        score, band = validation.score(), validation.band()
        record = TrainingRecord(
            release=version("strikepoint"),
            data=self.dataset.origin(self.fingerprints),
            seed=self.seed,
            steps=steps,
            seconds=self.budget.spent,
            validation_mse=score.mse,
            history=tuple(history),
            ridge_penalty=floors.penalty,
            fingerprints=self.fingerprints,
        )
        card = Card(
            design=self.design,
            training=record,
            split=self.split,
            band=band,
            task=self.task,
            scaling=data.scaling,
        )
        return card, networks
