"""One step of a model as an ONNX graph, with scaling, health, band and state inside."""

import json
from pathlib import Path

import torch
from onnxscript import optimizer
from torch import Tensor, nn

from strikepoint.conditioning.constants import constant
from strikepoint.conditioning.status import Health, Status
from strikepoint.runtime.card import Card
from strikepoint.runtime.graph import INPUTS, output_names
from strikepoint.runtime.pipeline import Pipeline
from strikepoint.training.quiet import quietly

OPSET = 20


class _OneStep(nn.Module):
    """The state travels as one vector that starts at zero, so a caller needs to know nothing of it."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self.pipeline = pipeline
        state = pipeline.initial_state()
        # Without its batch axis, each part is a matrix.
        self.shapes = [(part.shape[-2], part.shape[-1]) for part in state]
        self.start = constant(torch.cat([part.flatten() for part in state])[None])

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, ...]:
        parts = torch.split(state + self.start, [rows * columns for rows, columns in self.shapes], dim=1)
        outputs, after = self.pipeline(inputs, tuple(map(torch.reshape, parts, self.shapes)))
        return *outputs, torch.cat([part if len(part) == 1 else part.view(1, -1) for part in after], dim=1) - self.start


def _metadata(card: Card) -> dict[str, object]:
    task = card.task
    return {
        "model": card.design.name,
        "release": card.training.release,
        "trained_on": card.training.data,
        "task": task.kind,
        "rate": task.rate,
        "inputs": task.channels,
        "input_units": task.units,
        "target": task.target.name,
        "target_unit": task.target.unit,
        "target_axis": task.target.axis.model_dump() if task.target.axis else None,
        "output_shape": task.output_shape,
        "horizon": None if task.lead_times is None else task.lead_times.tolist(),
        "status_flags": {str(flag.name).lower(): flag.value for flag in Status},
        "health_codes": {code.name.lower(): code.value for code in Health},
    }


def write_graph(card: Card, network: nn.Module, path: Path) -> None:
    step = _OneStep(Pipeline(card, network).cpu()).eval()
    example = torch.zeros(1, len(card.task.channels)), torch.zeros_like(step.start)
    with quietly("torch.onnx", "onnxscript", "onnx_ir"), torch.no_grad():
        program = torch.onnx.export(
            step,
            example,
            input_names=INPUTS,
            output_names=output_names(alarm=card.task.kind == "disruption"),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
            optimize=False,
        )
        assert program is not None
        # The exporter's own optimiser takes any constant below 1e-8 for zero, which a target in small units has.
        optimizer.inline(program.model)
        optimizer.fold_constants(program.model, input_size_limit=2**30, output_size_limit=2**30)
        optimizer.remove_unused_nodes(program.model)
    # The exporter notes each node's stack trace, with paths that say nothing to a reader elsewhere.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props.update({key: json.dumps(value) for key, value in _metadata(card).items()})
    program.save(path, external_data=False)
