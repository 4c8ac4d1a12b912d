"""Whether a few probe rows have *mates*: rows far closer to them than any other.

A subject's rows agree in some columns, such as height, and differ freely in others, such as the
number of the visit. So they need not be each other's nearest neighbours until columns are weighted:

1. Guess some pairs of mates: by Fellegi and Sunter's record linkage, or as
   adjacent rows, in case the table is sorted by subject.
2. Weight each column by how much less those pairs differ in it than any two rows do.
3. Look for a radius within which many probes have a mate, with an empty gap beyond it. Dense
   continuous data has no such gap.
4. Learn the weights again from the mates that were found.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import chi2

from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Backend, Flags, Floats, Indices, Queries

_STRANGER_VARIANCE = 2  # of the difference between any two rows, in a standardised column
_RADII = np.geomspace(1e-3, 100, 121)


class Probes(NamedTuple):
    """The nearest rows to the first rows of a sample, under some column weights."""

    weights: Floats
    neighbors: Indices  # (probes, k)
    distances: Floats
    radius: float  # within which a neighbour is a mate
    evidence: float  # the probes with a mate, less a penalty for those with a row in the gap

    @property
    def is_mate(self) -> Flags:
        return self.distances <= self.radius

    def triples(self) -> Indices:
        """(3, m): probes, the nearest mate of each, and its nearest row that is no mate."""
        mates = self.is_mate.sum(axis=1)
        probes = np.flatnonzero((mates > 0) & (mates < self.neighbors.shape[1]))
        return np.array([probes, self.neighbors[probes, 0], self.neighbors[probes, mates[probes]]])

    def stable_columns(self, settings: SubjectSettings) -> Indices:
        """Those that tell mates from strangers, the best first."""
        order = np.argsort(-self.weights, kind="stable")
        return order[self.weights[order] >= settings.stable_weight * self.weights.max()]


def find_mates(
    backend: Backend, sample: Floats, first_rows: Floats, settings: SubjectSettings
) -> Probes | None:
    """In a shuffled sample of standardised rows. `first_rows` are in the table's own order."""
    rounding = _rounding_variances(sample)

    def refined(differences: Floats) -> Iterator[Probes]:
        variances = _robust_variances(differences)
        for _ in range(settings.refinements):
            weights = _weights(variances + rounding, settings)
            # Within one step of the discrete columns, a gap shows only that they are discrete.
            least_radius = float(np.sqrt(np.square(weights) @ rounding))
            probes = _probed(backend, sample, weights, least_radius, settings)
            yield probes
            rows, ranks = np.nonzero(np.square(probes.distances) < _even_odds(weights, len(sample)))
            if len(rows) < settings.least_probes:
                return
            variances = np.square(sample[rows] - sample[probes.neighbors[rows, ranks]]).mean(axis=0)

    plain = _probed(backend, sample, np.ones(sample.shape[1]), 0, settings)
    rows, mates = _likely_mates(sample, plain.neighbors, settings)
    tried = [plain, *refined(sample[rows] - sample[mates]), *refined(np.diff(first_rows, axis=0))]
    best = max(tried, key=lambda probes: probes.evidence)
    if best.evidence < settings.least_probes or _close_by_chance(backend, sample, best, settings):
        return None
    return best


