"""The noise model, which turns several models' scores into the probability that a label is wrong.

A `Stack` combines the scores of the models, or *voters*, into the probability of each true class.
The label is then a noisy observation of that class, with two kinds of error:

- A *random* error gives a row of class i the label j with probability ``noise_matrix[i, j]``,
  wherever the row lies. The matrix is estimated from each class's *anchors*, the rows that are most
  confidently predicted to be of it, because class overlap alone would put no other labels there.
- A *border* error is a person's mistake on an ambiguous row. It looks exactly like class overlap,
  so it cannot be measured. A fraction of the overlap is assumed to be such errors.

K is the number of classes, and C the number of scores for each row. With many classes, a row has
scores only for its likeliest few, its *candidates*, and a last one that stands for all the others.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln, softmax

from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Array, Flags, Floats, Indices
from gpucx.progress import track
from gpucx.stacking import ClassScores, Stack


class PredictedSample(NamedTuple):
    """The rows that a noise model is fitted to, with the stack's predictions. All on the host."""

    labels: Indices
    weights: Floats
    probabilities: sparse.csr_array  # (n, K) of each true class; 0 for one that was not scored

    @property
    def confidences(self) -> Floats:
        """The probability of each row's predicted class."""
        return self.probabilities.max(axis=1).toarray().ravel()


