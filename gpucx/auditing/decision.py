"""What to do about a label that may be wrong. Flagging it is cheap, and removing its row is not.

A floor of other labels among a class's anchors is either wrong labels, or columns that lack the
information to tell two classes apart. Nothing in a table can prove which. So a row is removed only
for a random error between two classes that are otherwise well apart.
"""

from typing import NamedTuple, Self

import numpy as np

from gpucx.auditing.examples import Examples
from gpucx.auditing.noise import NoiseModel, Posterior, overlap_of
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.protocol import Flags, Floats, Indices


def flagging_threshold(probabilities: Floats, counts: Indices, least: float) -> float:
    """The threshold that gives the best expected F1, which is half of that F1."""
    expected, likely = counts @ probabilities, np.flatnonzero(probabilities > least)
    order = likely[np.argsort(-probabilities[likely])]
    hits, flagged = np.cumsum((counts * probabilities)[order]), np.cumsum(counts[order])
    return float(np.max(hits / (flagged + expected), initial=least))


class Separation(NamedTuple):
    """Which classes can be told apart well enough to remove rows between them."""

    thresholds: Floats  # (K, K) the probability of a random error that removes a row; 1 for never
    judged: Flags  # (K,) whether most of the doubt about a class's labels could be settled
    conclusive: bool

    @classmethod
    def of(
        cls,
        model: NoiseModel,
        posterior: Posterior,
        labels: Indices,
        counts: Indices,
        settings: AuditSettings,
    ) -> Self:
        contrast, overlap = _contrast(model.anchors, settings), overlap_of(model.sample)
        distinct = (contrast > settings.distinct_contrast) & model.informative
        separable = distinct & (contrast > settings.least_contrast)
        separable &= overlap < settings.separable_overlap
        suspects, classes = counts * posterior.random_error, len(overlap)
        settled = np.bincount(labels, suspects * separable[labels, posterior.rival], classes)
        unsettled = np.bincount(labels, suspects, classes) - settled
        negligible = settings.negligible_share * np.bincount(labels, counts, classes)
        conclusive = distinct.any() and unsettled.sum() <= max(settled.sum(), negligible.sum())
        thresholds = np.ones_like(overlap)
        if conclusive:
            thresholds[separable] = np.interp(overlap[separable], *settings.removal_thresholds)
        judged = distinct.any(axis=1) & (unsettled <= np.maximum(settled, negligible))
        return cls(thresholds, judged, bool(conclusive))


def over_removal_limit(
    examples: Examples,
    model: NoiseModel,
    probabilities: Floats,
    rivals: Indices,
    borderline: float,
    settings: AuditSettings,
) -> Flags:
    """Which patterns to spare, where true labels would look much the same as wrong ones.

    That is so of a low noise rate, since a rare class's odd members are lost among a large class;
    and of a class whose own rows are hard to recognise. `probabilities` is 0 for those kept anyway.
    """
    anchors, (_, weights, stacked) = model.anchors, model.sample
    labels, counts, seen = examples.labels, examples.space.counts, anchors.sum(axis=1)
    # Two standard errors below the count, on the scale where a Poisson count's error is constant.
    proven_rates = (np.sqrt(seen - anchors.diagonal() + 1) - 1) ** 2 / np.maximum(seen, 1)
    hard = weights @ stacked.power(2) < settings.recognisable * (weights @ stacked)
    limited = (proven_rates < settings.low_noise_rate)[rivals] | hard[labels]
    order = np.flatnonzero(limited & (probabilities > 0))
    order = order[np.lexsort((-probabilities[order], labels[order]))]
    by_class = np.bincount(labels[order], counts[order], len(seen))
    removed = np.cumsum(counts[order]) - (np.cumsum(by_class) - by_class)[labels[order]]
    sizes = np.bincount(labels, counts)
    # Noise is likely real if it comes from a class that is easy to recognise or from every class,
    # as far as it explains the voters' doubt.
    rates = np.where(hard, proven_rates.min(), proven_rates)
    lost = (1 - borderline) * sizes * rates * (rates >= settings.low_noise_rate)
    strays = anchors - np.diag(anchors.diagonal())
    gained = (lost / np.maximum(strays.sum(axis=1), 1)) @ strays
    limits = settings.removal_limit * sizes + gained * hard  # an easy class's gains are not limited
    spared = np.zeros(len(labels), bool)
    spared[order] = removed > limits[labels[order]]
    return spared


def _contrast(anchors: Floats, settings: AuditSettings) -> Floats:
    """How far the labels of two classes' anchors differ at the least, beyond chance: up to 1."""
    own = anchors.diagonal()[:, None]
    seen = own + anchors + 2
    purity = (own + 1) / seen
    variance = purity * (1 - purity) / seen
    return purity + purity.T - 1 - settings.standard_errors * np.sqrt(variance + variance.T)
