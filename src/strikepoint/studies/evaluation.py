"""`evaluate`: a model beside its floors, on shots that it has never seen."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from strikepoint.errors import InputError, concerning, listing, notices
from strikepoint.metrics import similarity, spectra
from strikepoint.models.windowed import Windowed
from strikepoint.progress import track
from strikepoint.runtime.model import Model, open_model
from strikepoint.runtime.prediction import report_inputs
from strikepoint.runtime.predictor import run_shot
from strikepoint.shots.dataset import Dataset, open_dataset
from strikepoint.studies.coverage import HIGH_ABOVE, Coverage
from strikepoint.studies.scoring import DATA_RANGE, Protocol, ShotTallies, Tally, score_shot
from strikepoint.tasks.windows import Example


def unseen_shots(model: Model, dataset: Dataset) -> list[int]:
    """The shots with the target that were neither trained nor validated on, under any number."""
    seen, target = model.card.training.fingerprints, model.card.task.target.name
    if not (labelled := dataset.shots_with(target)):
        raise InputError(f"{dataset.path} has no value of '{target}' to score against. `predict` needs none.")
    copies = set(seen.values())
    shots = [shot for shot in labelled if shot not in seen and dataset.records[shot].fingerprint not in copies]
    if not shots:
        raise InputError(
            f"{dataset.path} has only shots that {model.path} was trained or validated on, by their numbers or "
            "contents. Evaluate on other shots, or train with a --split that keeps some for testing."
        )
    if namesakes := [n for n in labelled if n in seen and dataset.records[n].fingerprint not in copies]:
        notices.warning(
            "Not scored, as the model has seen other data under the same shot numbers: %s. "
            "If these are new shots, import them under new numbers.",
            listing(namesakes),
        )
    return shots


def read_labelled(model: Model, dataset: Dataset, number: int) -> tuple[xr.Dataset, Example]:
    """A shot on the model's clock, with its readings and credible labels in the model's units."""
    stored, card = dataset[number], model.card
    with concerning(dataset.file(number)):
        shot = model.on_own_clock(stored)
        return shot, Example(card.task.inputs_of(shot), card.scaling.credible_labels(card.task.labels_of(shot), number))


def evaluate(
    model: str | Path | Model, dataset: str | Path | Dataset, *, like: str | Path | Model | None = None
) -> dict[str, Any]:
    """Scores per shot and overall, in plain values; None stands for a score that is undefined.

    With `like`, a causal model is scored on the windows and steps of that window model, to compare the two.
    """
    model = open_model(model)
    dataset, card, task = open_dataset(dataset), model.card, model.card.task
    shots = unseen_shots(model, dataset)
    pipeline, device = model.pipeline, model.pipeline.device
    floors = {name: network.to(device) for name, network in model.networks.items() if name != card.design.name}
    protocol = Protocol.of((model if like is None else open_model(like)).pipeline.network)
    if isinstance(pipeline.network, Windowed) and protocol.window != pipeline.network.window:
        raise InputError(f"{model.path} can only be scored on its own windows. Score the other model like it.")
    tallies: dict[str, dict[int, ShotTallies]] = defaultdict(dict)
    coverage = Coverage(card.scaling.target_mean + HIGH_ABOVE * card.scaling.target_deviation)
    for number in track(shots, "Scoring shots"):
        shot, (readings, measured) = read_labelled(model, dataset, number)
        labels = card.scaling.standardise_target(measured)
        if np.isnan(labels).all():
            continue
        output = run_shot(pipeline, readings)
        report_inputs(card, shot, readings, output.health)
        coverage.add(output, measured)
        inputs = pipeline.sensors.whole_shot(torch.from_numpy(readings).to(device))
        live = card.scaling.standardise_target(output.value)
        tallies[card.design.name][number] = score_shot(pipeline.network, inputs, live, labels, protocol)
        for name, floor in floors.items():
            tallies[name][number] = score_shot(floor, inputs, floor(inputs[None])[0].cpu().numpy(), labels, protocol)
    scored = list(tallies[card.design.name])
    if not scored:
        raise InputError(f"{dataset.path}: '{task.target.name}' is never measured in an unseen shot. Add some.")
    if len(scored) < len(shots):
        notices.warning("Not scored, as they have no label: shots %s", listing(sorted({*shots} - {*scored})))

    def table(numbers: list[int]) -> dict[str, Any]:
        deviation = card.scaling.target_deviation
        return {name: _summary([by_shot[n] for n in numbers], deviation) for name, by_shot in tallies.items()}

    return {
        "model": card.design.name,
        "task": task.kind,
        "target": task.target.name,
        "unit": task.target.unit,
        "data": dataset.origin(scored),
        "shots": scored,
        "method": {
            "target_mean": card.scaling.target_mean,
            "target_deviation": card.scaling.target_deviation,
            "window": protocol.window,
            "window_stride": protocol.window,
            "newest_step_stride": protocol.refresh,
            "data_range": DATA_RANGE,
            "ssim_block": similarity.BLOCK,
            "stft_frame": spectra.FRAME,
            "stft_hop": int(spectra.FRAME * spectra.HOP_SHARE),
            "stft_epsilon": spectra.EPSILON * DATA_RANGE**2,
        },
        "scores": table(scored),
        "band": coverage.summary(),
        "per_shot": {str(number): table([number]) for number in scored},
    }


def _summary(shots: list[ShotTallies], deviation: float) -> dict[str, dict[str, float | None]]:
    summary = {}
    for view, tallies in zip(ShotTallies._fields, zip(*shots, strict=True), strict=True):
        scores = Tally.joined(list(tallies)).means()
        scores |= {
            "rmse_in_unit": deviation * math.sqrt(scores["mse"]),
            "mae_in_unit": deviation * scores["mae"],
        }
        summary[view] = {name: score if math.isfinite(score) else None for name, score in scores.items()}
    return summary
