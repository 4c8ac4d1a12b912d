"""Stacking: combine the class scores of several models into one set of probabilities.

    p = softmax(sum(weight * scores) + bias), with no weight below 0

The weights and biases maximise the likelihood of held-out labels, under a Gaussian prior. With one
model and two classes this is Platt scaling. The audit, `TunedSVC` and `Model` all use this fit.

Arrays are laid out as (classes, rows), because summing along a short last axis is slow. Shapes use
K for the number of classes, and C for the number of scores that each row has: either all K, or a
few *candidate* classes of its own. The work runs wherever the scores are, on the host or a device.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from gpucx.backends.arrays import namespace, to_host
from gpucx.backends.clock import backend_work
from gpucx.backends.threads import one_blas_thread
from gpucx.backends.types import Array, Floats, Indices

PRIOR_SVM_WEIGHT = 1.5  # the prior mean of the weight on an SVM's margins
# Callers raise a fitted weight to at least this, since a weight of 0 would not rank the rows.
MIN_STACK_WEIGHT = 0.01
_LBFGS_OPTIONS = {"maxiter": 100, "gtol": 1e-3, "ftol": 1e-10}


class ClassScores(NamedTuple):
    """Each model's class scores for n rows.

    If there are `candidates`, each row's last one is the extra class K, which stands for every
    class that is not among the others.
    """

    scores: Array  # (n_models, C, n)
    candidates: Array | None = None  # (C, n) the class of each score; None for all, in order

    def take(self, rows: Indices | slice) -> "ClassScores":
        candidates = None if self.candidates is None else self.candidates[:, rows]
        return ClassScores(self.scores[:, :, rows], candidates)

    def classes(self) -> Array:
        """The class of each score, in an array that broadcasts to (C, n)."""
        if self.candidates is None:
            return namespace(self.scores).arange(self.scores.shape[1])[:, None]
        return self.candidates

    def one_hot(self, labels: Array, n_classes: int) -> Array:
        """A one-hot mask (C, n) of the labels. One that is not a candidate counts as class K."""
        is_label = self.classes() == labels
        return is_label | ((self.classes() == n_classes) & ~is_label.any(axis=0))


class Prior(NamedTuple):
    """The strength of the L2 penalty on each field of a `Stack`, in pseudo-observations."""

    weights: float = 0.25
    biases: float = 0.01
    mixing: float = 1.0


class Stack(NamedTuple):
    """The parameters of the softmax.

    The optional `mixing` matrix lets one class's score raise or lower another's: it is multiplied
    by the models' mean scores, centred over the classes, and the product is added to the logits.
    """

    weights: Floats  # (n_models,)
    biases: Floats  # (K,), or (K + 1,) with candidates
    mixing: Floats | None = None  # (K, K)

    @classmethod
    def uniform(cls, scored: ClassScores, n_classes: int, *, mixing: bool = False) -> Self:
        """The stack that averages the models. Scores of candidates get no mixing matrix."""
        n_models = len(scored.scores)
        weights = np.full(n_models, 1 / n_models)
        if scored.candidates is not None:
            return cls(weights, np.zeros(n_classes + 1))
        matrix = np.zeros((n_classes, n_classes)) if mixing else None
        return cls(weights, np.zeros(n_classes), matrix)

    def log_losses(self, scored: ClassScores, likelihoods: Array) -> Array:
        """Each row's negative log likelihood. `likelihoods` (C, n) is P(its label | true class)."""
        marginal = (self.probabilities(scored) * likelihoods).sum(axis=0)
        return -namespace(marginal).log(marginal + 1e-300)

    def probabilities(self, scored: ClassScores) -> Array:
        """The probability of each scored class, (C, n)."""
        xp = namespace(scored.scores)
        n_models, n_scores, n_rows = scored.scores.shape
        scores = scored.scores.astype(np.float64, copy=False)
        logits = xp.matmul(xp.asarray(self.weights), scores.reshape(n_models, -1))
        logits = logits.reshape(n_scores, n_rows)
        biases = xp.asarray(self.biases)
        logits += biases[:, None] if scored.candidates is None else biases.take(scored.candidates)
        if self.mixing is not None:
            logits += xp.matmul(xp.asarray(self.mixing), _centred_mean(scores))
        logits -= logits.max(axis=0)
        xp.exp(logits, out=logits)
        logits /= logits.sum(axis=0)
        return logits

    def fitted(
        self,
        scored: ClassScores,
        likelihoods: Array,
        row_weights: Array | None = None,
        prior: Prior = Prior(),
        prior_mean: Self | None = None,
    ) -> "Stack":
        """Return the stack that maximises the penalised likelihood, starting from this one.

        `likelihoods` (C, n) is P(the row's label | true class), which is one-hot if labels are
        exact. The penalty shrinks the parameters towards `prior_mean`, by default this stack.
        """
        xp = namespace(scored.scores)
        n_models, _, n_rows = scored.scores.shape
        scored = scored._replace(scores=xp.ascontiguousarray(scored.scores, np.float64))
        row_weights = xp.ones(n_rows) if row_weights is None else row_weights
        flat_scores = scored.scores.reshape(n_models, -1)
        mean_scores = None if self.mixing is None else _centred_mean(scored.scores)
        # The optimiser sees the stack's fields as one vector, with a penalty for each entry.
        field_sizes = [field.size for field in self if field is not None]
        penalties = np.repeat(prior[: len(field_sizes)], field_sizes)
        mean_parameters = (prior_mean or self)._to_vector()

        def sum_by_class(values: Array) -> Array:
            if scored.candidates is None:
                return values.sum(axis=1)
            return xp.bincount(scored.candidates.ravel(), values.ravel(), len(self.biases))

        def chain_rule(by_logit: Array, *, second_order: bool = False) -> Floats:
            """Turn derivatives by each logit (C, n) into derivatives by each parameter."""
            inputs = flat_scores * flat_scores if second_order else flat_scores
            by_field = [xp.matmul(inputs, by_logit.ravel()), sum_by_class(by_logit)]
            if mean_scores is not None:
                inputs = mean_scores**2 if second_order else mean_scores
                by_field.append(xp.matmul(by_logit, inputs.T))
            return to_host(xp.concatenate([field.ravel() for field in by_field]))

        # Preconditioning with the Hessian's diagonal cuts the steps tenfold with many classes.
        initial = self.probabilities(scored)
        curvature = chain_rule((initial * (1 - initial) + 1e-3) * row_weights, second_order=True)
        del initial
        scales = 1 / np.sqrt(penalties + curvature)

        @backend_work
        def log_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            probabilities = self._from_vector(parameters).probabilities(scored)
            posterior = probabilities * likelihoods
            marginal = posterior.sum(axis=0) + 1e-300
            posterior /= marginal
            by_logit = xp.subtract(probabilities, posterior, out=probabilities)
            by_logit *= row_weights
            return -float(xp.matmul(row_weights, xp.log(marginal))), chain_rule(by_logit)

        def objective(scaled: Floats) -> tuple[float, Floats]:
            offsets = scaled * scales - mean_parameters
            loss, gradient = log_loss_and_gradient(scaled * scales)
            return loss + penalties @ offsets**2 / 2, (gradient + penalties * offsets) * scales

        # Only the weights, which come first, are bounded.
        bounds = [(0, None)] * n_models + [(None, None)] * (len(scales) - n_models)
        start = self._to_vector() / scales
        with one_blas_thread():  # L-BFGS's matrices are too small to repay waking more threads
            result = minimize(
                objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_LBFGS_OPTIONS
            )
        return self._from_vector(result.x * scales)

    def _to_vector(self) -> Floats:
        return np.concatenate([field.ravel() for field in self if field is not None])

    def _from_vector(self, parameters: Floats) -> "Stack":
        """A stack with these parameters and this one's shapes."""
        n_models = len(self.weights)
        n_classes = len(self.biases)
        weights, biases, mixing = np.split(parameters, [n_models, n_models + n_classes])
        matrix = None if self.mixing is None else mixing.reshape(n_classes, -1)
        return Stack(weights, biases, matrix)


def _centred_mean(scores: Array) -> Array:
    """The models' mean scores (C, n), shifted so that each row's add up to 0."""
    mean = scores.mean(axis=0)
    return mean - mean.mean(axis=0)
