"""The ROC and calibration curves of some probabilities."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from gpucx.analysis.findings import Curves
from gpucx.backends.protocol import Flags, Floats, Indices

_FALSE_RATES = np.linspace(0, 1, 41) ** 2  # closer together where a good curve bends
_MOST_BINS, _LEAST_IN_A_BIN = 10, 20


def curves_of(truth: Indices, probabilities: Floats, classes: list[Any]) -> Curves | None:
    """Of more than two classes, the calibration is that of each row's greatest probability."""
    sizes = np.bincount(truth, minlength=len(classes))
    tested = np.flatnonzero((sizes > 0) & (sizes < len(truth)))
    if not len(tested := tested[tested < probabilities.shape[1]]):
        return None
    if len(classes) == 2:
        rarer = int(sizes[1] <= sizes[0])
        chances, outcomes = probabilities[:, rarer], truth == rarer
        return Curves(classes[rarer], _points(_roc(outcomes, chances)), _binned(chances, outcomes))
    found = np.mean([_roc(truth == label, probabilities[:, label]) for label in tested], axis=0)
    right = probabilities.argmax(axis=1) == truth
    return Curves(None, _points(found), _binned(probabilities.max(axis=1), right))


def _roc(outcomes: Flags, chances: Floats) -> Floats:
    return np.interp(_FALSE_RATES, *roc_curve(outcomes, chances)[:2])


def _points(found: Floats) -> list[tuple[float, float]]:
    return list(zip(_FALSE_RATES.round(6).tolist(), found.round(4).tolist(), strict=True))


def _binned(chances: Floats, outcomes: Flags) -> list[tuple[float, float, int]]:
    """Bins of equal width, each joined to the next until it has enough rows to mean something."""
    order = np.argsort(chances, kind="stable")
    cuts = [0]
    for cut in np.searchsorted(chances[order], np.arange(1, _MOST_BINS) / _MOST_BINS):
        if min(cut - cuts[-1], len(order) - cut) >= _LEAST_IN_A_BIN:
            cuts.append(cut)
    return [
        (round(float(chances[rows].mean()), 4), round(float(outcomes[rows].mean()), 4), len(rows))
        for rows in np.split(order, cuts[1:])
    ]
