"""A model's ONNX graph on ONNX Runtime. One call is one step, so a stream and `predict` agree to the last bit."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from strikepoint.errors import InputError
from strikepoint.runtime.predictor import Output
from strikepoint.tasks.task import Array

INPUTS = ("inputs", "state")


def output_names(alarm: bool) -> list[str]:
    return [*(name for name in Output._fields if alarm or name != "alarm"), "next_state"]


class GraphPredictor:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # A step is too small to share between threads, and waking one would only add jitter.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"{path} is missing or damaged. Restore it from a copy or train again.") from error

    def initial_state(self) -> Array:
        return np.zeros(self.session.get_inputs()[1].shape, np.float32)

    def stepper(self) -> "GraphStepper":
        return GraphStepper(self.session, self.initial_state())

    def run(self, chunk: Array, state: Array) -> tuple[Output, Array]:
        stepper = GraphStepper(self.session, state)
        whole: list[NDArray[Any]] = [
            np.empty((len(chunk), *field.shape), field.dtype) for field in stepper.output.given
        ]
        pairs = list(zip(whole, stepper.output.given, strict=True))
        for step, readings in enumerate(chunk):
            stepper.readings[:] = readings
            stepper.advance()
            for steps, field in pairs:
                steps[step] = field
        return Output(*whole), stepper.state


class GraphStepper:
    """Runs the graph between fixed buffers. Two of them take turns as the state and the next state."""

    def __init__(self, session: onnxruntime.InferenceSession, state: Array) -> None:
        kinds = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}
        given = np.empty(session.get_inputs()[0].shape, np.float32)
        results = [np.empty(port.shape, kinds[port.type]) for port in session.get_outputs()[:-1]]
        value, lower, upper, status, health, *alarm = (result[0] for result in results)
        self.readings = given[0]
        self.output = Output(value, lower, upper, status.reshape(()), health, alarm[0].reshape(()) if alarm else None)
        self._states = state.copy(), state.copy()
        self._turn = 0
        self._run = session.run_with_iobinding
        self._bindings = session.io_binding(), session.io_binding()
        for turn, binding in enumerate(self._bindings):
            for bind, names, buffers in [
                (binding.bind_input, INPUTS, (given, self._states[turn])),
                (binding.bind_output, output_names(bool(alarm)), (*results, self._states[1 - turn])),
            ]:
                for name, buffer in zip(names, buffers, strict=True):
                    bind(name, "cpu", 0, buffer.dtype.type, buffer.shape, buffer.ctypes.data)

    @property
    def state(self) -> Array:
        return self._states[self._turn]

    def advance(self) -> Output:
        self._run(self._bindings[self._turn])
        self._turn ^= 1
        return self.output
