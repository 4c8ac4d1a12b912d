"""Test whether a few sampled rows, the *probes*, have *matches*: rows far closer than any other.

One patient's rows agree in some columns, such as height, and differ freely in others, such as the
number of the visit. So they may not be each other's nearest neighbours until columns are weighted:

1. Guess some matching pairs, in two ways: by Fellegi and Sunter's record linkage, and as adjacent
   rows, in case the table is sorted by subject.
2. Weight each column by how much less those pairs differ in it than unrelated rows do.
3. Look for a radius within which many probes have a neighbour, with an empty gap beyond it.
   Ordinary continuous data has no such gap.
4. Learn the weights again from the matches that were found, and repeat a few times.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import chi2

from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Backend, Queries
from gpucx.backends.types import Flags, Floats, Indices

_NON_MATCH_VARIANCE = 2  # of the difference between two unrelated rows, in a standardised column


class Probes(NamedTuple):
    """The nearest neighbours of a sample's first rows, under one choice of column weights."""

    weights: Floats
    neighbors: Indices  # (n_probes, k)
    distances: Floats  # (n_probes, k)
    radius: float  # a neighbour within it is a match
    gap_score: float  # how many probes have a match, less a penalty for those with a row in the gap

    @property
    def is_match(self) -> Flags:
        return self.distances <= self.radius

    def triples(self) -> Indices:
        """Rows (3, n): probes, each one's nearest match, and its nearest non-match."""
        n_matches = self.is_match.sum(axis=1)
        probes = np.flatnonzero((n_matches > 0) & (n_matches < self.neighbors.shape[1]))
        matches = self.neighbors[probes, 0]
        non_matches = self.neighbors[probes, n_matches[probes]]
        return np.array([probes, matches, non_matches])

    def stable_columns(self, settings: SubjectSettings) -> Indices:
        """The columns in which matching rows agree, by descending weight."""
        order = np.argsort(-self.weights, kind="stable")
        return order[self.weights[order] >= settings.min_stable_weight * self.weights.max()]


def find_matches(
    backend: Backend, sample: Floats, first_rows: Floats, settings: SubjectSettings
) -> Probes | None:
    """Return the probes under the weights that show the clearest gap, or None if there is no gap.

    `sample` has standardised rows in a random order. `first_rows` has the table's first rows in
    their original order, standardised likewise.
    """
    rounding = _rounding_variances(sample)

    def refine(pair_differences: Floats) -> Iterator[Probes]:
        """Repeat steps 2 to 4, starting from the differences within some guessed pairs."""
        variances = _robust_variances(pair_differences, settings.variance_quantile)
        best_score = -np.inf
        for _ in range(settings.refinements):
            weights = _column_weights(variances + rounding, settings)
            # Discrete columns leave a gap below one step, whether or not there are matches.
            min_radius = float(np.sqrt(np.square(weights) @ rounding))
            probes = _search_probes(backend, sample, weights, min_radius, settings)
            yield probes
            is_likely = np.square(probes.distances) < _even_odds_distance(weights, len(sample))
            rows, ranks = np.nonzero(is_likely)
            # Most tables have no matches, so give up on those as soon as the score stalls. Where
            # there are matches, the score can dip before it rises, while the weights are too high.
            is_stalled = probes.gap_score <= best_score < settings.min_matched_probes
            if is_stalled or len(rows) < settings.min_matched_probes:
                return
            best_score = max(best_score, probes.gap_score)
            variances = np.square(sample[rows] - sample[probes.neighbors[rows, ranks]]).mean(axis=0)

    unweighted = _search_probes(backend, sample, np.ones(sample.shape[1]), 0, settings)
    rows, matches = _link_records(sample, unweighted.neighbors, settings)
    attempts = [
        unweighted,
        *refine(sample[rows] - sample[matches]),
        *refine(np.diff(first_rows, axis=0)),
    ]
    best = max(attempts, key=lambda probes: probes.gap_score)
    if best.gap_score < settings.min_matched_probes:
        return None
    return None if _matches_survive_shuffling(backend, sample, best, settings) else best


