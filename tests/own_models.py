"""Models as a user would write them."""

import numpy as np
from torch import nn


class Pointwise(nn.Module):
    def __init__(self, inputs, targets, window):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 32), nn.GELU(), nn.Linear(32, targets))

    def forward(self, windows):
        return self.layers(windows)


def flat(inputs, targets, window):
    return nn.Sequential(nn.Flatten(), nn.Linear(window * inputs, targets))


class LeastSquares:
    """An estimator that owes nothing to scikit-learn."""

    def fit(self, rows, labels):
        self.weights = np.linalg.lstsq(np.column_stack([rows, np.ones(len(rows))]), labels, rcond=None)[0]

    def predict(self, rows):
        return rows @ self.weights[:-1] + self.weights[-1]


POINTWISE = {"model": Pointwise, "window": 8, "learning_rate": 0.02}
