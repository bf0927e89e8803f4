"""A whole model in PyTorch: readings in physical units in, values with a band and a status out."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from strikepoint.conditioning.band import Band
from strikepoint.conditioning.scans import State
from strikepoint.conditioning.sensors import Sensors
from strikepoint.conditioning.status import FLAGS_OF, Health, Status
from strikepoint.errors import InputError
from strikepoint.models.linear import Linear
from strikepoint.models.registry import FLOORS
from strikepoint.models.windowed import as_causal
from strikepoint.runtime.card import WEIGHTS, Card
from strikepoint.runtime.predictor import Output
from strikepoint.tasks.task import Array


def save_networks(networks: dict[str, nn.Module], folder: Path) -> None:
    weights = nn.ModuleDict(networks).state_dict()
    save_file({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, folder / WEIGHTS)


def load_networks(card: Card, folder: Path) -> dict[str, nn.Module]:
    """The model's bare network and its floors, by name."""
    inputs, targets = len(card.task.channels), card.task.target.width
    with torch.random.fork_rng(devices=[]):
        networks = {card.design.name: card.design.build(inputs, targets)}
        networks |= {name: Linear(inputs, targets) for name in FLOORS}
    try:
        nn.ModuleDict(networks).eval().requires_grad_(False).load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{folder / WEIGHTS} is missing, damaged or another model's. Restore it from a copy or train again."
        ) from error
    return networks


class Pipeline(nn.Module):
    def __init__(self, card: Card, network: nn.Module) -> None:
        super().__init__()
        self.sensors = Sensors(card.scaling)
        self.network = as_causal(network, len(card.task.channels), card.task.target.width, card.design.recipe)
        self.band = Band(card.band)
        self.mean, self.deviation = card.scaling.target_mean, card.scaling.target_deviation
        self.sensor_states = len(self.sensors.initial_state(1))
        # One column a flag. A usable channel counts against NO_INPUT, which is otherwise set.
        votes = [[flag.value * (flag in FLAGS_OF[health]) for flag in Status] for health in Health]
        self.votes = nn.Buffer(torch.tensor(votes, dtype=torch.float32), persistent=False)
        no_input = list(Status).index(Status.NO_INPUT)
        self.votes[: Health.MISSING, no_input] = Status.NO_INPUT
        self.signs = nn.Buffer(torch.ones(len(Status)), persistent=False)
        self.signs[no_input] = -1

    def initial_state(self, batch: int = 1) -> State:
        return self.sensors.initial_state(batch) + self.network.initial_state(batch)

    def forward(self, readings: Tensor, state: State) -> tuple[tuple[Tensor, ...], State]:
        """The fields of `Output`, for readings [batch, time, channels]."""
        inputs, health, sensor_state = self.sensors(readings, state[: self.sensor_states])
        estimate, network_state = self.network.run(inputs, state[self.sensor_states :])
        reach = self.band(estimate.level, 1.0 if estimate.spread is None else estimate.spread) * self.deviation
        value = estimate.level * self.deviation + self.mean
        status = self.votes[health.long()].amax(dim=2) @ self.signs + float(Status.NO_INPUT)
        if estimate.held is not None:
            status = status + estimate.held * float(Status.HELD)
        outputs = value, value - reach, value + reach, status.to(torch.uint8), health.to(torch.uint8)
        return outputs, sensor_state + network_state

    def stepper(self) -> "PipelineStepper":
        return PipelineStepper(self)

    @torch.inference_mode()
    def run(self, chunk: Array, state: State) -> tuple[Output, State]:
        readings = torch.from_numpy(np.array(chunk[None], np.float32)).to(self.votes.device)
        outputs, state = self.forward(readings, state)
        return Output(*(output[0].cpu().numpy() for output in outputs)), state


class PipelineStepper:
    def __init__(self, pipeline: Pipeline) -> None:
        self.readings = np.empty(len(pipeline.sensors.mean), np.float32)
        self._pipeline, self._state = pipeline, pipeline.initial_state()

    def advance(self) -> Output:
        output, self._state = self._pipeline.run(self.readings[None], self._state)
        return Output(*(field[0] for field in output))
