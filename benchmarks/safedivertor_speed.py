"""Time paper-size SafeDivertor beside the plain form of T1, in float32 on the CPU.

    python benchmarks/safedivertor_speed.py [--repeats N] [--threads N]

The two forms take turns, so that a change in the machine's load falls on both. Peak memory is that of
a fresh process which does nothing else, Python and PyTorch included.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable

import torch
from plain_t1 import PlainT1
from torch.nn import functional

from strikepoint.models.t1 import T1, T1Settings

INPUTS, TARGETS, WINDOW = 67, 116, 500
FORMS = (PlainT1, T1)

Form = type[PlainT1] | type[T1]
Job = Callable[[Form], Callable[[], None]]


def one_window(form: Form) -> Callable[[], None]:
    network = form(INPUTS, TARGETS, WINDOW, T1Settings(prior=True)).eval()
    signals = torch.randn(1, WINDOW, INPUTS)

    def run() -> None:
        with torch.no_grad():
            network(signals)

    return run


def training_step(form: Form) -> Callable[[], None]:
    network = form(INPUTS, TARGETS, WINDOW, T1Settings(prior=True)).train()
    optimiser = torch.optim.AdamW(network.parameters())
    signals, truth = torch.randn(1, WINDOW, INPUTS), torch.randn(1, WINDOW, TARGETS)

    def run() -> None:
        optimiser.zero_grad()
        functional.mse_loss(network(signals), truth).backward()
        optimiser.step()

    return run


def median_seconds(job: Job, repeats: int) -> list[float]:
    runs = [job(form) for form in FORMS]
    seconds: list[list[float]] = [[] for _ in FORMS]
    for _ in range(1 + repeats):
        for run, samples in zip(runs, seconds, strict=True):
            start = time.perf_counter()
            run()
            samples.append(time.perf_counter() - start)
    # The first turn prepares kernels and the optimiser's state.
    return [statistics.median(samples[1:]) for samples in seconds]


def own_peak_megabytes(job: Job, form: Form, threads: int) -> float:
    torch.set_num_threads(threads)
    run = job(form)
    run()
    run()
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def peak_megabytes(job: Job, form: Form, threads: int) -> float:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(own_peak_megabytes, (job, form, threads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=3, help="timed turns for each form")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.threads < 1:
        parser.error("--repeats and --threads must be at least 1")
    torch.set_num_threads(arguments.threads)

    jobs = {"one window": one_window, "training step": training_step}
    # Memory comes first, because a child process inherits its parent's peak.
    peaks = {job: [peak_megabytes(job, form, arguments.threads) for form in FORMS] for job in jobs.values()}
    print(f"{INPUTS} inputs, {TARGETS} targets, {WINDOW} steps, batch 1, threads: {arguments.threads}")
    print(f"{'':28}{'plain':>8}{'ours':>8}{'plain / ours':>15}")
    for name, job in jobs.items():
        plain, ours = median_seconds(job, arguments.repeats)
        print(f"{name + ', seconds':28}{plain:8.2f}{ours:8.2f}{plain / ours:15.1f}")
        plain, ours = peaks[job]
        print(f"{name + ', peak MB':28}{plain:8.0f}{ours:8.0f}{plain / ours:15.1f}")


if __name__ == "__main__":
    main()
