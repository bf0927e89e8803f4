"""What every trained model becomes: `run(chunk, state)` gives `(output, state)`."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from strikepoint.tasks.task import Array
from strikepoint.tasks.windows import STEPS_AT_ONCE


class Output(NamedTuple):
    value: Array
    """[time, targets], in the target's unit, as are the band's edges."""
    lower: Array
    upper: Array
    status: NDArray[np.uint8]
    """[time], `Status` flags."""
    health: NDArray[np.uint8]
    """[time, input channels], `Health` codes."""


class Stepper(Protocol):
    """A predictor together with its state, for chunks of one."""

    readings: Array

    def advance(self) -> Output:
        """Take the step that `readings` holds. The output has no time axis, and lasts until the next call."""


class Predictor(Protocol):
    def stepper(self) -> Stepper: ...

    def initial_state(self) -> Any: ...

    def run(self, chunk: Array, state: Any) -> tuple[Output, Any]:
        """Advance by `chunk` [time, input channels], in physical units. The given state is left as it was."""


def run_shot(predictor: Predictor, readings: Array) -> Output:
    state, outputs = predictor.initial_state(), []
    for start in range(0, len(readings), STEPS_AT_ONCE):
        output, state = predictor.run(readings[start : start + STEPS_AT_ONCE], state)
        outputs.append(output)
    return Output(*(np.concatenate(field) for field in zip(*outputs, strict=True)))
