"""How good some probabilities are at every threshold."""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from gpucx.analysis.findings import Curves, Threshold
from gpucx.analysis.model.cutoff import Cutoff
from gpucx.backends.protocol import Flags, Floats, Indices

_FALSE_RATES = np.linspace(0, 1, 41) ** 2  # closer together where a good curve bends
_RECALLS = np.linspace(0, 1, 51)
_ROUND_THRESHOLDS = 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01
_MOST_BINS, _LEAST_IN_A_BIN = 10, 20


def curves_of(
    truth: Indices, probabilities: Floats, classes: list[Any], cutoff: Cutoff | None
) -> Curves | None:
    """Of more than two classes, the calibration is that of each row's greatest probability."""
    sizes = np.bincount(truth, minlength=len(classes))
    tested = np.flatnonzero((sizes > 0) & (sizes < len(truth)))
    if not len(tested := tested[tested < probabilities.shape[1]]):
        return None
    if cutoff and cutoff.positive in tested:
        own, outcomes = probabilities[:, cutoff.positive], truth == cutoff.positive
        return Curves(
            classes[cutoff.positive],
            _points(_FALSE_RATES, _roc(outcomes, own)),
            _binned(own, outcomes),
            _points(_RECALLS, _precisions(outcomes, own)),
            float(average_precision_score(outcomes, own)),
        )
    found = np.mean([_roc(truth == label, probabilities[:, label]) for label in tested], axis=0)
    right = probabilities.argmax(axis=1) == truth
    return Curves(None, _points(_FALSE_RATES, found), _binned(probabilities.max(axis=1), right))


def thresholds_of(truth: Indices, probabilities: Floats, cutoff: Cutoff) -> list[Threshold]:
    """The model's own threshold, and round ones that flag other rows; the highest first."""
    own, outcomes = probabilities[:, cutoff.positive], truth == cutoff.positive
    if not outcomes.any():
        return []
    lines: dict[int, Threshold] = {}
    for threshold in cutoff.threshold, *_ROUND_THRESHOLDS:
        flagged = outcomes[own >= threshold]
        if len(flagged) and len(flagged) not in lines:
            lines[len(flagged)] = Threshold(
                threshold=threshold,
                flagged=len(flagged),
                precision=float(flagged.mean()),
                recall=float(flagged.sum() / outcomes.sum()),
                lift=float(flagged.mean() / outcomes.mean()),
                chosen=threshold == cutoff.threshold,
            )
    return [lines[flagged] for flagged in sorted(lines)]


def _roc(outcomes: Flags, probabilities: Floats) -> Floats:
    return np.interp(_FALSE_RATES, *roc_curve(outcomes, probabilities)[:2])


def _precisions(outcomes: Flags, probabilities: Floats) -> Floats:
    """At the highest threshold that reaches each of `_RECALLS`."""
    precision, recall = (
        part[-2::-1] for part in precision_recall_curve(outcomes, probabilities)[:2]
    )
    return precision[np.searchsorted(recall, _RECALLS)]


def _points(across: Floats, up: Floats) -> list[tuple[float, float]]:
    return list(zip(across.round(6).tolist(), up.round(4).tolist(), strict=True))


def _binned(probabilities: Floats, outcomes: Flags) -> list[tuple[float, float, int]]:
    """Bins of equal width, each joined to the next until it has enough rows to mean something."""
    order = np.argsort(probabilities, kind="stable")
    cuts = [0]
    for cut in np.searchsorted(probabilities[order], np.arange(1, _MOST_BINS) / _MOST_BINS):
        if min(cut - cuts[-1], len(order) - cut) >= _LEAST_IN_A_BIN:
            cuts.append(cut)
    return [
        (
            round(probabilities[own].mean().item(), 4),
            round(outcomes[own].mean().item(), 4),
            len(own),
        )
        for own in np.split(order, cuts[1:])
    ]
