"""Tables whose wrong labels are known."""

import numpy as np

from gpucx.data import add_label_noise


def blobs(rows=900, classes=3, gap=7.0, flips=0.0, columns=5, seed=0):
    """Normal clouds `gap` deviations apart: the rows, their labels, and their true classes."""
    truth = np.arange(rows) % classes
    X = np.random.default_rng(seed).normal(size=(rows, columns))
    X[np.arange(rows), truth] += gap / np.sqrt(2)
    return X, add_label_noise(truth, flips, random_state=seed), truth
