"""One training from start to model folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch

from strikepoint.atomic import new_folder
from strikepoint.models.registry import EXPORTABLE, Design
from strikepoint.runtime.card import GRAPH, Card, TrainingRecord
from strikepoint.runtime.pipeline import save_networks
from strikepoint.shots.dataset import Dataset
from strikepoint.shots.splits import Split
from strikepoint.tasks.choosing import AnyTask
from strikepoint.training.budget import Budget
from strikepoint.training.preparation import prepare
from strikepoint.training.resuming import checkpoint_for
from strikepoint.training.teaching import Teaching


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
    task: AnyTask
    split: Split
    design: Design
    seed: int
    budget: Budget

    @property
    def fingerprints(self) -> dict[int, str]:
        return {shot: self.dataset.records[shot].fingerprint for shot in self.split.train + self.split.validation}

    def run(self, out: Path) -> None:
        endings = [self.dataset.records[shot].disruption_time for shot in self.fingerprints]
        identity = self.fingerprints, endings, self.task, self.split, self.design, self.seed
        with (
            torch.random.fork_rng(devices=[]),
            _threads(self.design.recipe.threads),
            prepare(self.dataset, self.task, self.split, self.design.recipe) as data,
            checkpoint_for(out, repr((*identity, self.budget.steps, self.budget.seconds))) as checkpoint,
        ):
            taught = Teaching(data, self.design, self.budget, self.seed, checkpoint)
            taught.run()
            card = self._card(taught)
            with new_folder(out) as folder:
                save_networks(taught.networks, folder)
                card.write(folder)
                if self.design.name in EXPORTABLE:
                    from strikepoint.training.graphs import write_graph

                    write_graph(card, taught.networks[self.design.name], folder / GRAPH)

    def _card(self, taught: Teaching) -> Card:
        record = TrainingRecord(
            release=version("strikepoint"),
            data=self.dataset.origin(self.fingerprints),
            seed=self.seed,
            steps=taught.steps,
            seconds=self.budget.spent,
            validation_mse=taught.validation_mse,
            history=tuple(taught.history),
            ridge_penalty=taught.ridge_penalty,
            fingerprints=self.fingerprints,
        )
        return Card(
            design=self.design,
            training=record,
            split=self.split,
            band=taught.band,
            alarms=taught.alarms,
            task=self.task,
            scaling=taught.data.scaling,
        )
