"""Faults that leave no gap, at the sizes that `stress` gives them.

Each takes a scene, the failing channels as [windows, channels] and a generator, and gives the damaged windows.
"""

from numpy.random import Generator

from strikepoint import faults
from strikepoint.studies.scene import Mask, Scene
from strikepoint.tasks.task import Array

# In training deviations, as a share of the samples, and as a factor.
DRIFT, SPIKE, CLIP, SPIKE_SHARE, GAIN = 1.0, 3.0, 0.5, 0.05, 1.2


def stuck(scene: Scene, failing: Mask, _: Generator) -> Array:
    return faults.stuck(scene.windows, failing)


def zero(scene: Scene, failing: Mask, _: Generator) -> Array:
    return faults.silent_zero(scene.windows, failing)


def drift(scene: Scene, failing: Mask, generator: Generator) -> Array:
    signs = generator.choice([-1, 1], failing.shape)
    return faults.drift(scene.windows, failing, DRIFT * signs * scene.deviations)


def gain(scene: Scene, failing: Mask, _: Generator) -> Array:
    return faults.gain(scene.windows, failing, GAIN)


def clipping(scene: Scene, failing: Mask, _: Generator) -> Array:
    reach = CLIP * scene.deviations
    return faults.clip(scene.windows, failing, scene.means - reach, scene.means + reach)


def spikes(scene: Scene, failing: Mask, generator: Generator) -> Array:
    return faults.spikes(scene.windows, failing, SPIKE * scene.deviations, SPIKE_SHARE, generator)


def delay(scene: Scene, failing: Mask, _: Generator) -> Array:
    return faults.delay(scene.windows, failing, scene.earlier.shape[1], scene.earlier)


def sign_flip(scene: Scene, failing: Mask, _: Generator) -> Array:
    return faults.sign_flip(scene.windows, failing)
