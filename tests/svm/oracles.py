"""Slow, plain answers to compare the SVMs with."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

WEIGHT_EQUIVALENCE_CHECKS = [
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
]


def grpf(X, Y, d, r, sigma):
    g = np.exp(-(cdist(X, Y) ** r) / (r * sigma**2))
    return ((d + r * g) / (r + d)) ** (d + 1)


def dual_objective(svm, K):
    """Of a two-class hinge machine, given the kernel matrix of its training rows."""
    beta = svm.dual_coef_[0]
    return np.abs(beta).sum() - beta @ K[np.ix_(svm.support_, svm.support_)] @ beta / 2


def coefficients_by_row(svm, rows):
    """`dual_coef_` with a column for every training row."""
    full = np.zeros((len(svm.dual_coef_), rows))
    full[:, svm.support_] = svm.dual_coef_
    return full


def overlapping(rows, classes=2, seed=0):
    """Classes that no kernel separates, so that machines have free and bounded vectors."""
    return make_classification(
        rows, 6, n_informative=5, n_redundant=0, n_classes=classes, flip_y=0.1, random_state=seed
    )


def clusters(classes, size, seed=0):
    """Many small, well separated classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(classes), size))
    return 4 * rng.normal(size=(classes, 8))[y] + 0.3 * rng.normal(size=(len(y), 8)), y
