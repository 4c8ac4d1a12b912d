"""Blend the scores of a model's members (its SVM and trees) into probabilities, and pick a class.

The blend is a softmax that `gpucx.stacking` fits on validation rows. How a class is picked depends
on the *goal*: plain accuracy, or balanced accuracy.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from gpucx.analysis.model.cutoff import Cutoff, Preference
from gpucx.analysis.model.settings import DEFAULT_MODEL_SETTINGS, ModelSettings
from gpucx.backends.clock import host_only
from gpucx.backends.types import Floats, Indices
from gpucx.stacking import MIN_STACK_WEIGHT, PRIOR_SVM_WEIGHT, ClassScores, Stack

Goal = Literal["balanced", "accuracy"]
GOALS = "balanced", "accuracy"

# The prior mean of each member's weight when it is alone. Trees already give log-probabilities.
_PRIOR_MEMBER_WEIGHTS = {"svm": PRIOR_SVM_WEIGHT, "trees": 1.0}


@dataclass(frozen=True, eq=False)
class Calibration:
    """``p = softmax(sum(weight * scores) + biases)``, summed over the model's members.

    The names of these fields are keys in a saved model.
    """

    goal: Goal
    weights: Floats  # (n_members,)
    biases: Floats  # (n_classes,)
    shares: Floats  # (n_classes,) the class frequencies among the rows that it was fitted on

    def __post_init__(self) -> None:
        must_be_positive = np.append(self.weights, self.shares)
        is_finite = np.isfinite(np.append(must_be_positive, self.biases)).all()
        if self.goal not in GOALS or not (is_finite and must_be_positive.min() > 0):
            raise ValueError("The calibration is not valid.")

    @classmethod
    def fit(
        cls,
        goal: Goal,
        scores: dict[str, Floats],
        labels: Indices,
        class_sizes: Indices,
        settings: ModelSettings = DEFAULT_MODEL_SETTINGS,
    ) -> Self:
        """Fit to each member's scores (n_rows, n_classes) for rows that it did not train on.

        `class_sizes` counts the training rows. With no validation rows, the priors are used.
        """
        n_classes = len(class_sizes)
        n_members = len(scores)
        counts = np.bincount(labels, minlength=n_classes)
        # Smooth the validation rows' class frequencies toward those of the training rows.
        prior_counts = settings.frequency_prior_rows * class_sizes / class_sizes.sum()
        frequencies = (counts + prior_counts) / (len(labels) + settings.frequency_prior_rows)
        weights = np.array([_PRIOR_MEMBER_WEIGHTS[name] for name in scores]) / n_members
        # An SVM that was trained with balanced class weights has the class frequencies taken out of
        # its scores. The biases put them back, for its fraction of the blend.
        balanced_fraction = 1 / n_members if "svm" in scores and goal == "balanced" else 0.0
        stack = Stack(weights, balanced_fraction * np.log(frequencies))  # the softmax's prior
        if len(labels):
            scored = _stack_input(list(scores.values()))
            with host_only():
                one_hot = scored.one_hot(labels, n_classes)
                stack = stack.fitted(scored, one_hot, prior=settings.calibration_prior)
            # A class with no validation rows has a frequency near 0. `decide` divides by that, and
            # would then predict it everywhere, so its mean probability is used instead.
            mean_probabilities = stack.probabilities(scored).mean(axis=1)
            fallback = np.maximum(mean_probabilities, class_sizes / class_sizes.sum())
            frequencies = np.where(counts > 0, frequencies, fallback)
        return cls(goal, np.maximum(stack.weights, MIN_STACK_WEIGHT), stack.biases, frequencies)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], n_members: int, n_classes: int) -> Self:
        biases, shares = np.array([saved["biases"], saved["shares"]], float).reshape(2, n_classes)
        weights = np.array(saved["weights"], float).reshape(n_members)
        return cls(saved["goal"], weights, biases, shares)

    def probabilities(self, scores: list[Floats]) -> Floats:
        """Probabilities (n_rows, n_classes), from each member's scores of the same shape."""
        by_class = Stack(self.weights, self.biases).probabilities(_stack_input(scores))
        return np.ascontiguousarray(by_class.T)

    def logits(self, scores: list[Floats]) -> Floats:
        """The blended scores (n_rows, n_classes), before the softmax."""
        return np.tensordot(self.weights, scores, 1) + self.biases

    def threshold(self, positive: int) -> float:
        """With two classes, the probability from which `decide` predicts the class `positive`."""
        return float(self.shares[positive] / self.shares.sum()) if self.goal == "balanced" else 0.5

    def decide(self, probabilities: Floats, preference: Preference | None = None) -> Indices:
        """Each row's predicted class, by the user's threshold if there is one.

        Otherwise accuracy is highest for the likeliest class, and balanced accuracy for the class
        whose probability is highest relative to its frequency.
        """
        if preference and preference.threshold is not None:
            return Cutoff(preference.positive, preference.threshold).decide(probabilities)
        return (probabilities / (self.shares if self.goal == "balanced" else 1)).argmax(axis=1)


def _stack_input(scores: list[Floats]) -> ClassScores:
    """The members' scores in the layout that `Stack` takes: (n_members, n_classes, n_rows)."""
    return ClassScores(np.array([member_scores.T for member_scores in scores]))
