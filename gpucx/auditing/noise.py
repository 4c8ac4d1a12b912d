"""How labels come to be wrong, and so how likely each one is to be.

Two kinds of error are modelled. *Random* ones give a row of class i the label j with probability
``matrix[i, j]`` wherever it lies. That noise matrix is read off each class's *anchors*, its surest
rows, since overlap alone puts no other labels there. *Border* errors, which people make, look just
like overlap. No table can measure those, so a share of the overlap is put down to them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

from gpucx.auditing.examples import Examples
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.protocol import Array, Backend, Flags, Floats, Indices
from gpucx.progress import track
from gpucx.stacking import Scored, Stack

_PRIOR_ROWS = np.array([5, 10, 20, 40, 80, 160, 320, 1000.0])
_SLIP = 1e-6  # any label is possible, whatever the noise matrix says


class Sample(NamedTuple):
    """The patterns that a noise model learns from, as a stack sees them. All on the host."""

    labels: Indices
    weights: Floats
    probabilities: sparse.csr_array  # (s, K) of each true class, without the unlikely ones


class Posterior(NamedTuple):
    """What is believed of each of some labels."""

    random_error: Floats  # the probability of that kind of error
    doubt: Floats  # the probability of any other class, before the label is seen
    rival: Indices  # the likeliest other class, given the label
    disputed: Flags  # whether that is likelier than the label, before the label is seen


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A stack for each pattern's true class, and the noise that turns that into its label."""

    stack: Stack
    sample: Sample
    anchors: Floats  # (K, K) how many of class i's anchors are labelled j
    matrix: Floats  # (K, K)
    informative: bool  # whether the voters know anything of the labels

    @classmethod
    def fit(
        cls,
        examples: Examples,
        given_labels: Indices,
        scored: Scored,
        patterns: Indices,
        weights: Floats,
        verified: Flags,
        settings: AuditSettings,
    ) -> Self:
        """Fit a stack to the labels, then in turn a noise matrix to it and it to that matrix.

        The matrix is for the `given_labels`, which are from before any correction.
        """
        backend, classes = examples.space.backend, examples.classes
        own, labels = scored.take(patterns), examples.labels[patterns]
        on_device = backend.asarray(labels), backend.asarray(weights)
        exact = own.is_class(on_device[0], classes) + _SLIP
        start = Stack.even(own, classes)
        stack = start.fitted(own, exact, on_device[1], settings.prior)
        losses = to_host(stack.losses(own, exact))
        guessing = -np.log(np.bincount(labels, weights, classes)[labels] / weights.sum())
        informative = weights @ (guessing - losses) > settings.least_information

        start = Stack.even(own, classes, mixing=True)
        stack = stack._replace(mixing=start.mixing)
        labels = given_labels[patterns]
        for _ in track(range(settings.refits), settings.refits, "Weighing the votes"):
            anchors = count_anchors(_sample(stack, own, labels, weights, classes), settings)
            matrix = estimate_noise_matrix(anchors)
            noisy = _likelihoods(own, backend.asarray(labels), backend.asarray(matrix))
            likelihoods = backend.xp.where(backend.asarray(verified[patterns]), exact, noisy)
            stack = stack.fitted(own, likelihoods, on_device[1], settings.prior, start)
        sample = _sample(stack, own, labels, weights, classes)
        return cls(stack, sample, anchors, matrix, bool(informative))

    def posterior(self, backend: Backend, scored: Scored, labels: Indices) -> Posterior:
        """For the patterns that `scored` is of, if they have these labels."""
        matrix, classes = backend.asarray(self.matrix), len(self.matrix)

        def judge(backend: Backend, part: slice) -> Posterior:
            xp, own, given = backend.xp, scored.take(part), backend.asarray(labels[part])
            probabilities = self.stack.probabilities(own)
            others = probabilities * ~own.is_class(given, classes)
            joint = probabilities * _likelihoods(own, given, matrix)
            wrong = joint * (others > 0)
            doubt = others.sum(axis=0)
            named = (own.classes() != given) & (own.classes() < classes)
            slot = xp.where(named, wrong + others * doubt, -1.0).argmax(axis=0)
            rival = slot if own.candidates is None else own.candidates[slot, xp.arange(len(slot))]
            disputed = others.max(axis=0) > 1 - doubt
            found = wrong.sum(axis=0) / joint.sum(axis=0), doubt, rival.astype(np.int64), disputed
            return Posterior._make(map(to_host, found))

        found = backend.map_blocks(judge, len(labels), 16 * scored.scores.shape[1], "Judging")
        return Posterior._make(map(np.concatenate, zip(*found, strict=True)))

    def borderline(self, random_rate: float, settings: AuditSettings) -> float:
        """How far the doubt about the labels lies at borders, from 0 to 1, and not anywhere."""
        _, weights, probabilities = self.sample
        overlap = 1 - weights @ probabilities.max(axis=1).toarray().ravel() / weights.sum()
        extent = np.interp(overlap, settings.border_overlaps, (0, 1))
        ratio = overlap / (random_rate + 1e-4)
        return float(extent * np.interp(ratio, settings.border_ratios, (0, 1)))