class LabelPosterior(NamedTuple):
    """What the noise model infers about each of some labels."""

    random_error: Floats  # the probability of a random error, given the row's values and its label
    other_class: Floats  # the probability that the class is not the label, given the values alone
    alternative: Indices  # the likeliest true class, supposing that the label is wrong
    disputed: Flags  # whether the values alone make some other class likelier than the label

    def any_error(self, border_fraction: float) -> Floats:
        """The probability of either kind of error, if this much of the overlap is border errors."""
        return self.random_error + (1 - self.random_error) * border_fraction * self.other_class


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A stack that predicts the true class, and a noise matrix that leads from it to the label."""

    stack: Stack
    sample: PredictedSample
    anchor_counts: Floats  # (K, K) how many of class i's anchors are labelled j
    noise_matrix: Floats  # (K, K)
    informative: bool  # whether the voters predict the labels better than class frequencies do

    @classmethod
    def fit(
        cls,
        dataset: AuditDataset,
        original_labels: Indices,
        scored: ClassScores,
        sample: Indices,
        weights: Floats,
        verified: Flags,
        settings: AuditSettings,
    ) -> Self:
        """Fit to the dataset's entries `sample`, which have these `weights`.

        The stack is first fitted as if every label were correct. Then the noise matrix is estimated
        from the stack, and the stack refitted under the matrix, in turn. The matrix describes the
        `original_labels`, from before any correction. A `verified` label is taken as exact.
        """
        backend = dataset.space.backend
        n_classes = dataset.n_classes
        scored = scored.take(sample)
        labels = dataset.labels[sample]
        device_weights = backend.asarray(weights)
        # P(label | true class) if no label were wrong.
        exact = scored.one_hot(backend.asarray(labels), n_classes) + settings.min_likelihood
        stack = Stack.uniform(scored, n_classes)
        stack = stack.fitted(scored, exact, device_weights, settings.prior)

        losses = to_host(stack.log_losses(scored, exact))
        baseline_losses = -np.log(np.bincount(labels, weights, n_classes)[labels] / weights.sum())
        informative = weights @ (baseline_losses - losses) > settings.min_log_likelihood_gain

        # From here on the stack also learns `mixing`, by which one class's score affects another's.
        prior_mean = Stack.uniform(scored, n_classes, mixing=True)
        stack = stack._replace(mixing=prior_mean.mixing)
        labels = original_labels[sample]
        for _ in track(range(settings.refits), settings.refits, "Estimating label noise"):
            predicted = _predict_sample(stack, scored, labels, weights, n_classes)
            anchor_counts = count_anchors(predicted, settings)
            noise_matrix = estimate_noise_matrix(anchor_counts, settings)
            noisy = _label_likelihoods(
                scored, backend.asarray(labels), backend.asarray(noise_matrix), settings
            )
            likelihoods = backend.xp.where(backend.asarray(verified[sample]), exact, noisy)
            stack = stack.fitted(scored, likelihoods, device_weights, settings.prior, prior_mean)
        predicted = _predict_sample(stack, scored, labels, weights, n_classes)
        return cls(stack, predicted, anchor_counts, noise_matrix, bool(informative))

    def posterior(
        self, backend: Backend, scored: ClassScores, labels: Indices, settings: AuditSettings
    ) -> LabelPosterior:
        """Apply Bayes' rule to rows with these scores and labels."""
        noise_matrix = backend.asarray(self.noise_matrix)
        n_classes = len(self.noise_matrix)

        def infer(backend: Backend, block: slice) -> LabelPosterior:
            xp = backend.xp
            scores = scored.take(block)
            given = backend.asarray(labels[block])
            prior = self.stack.probabilities(scores)
            # The "if wrong" arrays keep only the classes other than the label.
            prior_if_wrong = prior * ~scores.one_hot(given, n_classes)
            other_class = prior_if_wrong.sum(axis=0)
            joint = prior * _label_likelihoods(scores, given, noise_matrix, settings)
            joint_if_wrong = joint * (prior_if_wrong > 0)

            # Rank the other classes by both kinds of error. The catch-all class K is no answer.
            is_eligible = (scores.classes() != given) & (scores.classes() < n_classes)
            support = joint_if_wrong + prior_if_wrong * other_class
            alternative = xp.where(is_eligible, support, -1.0).argmax(axis=0)
            if scores.candidates is not None:
                alternative = scores.candidates[alternative, xp.arange(len(alternative))]
            return LabelPosterior(
                random_error=to_host(joint_if_wrong.sum(axis=0) / joint.sum(axis=0)),
                other_class=to_host(other_class),
                alternative=to_host(alternative.astype(np.int64)),
                disputed=to_host(prior_if_wrong.max(axis=0) > 1 - other_class),
            )

        row_bytes = 16 * scored.scores.shape[1]
        blocks = backend.map_blocks(infer, len(labels), row_bytes, "Checking labels")
        return LabelPosterior._make(map(np.concatenate, zip(*blocks, strict=True)))

    def border_weight(self, random_rate: float, settings: AuditSettings) -> float:
        """From 0 to 1, how far the table's errors seem to be border errors and not random ones.

        It is high if the classes overlap, and if that overlap is large beside the `random_rate`.
        """
        weights = self.sample.weights
        expected_error_rate = 1 - weights @ self.sample.confidences / weights.sum()
        by_overlap = np.interp(expected_error_rate, settings.border_error_rates, (0, 1))
        ratio = expected_error_rate / (random_rate + 1e-4)
        return float(by_overlap * np.interp(ratio, settings.border_noise_ratios, (0, 1)))


def class_overlap(sample: PredictedSample) -> Floats:
    """The Bhattacharyya coefficient of each pair of true classes: 0 if disjoint, 1 if identical."""
    roots = (sample.probabilities * sample.weights[:, None]).sqrt().tocsr()
    products = (roots.T @ roots).toarray()
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    return products / norms / norms[:, None]


def count_anchors(sample: PredictedSample, settings: AuditSettings) -> Floats:
    """How many of class i's anchors are labelled j, (K, K).

    The anchors are the most confident of the rows that are predicted as i. The less the class
    overlaps any other, the more of those rows are used.
    """
    n_rows, n_classes = sample.probabilities.shape
    predictions = sample.probabilities.argmax(axis=1)
    confidences = sample.confidences
    overlap = class_overlap(sample)
    np.fill_diagonal(overlap, 0)
    fractions = np.interp(overlap.max(axis=1), *settings.anchor_fractions)
    n_predicted = np.bincount(predictions, minlength=n_classes)
    n_anchors = np.maximum(settings.min_anchors, (fractions * n_predicted).astype(int))
    n_anchors = np.minimum(n_anchors, n_predicted)

    # A class's threshold is the confidence of its weakest anchor, so tied rows are all included.
    by_class_and_confidence = confidences[np.lexsort((confidences, predictions))]
    class_ends = np.cumsum(n_predicted)
    thresholds = by_class_and_confidence[np.minimum(class_ends - n_anchors, n_rows - 1)]
    is_anchor = confidences >= np.minimum(thresholds, settings.anchor_confidence)[predictions]
    flat_indices = predictions[is_anchor] * n_classes + sample.labels[is_anchor]
    counts = np.bincount(flat_indices, sample.weights[is_anchor], n_classes**2)
    return counts.astype(float).reshape(n_classes, n_classes)


