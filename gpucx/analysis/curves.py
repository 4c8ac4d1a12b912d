"""The ROC, precision-recall and calibration curves of a model, and its table of thresholds.

The first two are sampled on fixed grids, so that their size does not grow with the test rows.
"""

from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_curve

from gpucx.analysis.findings import Curves, Threshold
from gpucx.analysis.model.cutoff import Cutoff
from gpucx.analysis.settings import DEFAULT_SETTINGS, AnalysisSettings
from gpucx.backends.types import Flags, Floats, Indices

_FALSE_POSITIVE_GRID = np.linspace(0, 1, 41) ** 2  # denser near 0, where a good curve bends
_RECALL_GRID = np.linspace(0, 1, 51)
_ROUND_THRESHOLDS = 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01


def compute_curves(
    y_true: Indices,
    probabilities: Floats,
    classes: list[Any],
    cutoff: Cutoff | None,
    settings: AnalysisSettings = DEFAULT_SETTINGS,
) -> Curves | None:
    """The curves of the positive class, or None if the rows are all of one class.

    `cutoff` holds a two-class model's positive class and threshold. Without it, the ROC curve is
    the mean of the one-vs-rest curves, and calibration is that of each row's highest probability.
    """
    labels = classes_with_roc(y_true, probabilities)
    if not len(labels):
        return None
    if cutoff and cutoff.positive in labels:
        is_positive = y_true == cutoff.positive
        y_score = probabilities[:, cutoff.positive]
        return Curves(
            positive=classes[cutoff.positive],
            roc=_points(_FALSE_POSITIVE_GRID, _true_positive_rates(is_positive, y_score)),
            calibration=_calibration_bins(is_positive, y_score, settings),
            precision_recall=_points(_RECALL_GRID, _precisions(is_positive, y_score)),
            average_precision=float(average_precision_score(is_positive, y_score)),
        )
    rates = [_true_positive_rates(y_true == label, probabilities[:, label]) for label in labels]
    is_correct = probabilities.argmax(axis=1) == y_true
    return Curves(
        positive=None,
        roc=_points(_FALSE_POSITIVE_GRID, np.mean(rates, axis=0)),
        calibration=_calibration_bins(is_correct, probabilities.max(axis=1), settings),
    )


def classes_with_roc(y_true: Indices, probabilities: Floats) -> Indices:
    """The classes that have a column of probabilities, and some of the rows but not all."""
    n_columns = probabilities.shape[1]
    sizes = np.bincount(y_true, minlength=n_columns)[:n_columns]
    return np.flatnonzero((sizes > 0) & (sizes < len(y_true)))


def threshold_table(y_true: Indices, probabilities: Floats, cutoff: Cutoff) -> list[Threshold]:
    """The scores at the model's threshold and at round ones, from the highest down.

    Of several thresholds that flag the same rows, only one is listed.
    """
    is_positive = y_true == cutoff.positive
    if not is_positive.any():
        return []
    y_score = probabilities[:, cutoff.positive]
    by_n_flagged: dict[int, Threshold] = {}
    for threshold in cutoff.threshold, *_ROUND_THRESHOLDS:
        is_hit = is_positive[y_score >= threshold]
        n_flagged = len(is_hit)
        if n_flagged and n_flagged not in by_n_flagged:
            by_n_flagged[n_flagged] = Threshold(
                threshold=threshold,
                flagged=n_flagged,
                precision=float(is_hit.mean()),
                recall=float(is_hit.sum() / is_positive.sum()),
                lift=float(is_hit.mean() / is_positive.mean()),
                chosen=threshold == cutoff.threshold,
            )
    return [by_n_flagged[n_flagged] for n_flagged in sorted(by_n_flagged)]


def _true_positive_rates(is_positive: Flags, y_score: Floats) -> Floats:
    """The ROC curve at each false positive rate of the grid."""
    false_positive_rates, true_positive_rates, _ = roc_curve(is_positive, y_score)
    return np.interp(_FALSE_POSITIVE_GRID, false_positive_rates, true_positive_rates)


def _precisions(is_positive: Flags, y_score: Floats) -> Floats:
    """The precision at the highest threshold that reaches each recall of the grid."""
    precision, recall, _ = precision_recall_curve(is_positive, y_score)
    # Reverse them so that recall ascends, and drop the last point, which has no threshold.
    return precision[-2::-1][np.searchsorted(recall[-2::-1], _RECALL_GRID)]


def _points(x: Floats, y: Floats) -> list[tuple[float, float]]:
    return list(zip(x.round(6).tolist(), y.round(4).tolist(), strict=True))


def _calibration_bins(
    outcomes: Flags, probabilities: Floats, settings: AnalysisSettings
) -> list[tuple[float, float, int]]:
    """The mean probability, observed share and size of each bin.

    The bins have equal widths, except that one with too few rows is merged with a neighbour.
    """
    order = np.argsort(probabilities, kind="stable")
    edges = np.arange(1, settings.max_calibration_bins) / settings.max_calibration_bins
    starts = [0]
    for start in np.searchsorted(probabilities[order], edges):
        n_in_last_bin = start - starts[-1]
        n_remaining = len(order) - start
        if min(n_in_last_bin, n_remaining) >= settings.min_calibration_bin_rows:
            starts.append(start)
    bins = []
    for rows in np.split(order, starts[1:]):
        predicted = round(probabilities[rows].mean().item(), 4)
        observed = round(outcomes[rows].mean().item(), 4)
        bins.append((predicted, observed, len(rows)))
    return bins
