"""How good some predictions are, and how sure that is."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import confusion_matrix

from gpucx.analysis.curves import curves_of, thresholds_of
from gpucx.analysis.findings import Scores
from gpucx.analysis.model.cutoff import Cutoff
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.target import Target

_Z = 1.96  # for 95%


class Predictions(NamedTuple):
    """Class codes for some tested rows."""

    truth: Indices
    predicted: Indices
    probabilities: Floats | None  # (m, K), for the first K classes
    groups: Indices  # rows of one group are not independent trials


def scores(
    found: Predictions, whole: Target, training: Target, cutoff: Cutoff | None = None
) -> Scores:
    """A guesser would always name the commonest class in `training`."""
    classes, commonest = pd.Series(whole.classes).tolist(), training.counts.argmax()
    truth, right = found.truth, found.predicted == found.truth
    confusion = confusion_matrix(truth, found.predicted, labels=np.arange(len(classes)))
    probabilities = found.probabilities
    sizes = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    thresholds = []
    if cutoff and probabilities is not None:
        thresholds = thresholds_of(truth, probabilities, cutoff)
    tested = np.flatnonzero(sizes)
    return Scores(
        rows=len(truth),
        accuracy=float(right.mean()),
        balanced_accuracy=mean_per_class(truth, right),
        interval=_interval(truth, right, found.groups),
        accuracy_interval=_interval(np.zeros_like(truth), right, found.groups),
        baseline=float((truth == commonest).mean()),
        balanced_baseline=1 / len(tested),
        recall={classes[c]: float(confusion[c, c] / sizes[c]) for c in tested},
        precision={
            classes[c]: float(confusion[c, c] / predicted[c]) for c in np.flatnonzero(predicted)
        },
        auc=None if probabilities is None else auc(truth, probabilities),
        confusion=confusion.tolist(),
        curves=None if probabilities is None else curves_of(truth, probabilities, classes, cutoff),
        thresholds=thresholds,
    )


def mean_per_class(truth: Indices, right: Flags | Floats) -> float:
    """Balanced accuracy: over the classes that have a row."""
    sizes = np.bincount(truth)
    return float((np.bincount(truth, right)[sizes > 0] / sizes[sizes > 0]).mean())


def _interval(strata: Indices, right: Flags, groups: Indices) -> tuple[float, float]:
    """Wilson's interval for the mean of the strata's rates, on as many trials as they are worth."""
    strata, groups = (np.unique(part, return_inverse=True)[1] for part in (strata, groups))
    sizes = np.bincount(strata)
    rates = np.bincount(strata, right) / sizes
    mean, count = rates.mean(), groups.max() + 1
    distinct = np.bincount(np.unique(strata * count + groups) // count)
    trials = len(sizes) ** 2 / (1 / distinct).sum()
    if count < len(groups):
        # Rows of a group add what they do not share with it, so measure the spread of the groups.
        shifts = np.bincount(groups, (right - rates[strata]) / sizes[strata] / len(sizes))
        variance = shifts @ shifts * count / max(1, count - 1)
        if variance > 0 and count >= 5:
            trials = min(mean * (1 - mean) / variance, len(sizes) ** 2 / (1 / sizes).sum())
    spread = _Z * np.sqrt(mean * (1 - mean) * trials + _Z**2 / 4)
    low, high = (mean * trials + _Z**2 / 2 + np.array([-spread, spread])) / (trials + _Z**2)
    return float(np.clip(low, 0, mean)), float(np.clip(high, mean, 1))


def auc(truth: Indices, probabilities: Floats) -> float | None:
    """Each class against the rest, by Mann and Whitney's count, and averaged."""
    areas = []
    for label, chances in enumerate(probabilities.T):
        own = truth == label
        if 0 < (size := own.sum()) < len(own):
            areas.append((rankdata(chances)[own].mean() - (size + 1) / 2) / (len(own) - size))
    return float(np.mean(areas)) if areas else None