def _search_probes(
    backend: Backend, sample: Floats, weights: Floats, min_radius: float, settings: SubjectSettings
) -> Probes:
    """Find the probes' neighbours under these weights, and the radius with the best gap score."""
    queries = Queries(np.arange(min(settings.probe_rows, len(sample))))
    k = min(settings.neighbors, len(sample) - 1)
    nearest = backend.index(sample * weights, EUCLIDEAN).nearest(queries, k)
    distances = np.sqrt(nearest.sums)  # of squared differences

    # A radius scores 1 for each probe with a match, less a penalty for each with a row in the gap.
    radii = np.maximum(np.geomspace(*settings.radius_grid), min_radius)
    n_within = _counts_within(distances, radii)
    n_within_gap = _counts_within(distances, settings.gap_ratio * radii)
    # If all k neighbours are that close, the gap may hold rows that the search did not reach.
    has_row_in_gap = (n_within_gap > n_within) | (n_within_gap == k)
    scores = np.count_nonzero(n_within, axis=1) - settings.gap_penalty * has_row_in_gap.sum(axis=1)
    best_radii = radii[scores == scores.max()]
    radius = best_radii[len(best_radii) // 2] * np.sqrt(settings.gap_ratio)  # the gap's middle
    return Probes(weights, nearest.indices, distances, float(radius), float(scores.max()))


def _counts_within(distances: Floats, radii: Floats) -> Indices:
    """How many of each probe's distances are within each ascending radius, (n_radii, n_probes)."""
    n_probes = len(distances)
    # Count each distance under the first radius that holds it, and then accumulate over the radii.
    flat_indices = np.searchsorted(radii, distances) * n_probes + np.arange(n_probes)[:, None]
    counts = np.bincount(flat_indices.ravel(), minlength=(len(radii) + 1) * n_probes)
    return counts.reshape(-1, n_probes).cumsum(axis=0)[:-1]


def _link_records(sample: Floats, neighbors: Indices, settings: SubjectSettings) -> Indices:
    """The pairs (2, n) of a probe and a neighbour that most likely match, by a mixture model.

    In each column, a pair has a p-value: the fraction of all pairs that are at least as close. For
    non-matches it is uniform. For matches it is Beta(a, 1), where `a` is small if matches agree in
    that column. EM fits each column's `a`.
    """
    probe_of_neighbor = np.indices(neighbors.shape)[0]
    pairs = np.array([probe_of_neighbor.ravel(), neighbors.ravel()])
    log_p = np.array([_log_p_values(column, pairs, settings.resolution) for column in sample.T])
    beta_shapes = np.full(len(log_p), 0.5)
    for _ in range(settings.em_steps):
        # The prior odds that a row matches a probe are about 1 to the number of rows.
        log_odds = np.log(beta_shapes).sum() + (beta_shapes - 1) @ log_p - np.log(len(sample))
        posterior = expit(log_odds)
        # The maximum likelihood estimate of each `a`, capped at 1.
        beta_shapes = posterior.sum() / np.maximum(-log_p @ posterior, posterior.sum())
    n_expected = max(settings.min_matched_probes, round(posterior.sum()))
    return pairs[:, np.argsort(-log_odds, kind="stable")[:n_expected]]


def _log_p_values(column: Floats, pairs: Indices, resolution: float) -> Floats:
    """For each pair (2, n), the log of the fraction of all pairs that are as close in rank."""
    order = np.argsort(column)
    ascending = column[order]
    ranks = np.argsort(order)[pairs]
    # Widen each pair's span of ranks to cover the values that tie with its ends.
    low = np.searchsorted(ascending, ascending - resolution)[ranks.min(axis=0)]
    high = np.searchsorted(ascending, ascending + resolution)[ranks.max(axis=0)]
    # Two uniform random ranks lie within a fraction s of each other with probability 1 - (1 - s)^2.
    return np.log1p(-np.square(1 - (high - low) / len(column)))


def _robust_variances(differences: Floats, quantile: float) -> Floats:
    """Each column's variance, estimated from a low quantile so that wrong guesses do not count."""
    return np.quantile(np.square(differences), quantile, axis=0) / chi2.ppf(quantile, 1)


def _rounding_variances(sample: Floats) -> Floats:
    """For each column, the variance of rounding to the median step between its values."""
    steps_by_column = (np.diff(np.unique(column)) for column in sample.T)
    return np.array([np.median(steps) ** 2 / 12 if len(steps) else 0 for steps in steps_by_column])


def _column_weights(match_variances: Floats, settings: SubjectSettings) -> Floats:
    """Weights that make the squared distance a log likelihood ratio, of non-match to match.

    Differences are taken to be Gaussian for both. The ratio is doubled, and lacks its constant.
    """
    floor = settings.resolution**2
    return np.sqrt(np.maximum(1 / (match_variances + floor) - 1 / _NON_MATCH_VARIANCE, floor))


def _even_odds_distance(weights: Floats, n_rows: int) -> float:
    """The squared distance at which one of `n_rows` rows is as likely to be a match as not."""
    return np.log1p(_NON_MATCH_VARIANCE * np.square(weights)).sum() - 2 * np.log(n_rows)


def _matches_survive_shuffling(
    backend: Backend, sample: Floats, probes: Probes, settings: SubjectSettings
) -> bool:
    """Whether many rows still match once each column is shuffled, as if columns have few values."""
    shuffled = np.random.default_rng(0).permuted(sample, axis=0)
    distances = _search_probes(backend, shuffled, probes.weights, 0, settings).distances
    n_accidental = np.count_nonzero(distances <= probes.radius)
    n_matches = np.count_nonzero(probes.is_match)
    return bool(n_accidental > settings.max_shuffled_match_ratio * n_matches)
