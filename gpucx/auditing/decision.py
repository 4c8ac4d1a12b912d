"""Decide which suspected labels to flag, and which rows it is safe to remove.

A needless flag costs a person a moment, so flags aim at the best F1. A needless removal harms the
model, so removal is much stricter. When a class's *anchors* (its most confidently predicted rows)
carry other labels, either those labels are wrong, or the columns cannot tell the classes apart. The
data cannot prove which. So a row is removed only for a likely random error (see noise.py) between
two classes that are otherwise well separated.

Arrays have an entry for each *pattern*, a distinct pair of row values and label, and K is the
number of classes. ``anchor_counts[i, j]`` is how many of class i's anchors are labelled j.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.noise import LabelPosterior, NoiseModel, class_overlap
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.types import Flags, Floats, Indices


def flagging_threshold(probabilities: Floats, counts: Indices, min_threshold: float) -> float:
    """The probability above which flagging gives the best expected F1. It is half of that F1.

    `counts` is the number of rows that have each probability.
    """
    expected_errors = counts @ probabilities
    eligible = np.flatnonzero(probabilities > min_threshold)
    order = eligible[np.argsort(-probabilities[eligible])]
    true_positives = np.cumsum((counts * probabilities)[order])
    n_flagged = np.cumsum(counts[order])
    half_f1 = true_positives / (n_flagged + expected_errors)
    return float(np.max(half_f1, initial=min_threshold))


class Separability(NamedTuple):
    """Which pairs of the K classes are separated well enough to remove rows between them."""

    # (K, K) by label and likely true class: remove a row whose probability of a random error is
    # above this. It is 1, for never, unless the pair is separable and the audit is conclusive.
    thresholds: Floats
    # (K,) whether the class's suspected errors are mostly with separable classes, or negligible.
    is_class_conclusive: Flags
    conclusive: bool  # the same for the whole table

    @classmethod
    def estimate(
        cls,
        model: NoiseModel,
        posterior: LabelPosterior,
        labels: Indices,
        counts: Indices,
        settings: AuditSettings,
    ) -> Self:
        """Judge each pair of classes by how their anchors' labels differ, and how they overlap.

        `counts` is the number of rows that each entry of `posterior` and `labels` stands for.
        """
        contrast = _contrast_lower_bound(model.anchor_counts, settings)
        overlap = class_overlap(model.sample)
        distinct = (contrast > settings.min_distinct_contrast) & model.informative
        separable = distinct & (contrast > settings.min_separable_contrast)
        separable &= overlap < settings.max_separable_overlap

        # The expected number of wrong labels in each class, by whether the pair is separable.
        n_classes = len(overlap)
        errors = counts * posterior.random_error
        clear = np.bincount(labels, errors * separable[labels, posterior.alternative], n_classes)
        unclear = np.bincount(labels, errors, n_classes) - clear
        negligible = settings.negligible_fraction * np.bincount(labels, counts, n_classes)
        # Conclusive means that the unclear errors are outnumbered by the clear ones, or negligible.
        conclusive = distinct.any() and unclear.sum() <= max(clear.sum(), negligible.sum())
        is_class_conclusive = distinct.any(axis=1) & (unclear <= np.maximum(clear, negligible))

        thresholds = np.ones_like(overlap)
        if conclusive:
            thresholds[separable] = np.interp(overlap[separable], *settings.removal_thresholds)
        return cls(thresholds, is_class_conclusive, bool(conclusive))


def over_removal_limit(
    dataset: AuditDataset,
    model: NoiseModel,
    probabilities: Floats,
    alternatives: Indices,
    border_weight: float,
    settings: AuditSettings,
) -> Flags:
    """Mark the patterns to keep after all, because their class has lost as many rows as it may.

    The limit applies in two cases where correct labels look just like wrong ones:

    - The likely true class, in `alternatives`, has a low noise rate. A rare class's atypical
      members that lie within a large class look like a little noise in the large one.
    - The labelled class is hard to predict.

    `probabilities` is that of a random error, or 0 for a pattern that is kept anyway. The likeliest
    errors are removed first. `border_weight`, from 0 to 1, is how far the table's errors seem to
    come from class overlap.
    """
    labels = dataset.labels
    counts = dataset.space.counts
    noise_rates = _noise_rate_lower_bound(model.anchor_counts)
    _, weights, predicted = model.sample
    # A class is hard if its own rows get a low mean probability p of being in it. The true classes
    # are unknown, so each row counts with weight p, and that mean is sum(p * p) / sum(p).
    min_confidence = settings.min_easy_class_confidence
    is_hard = weights @ predicted.power(2) < min_confidence * (weights @ predicted)
    is_limited = (noise_rates < settings.low_noise_rate)[alternatives] | is_hard[labels]

    # Count the rows that are removed from each pattern's class, up to and including that pattern.
    order = np.flatnonzero(is_limited & (probabilities > 0))
    order = order[np.lexsort((-probabilities[order], labels[order]))]
    class_totals = np.bincount(labels[order], counts[order], len(noise_rates))
    class_offsets = np.cumsum(class_totals) - class_totals
    n_removed = np.cumsum(counts[order]) - class_offsets[labels[order]]

    # A hard class may also lose the rows that were credibly mislabelled into it: those from an easy
    # class, or at a rate that every class shares. That allowance shrinks as overlap explains more.
    class_sizes = np.bincount(labels, counts)
    credible_rates = np.where(is_hard, noise_rates.min(), noise_rates)
    is_noisy = credible_rates >= settings.low_noise_rate
    # `outflow` rows of each true class have other labels, divided among them as its anchors are.
    outflow = (1 - border_weight) * class_sizes * credible_rates * is_noisy
    mislabelled_anchors = model.anchor_counts - np.diag(model.anchor_counts.diagonal())
    inflow = (outflow / np.maximum(mislabelled_anchors.sum(axis=1), 1)) @ mislabelled_anchors
    # An easy class needs no allowance, since removing such rows from it is not limited.
    limits = settings.removal_limit * class_sizes + inflow * is_hard

    over_limit = np.zeros(len(labels), bool)
    over_limit[order] = n_removed > limits[labels[order]]
    return over_limit


def _noise_rate_lower_bound(anchor_counts: Floats) -> Floats:
    """The fraction of each class's anchors that have another label, less two standard errors.

    The square root of a Poisson count has a standard error of 1/2, whatever the count.
    """
    n_anchors = anchor_counts.sum(axis=1)
    n_mislabelled = n_anchors - anchor_counts.diagonal()
    return (np.sqrt(n_mislabelled + 1) - 1) ** 2 / np.maximum(n_anchors, 1)


def _contrast_lower_bound(anchor_counts: Floats, settings: AuditSettings) -> Floats:
    """How much the labels of each two classes' anchors differ, less some standard errors, (K, K).

    Among anchors labelled i or j, the *contrast* is P(label i | anchor of i) - P(label i | anchor
    of j), which is Youden's J. It is 1 for clean labels, and 0 for random ones.
    """
    n_agreeing = anchor_counts.diagonal()[:, None]
    n_pair = n_agreeing + anchor_counts + 2  # with Laplace smoothing
    purity = (n_agreeing + 1) / n_pair
    variance = purity * (1 - purity) / n_pair
    standard_error = np.sqrt(variance + variance.T)
    return purity + purity.T - 1 - settings.contrast_standard_errors * standard_error
