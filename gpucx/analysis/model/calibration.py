"""From the members' scores to probabilities, and from those to a decision."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from gpucx.analysis.model.cutoff import Cutoff, Preference
from gpucx.backends.clock import host_only
from gpucx.backends.protocol import Floats, Indices
from gpucx.stacking import LEAST_WEIGHT, USUAL_SVM_WEIGHT, Prior, Scored, Stack

Goal = Literal["balanced", "accuracy"]
GOALS = "balanced", "accuracy"

# What is assumed before any row is seen: each member's weight when it is alone, and how many rows'
# worth each prior is.
_USUAL_WEIGHTS = {"svm": USUAL_SVM_WEIGHT, "trees": 1.0}
_PRIOR, _SHARE_PRIOR_ROWS = Prior(weights=2.0, biases=2.0), 10.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """``p = softmax(sum(weight * scores) + biases)``, over the model's members."""

    goal: Goal
    weights: Floats  # (members,)
    biases: Floats  # (K,)
    shares: Floats  # (K,) of the classes, among the rows that it was fitted on

    def __post_init__(self) -> None:
        positive = np.append(self.weights, self.shares)
        finite = np.isfinite(np.append(positive, self.biases)).all()
        if self.goal not in GOALS or not (finite and positive.min() > 0):
            raise ValueError("The calibration is not valid.")

    @classmethod
    def fit(cls, goal: Goal, scores: dict[str, Floats], codes: Indices, sizes: Indices) -> Self:
        """From members' scores (m, K) of rows that they did not train on, and the class sizes."""
        counts = np.bincount(codes, minlength=len(sizes))
        shares = (counts + _SHARE_PRIOR_ROWS * sizes / sizes.sum()) / (
            len(codes) + _SHARE_PRIOR_ROWS
        )
        weights = np.array([_USUAL_WEIGHTS[name] for name in scores]) / len(scores)
        # An SVM that was trained on balanced weights knows nothing of the classes' shares.
        unaware = ("svm" in scores and goal == "balanced") / len(scores)
        stack = Stack(weights, unaware * np.log(shares))
        if len(codes):
            scored = _scored(list(scores.values()))
            with host_only():
                stack = stack.fitted(scored, scored.is_class(codes, len(sizes)), prior=_PRIOR)
            # A class that validation missed must not seem likelier than usual on every row.
            usual = np.maximum(stack.probabilities(scored).mean(axis=1), sizes / sizes.sum())
            shares = np.where(counts > 0, shares, usual)
        return cls(goal, np.maximum(stack.weights, LEAST_WEIGHT), stack.biases, shares)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], members: int, classes: int) -> Self:
        biases, shares = np.array([saved["biases"], saved["shares"]], float).reshape(2, classes)
        weights = np.array(saved["weights"], float).reshape(members)
        return cls(saved["goal"], weights, biases, shares)

    def probabilities(self, scores: list[Floats]) -> Floats:
        found = Stack(self.weights, self.biases).probabilities(_scored(scores))
        return np.ascontiguousarray(found.T)

    def logits(self, scores: list[Floats]) -> Floats:
        return np.tensordot(self.weights, scores, 1) + self.biases

    def threshold(self, positive: int) -> float:
        """Of two classes: the probability from which the goal has this one predicted."""
        return float(self.shares[positive] / self.shares.sum()) if self.goal == "balanced" else 0.5

    def decide(self, probabilities: Floats, preference: Preference | None = None) -> Indices:
        """The likeliest class or, for balanced accuracy, the one that is likelier than usual.

        A user's threshold overrules both.
        """
        if preference and preference.threshold is not None:
            return Cutoff(preference.positive, preference.threshold).decide(probabilities)
        return (probabilities / (self.shares if self.goal == "balanced" else 1)).argmax(axis=1)


def _scored(scores: list[Floats]) -> Scored:
    return Scored(np.array([own.T for own in scores]))
