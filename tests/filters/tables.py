"""Small tables for the filters' tests."""

import numpy as np
import pandas as pd


def removed(fitted):
    return np.setdiff1d(np.arange(len(fitted.noise_score_)), fitted.sample_indices_).tolist()


def planted(rows=120, flips=6, seed=0):
    """Three distant clusters, a few wrong labels, the right labels, and the flipped rows."""
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % 3
    X = rng.normal(size=(rows, 3)) + 8 * np.eye(3)[truth]
    flipped = np.sort(rng.choice(rows, flips, replace=False))
    y = truth.copy()
    y[flipped] = (y[flipped] + 1) % 3
    return X, y, truth, flipped


def awkward(seed):
    """Overlapping classes; for odd seeds on a coarse grid, so full of ties and duplicates."""
    rng = np.random.default_rng(seed)
    rows, columns, classes = rng.integers(2, 70), rng.integers(1, 5), rng.integers(2, 6)
    y = np.concatenate([[0, 1], rng.integers(classes, size=rows - 2)])
    X = rng.normal(size=(rows, columns)) + 0.7 * y[:, None]
    return (X.round() if seed % 2 else X), y


def reference(shared, name):
    table = pd.read_csv(shared / "reference" / "data" / f"{name}.csv")
    return table.drop(columns="y"), table["y"]
