"""What a competent user would build for JET in an afternoon: boosted trees on running means and deviations."""

import numpy as np
import pandas as pd
import xgboost

STRIDE = 10


def features(shot):
    signals = pd.DataFrame({name: shot[name].to_numpy() for name in shot.data_vars}).ffill()
    signals["lag"] = signals["IPLA"] - signals["IPref"]
    trends = [signals - signals.rolling(span, min_periods=1).mean() for span in (10, 50, 150, 1000)]
    deviations = [signals.rolling(span, min_periods=2).std() for span in (20, 150)]
    return np.concatenate([signals, *trends, *deviations], axis=1, dtype=np.float32)


def fit(examples, depth, objective):
    """`examples` has each shot's features and labels, which are NaN where they are not to be used."""
    rows, labels = (np.concatenate([part[::STRIDE] for part in parts]) for parts in zip(*examples, strict=True))
    known = np.isfinite(labels)
    settings = {"max_depth": depth, "eta": 0.05, "objective": objective, "nthread": 1}
    return xgboost.train(settings, xgboost.QuantileDMatrix(rows[known], labels[known]), 200)
