"""A whole model in PyTorch: readings in physical units in, values with a band and a status out."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from strikepoint.conditioning.band import Band
from strikepoint.conditioning.flags import StatusFlags
from strikepoint.conditioning.scans import State
from strikepoint.conditioning.sensors import Sensors
from strikepoint.conditioning.status import Status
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
        self.mean, self.deviation = card.scaling.target_mean, card.scaling.target_deviation
        self.band = Band(card.band, self.deviation)
        self.flags = StatusFlags()
        self.sensor_states = len(self.sensors.initial_state(1))

    @property
    def device(self) -> torch.device:
        return self.sensors.mean.device

    def initial_state(self) -> State:
        return self.sensors.initial_state(1) + self.network.initial_state(1)

    def forward(self, readings: Tensor, state: State) -> tuple[tuple[Tensor, ...], State]:
        """The fields of `Output` for a chunk of readings; the status keeps a channel axis of one."""
        (inputs, health), sensor_state = self.sensors(readings, state[: self.sensor_states])
        (level, spread, held), network_state = self.network.run(inputs, state[self.sensor_states :])
        reach = self.band(level) if spread is None else self.band(level) * spread
        value = level * self.deviation + self.mean
        status = self.flags(health) if held is None else self.flags(health) + held[..., None] * float(Status.HELD)
        return (value, value - reach, value + reach, status.to(torch.uint8), health), sensor_state + network_state

    def stepper(self) -> "PipelineStepper":
        return PipelineStepper(self)

    @torch.inference_mode()
    def run(self, chunk: Array, state: State) -> tuple[Output, State]:
        readings = torch.from_numpy(np.array(chunk[None], np.float32)).to(self.device)
        outputs, state = self.forward(readings, state)
        value, lower, upper, status, health = (output[0].cpu().numpy() for output in outputs)
        return Output(value, lower, upper, status[:, 0], health), state


class PipelineStepper:
    def __init__(self, pipeline: Pipeline) -> None:
        self.readings = np.empty(len(pipeline.sensors.mean), np.float32)
        self._pipeline, self._state = pipeline, pipeline.initial_state()

    def advance(self) -> Output:
        output, self._state = self._pipeline.run(self.readings[None], self._state)
        return Output(*(field[0] for field in output))
