"""Seeded tables with ties, duplicates, nominal columns and missing values."""

import numpy as np
import pandas as pd


def awkward(seed, rows=None):
    """An array, the same as a DataFrame with text and NaN, the labels, and the nominal columns.

    The seed decides how many levels the values have, so some tables are all ties and duplicates.
    """
    rng = np.random.default_rng(seed)
    n = rows or rng.integers(12, 70)
    m = rng.integers(2, 7)
    y = np.append(rng.integers(0, rng.integers(2, 5), n - 3), [0, 1, 9])
    X = rng.integers(0, [2, 3, 10, 10**6][seed % 4], (n, m)) / 10
    X[:2] = [[0], [0.1]]
    nominal = [0] if seed % 3 else []
    X[:, nominal] = np.arange(n)[:, None] % 4
    frame = pd.DataFrame(X.copy()).add_prefix("x")
    if nominal:
        frame["x0"] = np.array(["red", "green", "blue", None])[X[:, 0].astype(int)]
        frame.iloc[-2:, 1] = np.nan
        X[-2:, 1] = np.median(X[:-2, 1])
    return X, frame, y, nominal


def read(shared, name):
    table = pd.read_csv(shared / "data" / name)
    return table.drop(columns="class"), table["class"]
