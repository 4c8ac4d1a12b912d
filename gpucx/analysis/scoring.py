"""Scoring predictions on held-out rows, with confidence intervals.

Balanced accuracy and the AUC are computed here and equal scikit-learn's. Its functions spend about
a millisecond a call on checking their input, and an analysis scores every class of every
validation fit. They also warn of, or refuse, classes that have no row, which small folds often do.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import confusion_matrix

from gpucx.analysis.curves import classes_with_roc, compute_curves, threshold_table
from gpucx.analysis.findings import Scores
from gpucx.analysis.model.cutoff import Cutoff
from gpucx.analysis.settings import DEFAULT_SETTINGS, AnalysisSettings
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.target import Target

_Z_95 = 1.96


class HeldOutPredictions(NamedTuple):
    """The true and predicted class codes of some rows that a model was not trained on."""

    y_true: Indices
    y_pred: Indices
    probabilities: Floats | None  # (n_rows, K), for the first K classes
    groups: Indices  # rows of one group are not independent, which widens the intervals


def score_predictions(
    predictions: HeldOutPredictions,
    target: Target,
    training_target: Target,
    cutoff: Cutoff | None = None,
    settings: AnalysisSettings = DEFAULT_SETTINGS,
) -> Scores:
    """Every test score.

    `target` names the classes. The baseline predicts the commonest class of `training_target`.
    `cutoff` holds a two-class model's positive class and threshold.
    """
    y_true, y_pred, probabilities, groups = predictions
    classes = target.class_values
    is_correct = y_pred == y_true
    confusion = confusion_matrix(y_true, y_pred, labels=np.arange(len(classes)))

    def correct_share_of(totals: Indices) -> dict:
        """Recall from the confusion matrix's row totals, or precision from its column totals."""
        return {classes[c]: float(confusion[c, c] / totals[c]) for c in np.flatnonzero(totals)}

    recall = correct_share_of(confusion.sum(axis=1))
    auc = curves = None
    thresholds = []
    if probabilities is not None:
        auc = macro_auc(y_true, probabilities)
        curves = compute_curves(y_true, probabilities, classes, cutoff, settings)
        if cutoff:
            thresholds = threshold_table(y_true, probabilities, cutoff)
    return Scores(
        rows=len(y_true),
        accuracy=float(is_correct.mean()),
        balanced_accuracy=macro_average(y_true, is_correct),
        interval=_wilson_interval(y_true, is_correct, groups, settings),
        accuracy_interval=_wilson_interval(np.zeros_like(y_true), is_correct, groups, settings),
        baseline=float((y_true == training_target.counts.argmax()).mean()),
        balanced_baseline=1 / len(recall),
        recall=recall,
        precision=correct_share_of(confusion.sum(axis=0)),
        auc=auc,
        confusion=confusion.tolist(),
        curves=curves,
        thresholds=thresholds,
    )


def macro_average(labels: Indices, values: Flags | Floats) -> float:
    """The mean of the classes' mean values: the balanced accuracy, if they mark correct rows."""
    return float(_class_means(labels, values).mean())


def macro_auc(y_true: Indices, probabilities: Floats) -> float | None:
    """The mean one-vs-rest AUC, from the Mann-Whitney statistic. None if no class has one."""
    areas = []
    for label in classes_with_roc(y_true, probabilities):
        is_positive = y_true == label
        n_positive = is_positive.sum()
        mean_rank = rankdata(probabilities[:, label])[is_positive].mean()
        areas.append((mean_rank - (n_positive + 1) / 2) / (len(y_true) - n_positive))
    return float(np.mean(areas)) if areas else None


def _class_means(labels: Indices, values: Flags | Floats) -> Floats:
    """The mean value in each class that has a row."""
    sizes = np.bincount(labels)
    return np.bincount(labels, values)[sizes > 0] / sizes[sizes > 0]


def _wilson_interval(
    strata: Indices, is_correct: Flags, groups: Indices, settings: AnalysisSettings
) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of the strata's accuracies.

    The strata are the classes for balanced accuracy, and there is one for plain accuracy. Small
    strata and correlated rows make the mean less certain, so an effective sample size is used.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(strata)
    accuracies = _class_means(strata, is_correct)
    mean = accuracies.mean()

    # The cautious estimate counts each group once in each stratum.
    n_groups = groups.max() + 1
    stratum_group_pairs = np.unique(strata * n_groups + groups)  # each packed into one integer
    groups_per_stratum = np.bincount(stratum_group_pairs // n_groups)
    n_effective = _effective_size(groups_per_stratum)
    if settings.min_groups_for_variance <= n_groups < len(groups):
        # With enough groups, use the cluster-robust variance of the mean instead. The result
        # cannot be worth more than independent rows would be.
        residuals = (is_correct - accuracies[strata]) / sizes[strata] / len(sizes)
        group_residuals = np.bincount(groups, residuals)
        variance = group_residuals @ group_residuals * n_groups / max(1, n_groups - 1)
        if variance > 0:
            n_effective = min(mean * (1 - mean) / variance, _effective_size(sizes))

    centre = mean * n_effective + _Z_95**2 / 2
    half_width = _Z_95 * np.sqrt(mean * (1 - mean) * n_effective + _Z_95**2 / 4)
    low, high = np.array([centre - half_width, centre + half_width]) / (n_effective + _Z_95**2)
    return float(np.clip(low, 0, mean)), float(np.clip(high, mean, 1))


def _effective_size(sizes: Indices) -> float:
    """The size of one sample whose mean varies as much as the mean of these strata's means."""
    return len(sizes) ** 2 / (1 / sizes).sum()
