"""One whole step of a model's stream beside a bare eager PyTorch step of the plain GRU, on one core.

python benchmarks/stream_speed.py MODEL DATASET
"""

import itertools
import resource
import sys
import time

import numpy as np
import torch
from torch import nn

import strikepoint

ROUNDS, STEPS_A_ROUND, LONG_RUN = 20, 2_000, 1_000_000


def bare_gru_step(inputs, targets, kind=nn.GRU):
    """No scaling, health, band or conversion from NumPy."""
    layer, head = kind(inputs, 128), nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, targets))
    values, memory = torch.randn(1, inputs), torch.zeros(1, 128)

    def step(_):
        nonlocal memory
        memory = layer(values, memory)[1] if kind is nn.GRU else layer(values, memory)
        return head(memory)

    return step


def microseconds(step, rows):
    times = []
    for row in rows:
        started = time.perf_counter_ns()
        step(row)
        times.append(time.perf_counter_ns() - started)
    return np.array(times) / 1000


@torch.inference_mode()
def main(model_path, dataset_path):
    torch.set_num_threads(1)
    model = strikepoint.load(model_path)
    task, stream = model.card.task, model.stream()
    rows = task.inputs_of(next(iter(strikepoint.Dataset(dataset_path)))).astype(float)
    sizes = len(stream.inputs), task.target.width
    steps = {"nn.GRU": bare_gru_step(*sizes), "nn.GRUCell": bare_gru_step(*sizes, nn.GRUCell), "stream": stream.step}
    rounds = [[microseconds(step, rows[:STEPS_A_ROUND]) for step in steps.values()] for _ in range(ROUNDS + 1)]
    times = np.concatenate(rounds[1:], axis=1)
    print(f"{len(stream.inputs)} inputs to {task.target.width} targets; ratios are to nn.GRU's median")
    for name, of in zip(steps, times, strict=True):
        figures = zip(("median", "99%", "99.9%"), np.percentile(of, (50, 99, 99.9)), strict=True)
        print(f"{name:10}", *(f"{label} {us:6.1f} µs ({us / np.median(times[0]):.2f})" for label, us in figures))

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for row in itertools.islice(itertools.cycle(rows), LONG_RUN):
        stream.step(row)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before
    print(f"Peak memory after {LONG_RUN:,} more steps: {growth:.4f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