def estimate_noise_matrix(anchor_counts: Floats, settings: AuditSettings) -> Floats:
    """Normalise the counts, shrinking a class with few anchors towards uniform noise.

    Each row of the matrix has a Dirichlet prior, centred on uniform noise at the overall rate. The
    estimate is averaged over several strengths of that prior, weighted by marginal likelihood.
    """
    n_anchors = anchor_counts.sum(axis=1)
    noise_rate = max(1e-4, 1 - (anchor_counts.trace() + 0.5) / (n_anchors.sum() + 1))
    uniform = np.full_like(anchor_counts, noise_rate / (len(anchor_counts) - 1))
    np.fill_diagonal(uniform, 1 - noise_rate)

    # The Dirichlet-multinomial log likelihood of each strength. Zero counts add nothing to it.
    strengths = np.array(settings.noise_prior_strengths, float)[:, None]
    nonzero = anchor_counts > 0
    alphas = strengths * uniform[nonzero]
    log_likelihoods = (gammaln(strengths) - gammaln(strengths + n_anchors)).sum(axis=1)
    log_likelihoods += (gammaln(anchor_counts[nonzero] + alphas) - gammaln(alphas)).sum(axis=1)

    # One strength gives (counts + strength * uniform) / (n_anchors + strength). Average those.
    weight_per_anchor = softmax(log_likelihoods) @ (1 / (n_anchors + strengths))
    prior_weight = 1 - n_anchors * weight_per_anchor
    return anchor_counts * weight_per_anchor[:, None] + uniform * prior_weight[:, None]


def _label_likelihoods(
    scored: ClassScores, labels: Array, noise_matrix: Array, settings: AuditSettings
) -> Array:
    """P(the row's label | true class) for each scored class, (C, n)."""
    xp = namespace(labels)
    n_classes = len(noise_matrix)
    likelihoods = noise_matrix[xp.minimum(scored.classes(), n_classes - 1), labels]
    if scored.candidates is not None:
        # The last score stands for all unscored classes, and so gets their mean likelihood. One of
        # them may be the label's own class.
        mean_off_diagonal = (1 - noise_matrix.diagonal().mean()) / n_classes
        n_unscored = n_classes - len(likelihoods) + 1
        is_label_unscored = scored.one_hot(labels, n_classes)[-1]
        if_correct = is_label_unscored * noise_matrix[labels, labels] / n_unscored
        likelihoods[-1] = mean_off_diagonal + if_correct
    return likelihoods + settings.min_likelihood


def _predict_sample(
    stack: Stack, scored: ClassScores, labels: Indices, weights: Floats, n_classes: int
) -> PredictedSample:
    """The stack's probabilities for these rows, as a sparse matrix with a column for each class."""
    probabilities = to_host(stack.probabilities(scored))
    if scored.candidates is None:
        return PredictedSample(labels, weights, sparse.csr_array(probabilities.T))
    # The last score, which stands for all unscored classes, is dropped.
    values = probabilities[:-1].T
    classes = to_host(scored.candidates)[:-1].T
    row_starts = np.arange(len(labels) + 1) * values.shape[1]
    matrix = sparse.csr_array(
        (values.ravel(), classes.ravel(), row_starts), (len(labels), n_classes)
    )
    return PredictedSample(labels, weights, matrix)
