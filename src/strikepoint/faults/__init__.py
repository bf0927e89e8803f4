"""Sensor faults and imputers, as plain functions on arrays.

`values` is [..., time, channels] in physical units, with NaN for missing. `channels` is a list of indices, or a bool
mask [channels] or [..., channels]. `rng` is a seed or a NumPy generator: each window gets its own draw, which depends
on the seed and the shape alone. Every function returns a new array and leaves its input as it was.
"""

from strikepoint.faults.distortions import clip, delay, drift, gain, sign_flip, silent_zero, spikes, stuck
from strikepoint.faults.gaps import ablate, dropout, gap, random_channels, removed, removed_share, replay
from strikepoint.faults.imputers import fill_last, fill_mean, fill_zero

__all__ = [
    "ablate",
    "clip",
    "delay",
    "drift",
    "dropout",
    "fill_last",
    "fill_mean",
    "fill_zero",
    "gain",
    "gap",
    "random_channels",
    "removed",
    "removed_share",
    "replay",
    "sign_flip",
    "silent_zero",
    "spikes",
    "stuck",
]