def _probed(
    backend: Backend,
    sample: Floats,
    weights: Floats,
    least_radius: float,
    settings: SubjectSettings,
) -> Probes:
    """With the radius that has the most evidence of a gap beyond it."""
    probes = Queries(np.arange(min(settings.probe_rows, len(sample))))
    depth = min(settings.neighbors, len(sample) - 1)
    found = backend.index(sample * weights, EUCLIDEAN).nearest(probes, depth)
    distances, radii = np.sqrt(found.sums), np.maximum(_RADII, least_radius)
    within, up_to_gap = (_counts_within(distances, own) for own in (radii, settings.gap * radii))
    has_row_in_gap = (up_to_gap > within) | (up_to_gap == depth)
    evidence = np.count_nonzero(within, axis=1) - settings.gap_penalty * has_row_in_gap.sum(axis=1)
    equally_good = radii[evidence == evidence.max()]
    radius = equally_good[len(equally_good) // 2] * np.sqrt(settings.gap)  # the middle of the gap
    return Probes(weights, found.indices, distances, float(radius), float(evidence.max()))


def _counts_within(distances: Floats, radii: Floats) -> Indices:
    """(radii, probes): how many of each probe's distances are at most each ascending radius."""
    probes = len(distances)
    cells = np.searchsorted(radii, distances) * probes + np.arange(probes)[:, None]
    counts = np.bincount(cells.ravel(), minlength=(len(radii) + 1) * probes)
    return counts.reshape(-1, probes).cumsum(axis=0)[:-1]


def _likely_mates(sample: Floats, neighbors: Indices, settings: SubjectSettings) -> Indices:
    """The likeliest pairs (2, m) of a probe and a neighbour, under a mixture that is fitted by EM.

    In each column, the share u of all pairs that are at least as close is uniform for strangers.
    For mates it is Beta(a, 1), with a small `a` where they agree.
    """
    pairs = np.array([np.indices(neighbors.shape)[0].ravel(), neighbors.ravel()])
    log_shares = np.array([_log_shares(column, pairs, settings.resolution) for column in sample.T])
    shapes = np.full(len(log_shares), 0.5)
    for _ in range(settings.em_steps):
        # Before its cells are seen, a row is a probe's mate with odds of about 1 in n.
        log_odds = np.log(shapes).sum() + (shapes - 1) @ log_shares - np.log(len(sample))
        posterior = expit(log_odds)
        shapes = posterior.sum() / np.maximum(-log_shares @ posterior, posterior.sum())
    expected = max(settings.least_probes, round(posterior.sum()))
    return pairs[:, np.argsort(-log_odds, kind="stable")[:expected]]


def _log_shares(column: Floats, pairs: Indices, resolution: float) -> Floats:
    """For each pair (2, m), the log of the share of all pairs with no more rows between them."""
    order = np.argsort(column)
    ascending, ranks = column[order], np.argsort(order)[pairs]
    below = np.searchsorted(ascending, ascending - resolution)[ranks.min(axis=0)]
    above = np.searchsorted(ascending, ascending + resolution)[ranks.max(axis=0)]
    return np.log1p(-np.square(1 - (above - below) / len(column)))


def _robust_variances(differences: Floats) -> Floats:
    """From a quantile under the median, since as few as half of the pairs are mates."""
    return np.quantile(np.square(differences), 0.4, axis=0) / chi2.ppf(0.4, 1)


def _rounding_variances(sample: Floats) -> Floats:
    """Of an error that is uniform over the usual step between a column's values."""
    steps = (np.diff(np.unique(column)) for column in sample.T)
    return np.array([np.median(own) ** 2 / 12 if len(own) else 0 for own in steps])


def _weights(mate_variances: Floats, settings: SubjectSettings) -> Floats:
    """A squared distance is then a Gaussian log likelihood ratio, of strangers to mates."""
    least = settings.resolution**2
    return np.sqrt(np.maximum(1 / (mate_variances + least) - 1 / _STRANGER_VARIANCE, least))


def _even_odds(weights: Floats, rows: int) -> float:
    """The squared distance at which one of so many rows is as likely a mate as a stranger."""
    return np.log1p(_STRANGER_VARIANCE * np.square(weights)).sum() - 2 * np.log(rows)


def _close_by_chance(
    backend: Backend, sample: Floats, probes: Probes, settings: SubjectSettings
) -> bool:
    """Whether shuffling each column leaves many mates, as it does where columns have few values."""
    shuffled = np.random.default_rng(0).permuted(sample, axis=0)
    distances = _probed(backend, shuffled, probes.weights, 0, settings).distances
    by_chance = np.count_nonzero(distances <= probes.radius)
    return bool(by_chance > settings.most_chance_share * np.count_nonzero(probes.is_mate))
