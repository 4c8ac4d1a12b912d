"""Weighing several models' class scores into one set of probabilities.

    p = softmax(sum(weight * scores) + bias), with no weight below 0

The fit maximises the likelihood of the labels of rows that the models did not train on. With one
model of two classes this is Platt's scaling. The scores must be on the device, if any.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.protocol import Array, Floats, Indices
from gpucx.backends.threads import one_blas_thread

USUAL_SVM_WEIGHT = 1.5  # of an SVM's margins, before any row is seen
LEAST_WEIGHT = 0.01  # so that a model which failed on a few rows still ranks new ones
_MOST_STEPS = 100


class Scored(NamedTuple):
    """Each model's scores for n rows. Classes go down, since sums along a short row are slow."""

    scores: Array  # (models, C, n)
    candidates: Array | None = None  # (C, n) the class of each score, if not all in order

    def take(self, rows: Indices | slice) -> "Scored":
        candidates = None if self.candidates is None else self.candidates[:, rows]
        return Scored(self.scores[:, :, rows], candidates)

    def classes(self) -> Array:
        """The class of each score, in an array that broadcasts to (C, n)."""
        if self.candidates is None:
            return namespace(self.scores).arange(self.scores.shape[1])[:, None]
        return self.candidates

    def is_class(self, labels: Array, classes: int) -> Array:
        """Which score is for each row's label, (C, n). Class number `classes` is for any other."""
        found = self.classes() == labels
        return found | ((self.classes() == classes) & ~found.any(axis=0))


class Prior(NamedTuple):
    """How many rows the prior on each part of a stack is worth."""

    weights: float = 0.25
    biases: float = 0.01
    mixing: float = 1.0


class Stack(NamedTuple):
    """The parameters of that formula."""

    weights: Floats  # (models,)
    biases: Floats  # (K,)
    mixing: Floats | None = None  # (K, K) adds this times the models' mean, centred scores

    @classmethod
    def even(cls, scored: Scored, classes: int, *, mixing: bool = False) -> Self:
        """The models' mean. Candidates have one class more, which stands for all the rest."""
        models, dense = len(scored.scores), scored.candidates is None
        matrix = np.zeros((classes, classes)) if mixing and dense else None
        return cls(np.full(models, 1 / models), np.zeros(classes + (not dense)), matrix)

    def losses(self, scored: Scored, likelihoods: Array) -> Array:
        """Each row's log loss. See `fitted`."""
        marginal = (self.probabilities(scored) * likelihoods).sum(axis=0)
        return -namespace(marginal).log(marginal + 1e-300)

    def probabilities(self, scored: Scored) -> Array:
        """p, (C, n)."""
        xp, (models, slots, rows) = namespace(scored.scores), scored.scores.shape
        scores = scored.scores.astype(np.float64, copy=False)
        logits = xp.matmul(xp.asarray(self.weights), scores.reshape(models, -1))
        logits = logits.reshape(slots, rows)
        biases = xp.asarray(self.biases)
        logits += biases[:, None] if scored.candidates is None else biases.take(scored.candidates)
        if self.mixing is not None:
            logits += xp.matmul(xp.asarray(self.mixing), _consensus(scores))
        logits -= logits.max(axis=0)
        xp.exp(logits, out=logits)
        logits /= logits.sum(axis=0)
        return logits

    def fitted(
        self,
        scored: Scored,
        likelihoods: Array,
        row_weights: Array | None = None,
        prior: Prior = Prior(),
        centre: Self | None = None,
    ) -> "Stack":
        """The best stack, found by starting from this one. The prior pulls towards `centre`.

        `likelihoods` (C, n) is the probability of each row's label if it were of each class.
        """
        xp, (models, _, rows) = namespace(scored.scores), scored.scores.shape
        scored = scored._replace(scores=xp.ascontiguousarray(scored.scores, np.float64))
        row_weights = xp.ones(rows) if row_weights is None else row_weights
        flat = scored.scores.reshape(models, -1)
        consensus = None if self.mixing is None else _consensus(scored.scores)
        sizes = [part.size for part in self if part is not None]
        penalties = np.repeat(prior[: len(sizes)], sizes)
        origin = (centre or self)._flat()

        def per_class(values: Array) -> Array:
            if scored.candidates is None:
                return values.sum(axis=1)
            return xp.bincount(scored.candidates.ravel(), values.ravel(), len(self.biases))

        def summed(values: Array, power: int = 1) -> Floats:
            """Over the rows and classes, each value times what each parameter multiplies."""
            parts = [xp.matmul(flat if power == 1 else flat * flat, values.ravel())]
            parts.append(per_class(values))
            if consensus is not None:
                parts.append(xp.matmul(values, (consensus if power == 1 else consensus**2).T))
            return to_host(xp.concatenate([part.ravel() for part in parts]))

        # Scaling by the Hessian's diagonal cuts the steps tenfold when there are many classes.
        start = self.probabilities(scored)
        scales = 1 / np.sqrt(penalties + summed((start * (1 - start) + 1e-3) * row_weights, 2))

        @backend_work
        def likelihood(point: Floats) -> tuple[float, Floats]:
            probabilities = self._shaped(point).probabilities(scored)
            joint = probabilities * likelihoods
            marginal = joint.sum(axis=0) + 1e-300
            joint /= marginal
            probabilities -= joint
            probabilities *= row_weights
            return -float(xp.matmul(row_weights, xp.log(marginal))), summed(probabilities)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            offsets = scaled * scales - origin
            value, gradient = likelihood(scaled * scales)
            return value + penalties @ offsets**2 / 2, (gradient + penalties * offsets) * scales

        bounds = [(0, None)] * models + [(None, None)] * (len(scales) - models)
        options = {"maxiter": _MOST_STEPS, "gtol": 1e-3, "ftol": 1e-10}
        start = self._flat() / scales
        with one_blas_thread():  # its own matrices are tiny, and waking threads costs more
            found = minimize(
                loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
        return self._shaped(found.x * scales)

    def _flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self if part is not None])

    def _shaped(self, point: Floats) -> "Stack":
        models, classes = len(self.weights), len(self.biases)
        weights, biases, mixing = np.split(point, [models, models + classes])
        return Stack(weights, biases, None if self.mixing is None else mixing.reshape(classes, -1))


def _consensus(scores: Array) -> Array:
    mean = scores.mean(axis=0)
    return mean - mean.mean(axis=0)
