"""How long recent steps took, and what to say when the models cannot keep up."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from strikepoint.monitor.messages import Batch, Tally
from strikepoint.report.tables import counted, duration

_RECENT_STEPS, _STEPS_TO_JUDGE = 1000, 20


class Timing:
    def __init__(self, names: Sequence[str]) -> None:
        self.tally = Tally()
        self.behind = 0.0
        """Seconds by which the newest step trailed its schedule."""
        self._names = names
        self._costs = np.empty((0, len(names)), np.float32)

    def add(self, batch: Batch) -> None:
        self.tally = batch.tally
        if batch.tracks:
            self._costs = np.concatenate([self._costs, batch.costs[~np.isnan(batch.delays)]])[-_RECENT_STEPS:]
            self.behind = float(np.nan_to_num(batch.delays[-1]))

    def overload(self, steps_a_second: float) -> str:
        """Empty while the usual step fits in the time that there is."""
        if len(self._costs) < _STEPS_TO_JUDGE:
            return ""
        # A window model is slow only in the steps of its passes, which a median would hide.
        costs = self._costs.mean(axis=0)
        if costs.sum() * steps_a_second <= 1:
            return ""
        return (
            f"{self._names[costs.argmax()]} takes {duration(costs.max())} a step"
            + f" and all models together {duration(costs.sum())}" * (len(costs) > 1)
            + f", but one is due every {duration(1 / steps_a_second)}. "
            + "Use a quicker model, a less busy machine or a slower replay."
        )

    def figures(self) -> dict[str, Any]:
        steps, missed, worst, _ = self.tally
        median, high = np.percentile(self._costs.sum(axis=1), (50, 99)).tolist() if len(self._costs) else (None, None)
        return {"steps": steps, "missed": missed, "worst_delay": worst, "step_median": median, "step_99": high}


def summary(tally: Tally) -> str:
    steps, missed, worst, busy = tally
    counts = f"{counted(steps, 'step')}, {counted(missed, 'missed deadline')}"
    if not steps:
        return f"{counts}."
    return (
        f"{counts} ({missed / steps:.2%}). A step took {duration(busy / steps)} on average, "
        f"and the worst ended {duration(worst)} after it fell due."
    )