def overlap_of(sample: Sample) -> Floats:
    """Bhattacharyya's coefficient for each pair of true classes: 0 if apart, 1 if the same."""
    roots = (sample.probabilities * sample.weights[:, None]).sqrt().tocsr()
    products = (roots.T @ roots).toarray()
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    return products / lengths / lengths[:, None]


def count_anchors(sample: Sample, settings: AuditSettings) -> Floats:
    """How many of class i's anchors are labelled j, (K, K).

    They are the surest of the rows that it wins: most of them, if it stands well apart.
    """
    labels, weights, probabilities = sample
    classes, winners = probabilities.shape[1], probabilities.argmax(axis=1)
    sureness = probabilities.max(axis=1).toarray().ravel()
    overlap = overlap_of(sample)
    np.fill_diagonal(overlap, 0)
    shares = np.interp(overlap.max(axis=1), *settings.anchor_shares)
    won = np.bincount(winners, minlength=classes)
    wanted = np.minimum(won, np.maximum(settings.least_anchors, (shares * won).astype(int)))
    ascending = sureness[np.lexsort((sureness, winners))]
    least = ascending[np.minimum(np.cumsum(won) - wanted, len(winners) - 1)]
    chosen = sureness >= np.minimum(least, settings.certain)[winners]
    pairs = winners[chosen] * classes + labels[chosen]
    return np.bincount(pairs, weights[chosen], classes**2).astype(float).reshape(classes, -1)


def estimate_noise_matrix(anchors: Floats) -> Floats:
    """The anchors' shares, drawn towards one even rate of error as far as the counts allow.

    Each row of the matrix has a Dirichlet prior around that rate. How many rows the prior is worth
    is averaged over, by the marginal likelihood of the counts.
    """
    sizes, worths = anchors.sum(axis=1), _PRIOR_ROWS[:, None]
    rate = max(1e-4, 1 - (anchors.trace() + 0.5) / (sizes.sum() + 1))
    even = np.full_like(anchors, rate / (len(anchors) - 1))
    np.fill_diagonal(even, 1 - rate)
    seen = anchors > 0
    likelihoods = (gammaln(worths) - gammaln(worths + sizes)).sum(axis=1)
    priors = worths * even[seen]
    likelihoods += (gammaln(anchors[seen] + priors) - gammaln(priors)).sum(axis=1)
    by_count = softmax(likelihoods) @ (1 / (sizes + worths))
    return anchors * by_count[:, None] + even * (1 - sizes * by_count)[:, None]


def _likelihoods(scored: Scored, labels: Array, matrix: Array) -> Array:
    """The probability of each row's label, if the row is of each candidate class, (C, n)."""
    xp, classes = namespace(labels), len(matrix)
    found = matrix[xp.minimum(scored.classes(), classes - 1), labels]
    if scored.candidates is not None:
        # The last stands for every other class, and so for the label unless that is a candidate.
        error = (1 - matrix.diagonal().mean()) / classes
        rest = classes - len(found) + 1
        found[-1] = error + scored.is_class(labels, classes)[-1] * matrix[labels, labels] / rest
    return found + _SLIP


def _sample(stack: Stack, scored: Scored, labels: Indices, weights: Floats, classes: int) -> Sample:
    probabilities = to_host(stack.probabilities(scored))
    if scored.candidates is None:
        return Sample(labels, weights, sparse.csr_array(probabilities.T))
    values, columns = probabilities[:-1].T, to_host(scored.candidates)[:-1].T
    layout = values.ravel(), columns.ravel(), np.arange(len(labels) + 1) * values.shape[1]
    return Sample(labels, weights, sparse.csr_array(layout, (len(labels), classes)))
