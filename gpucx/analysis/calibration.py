"""From an SVM's margins to probabilities, and from those to a decision."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gpucx.backends.protocol import Floats, Indices

Goal = Literal["balanced", "accuracy"]
GOALS = "balanced", "accuracy"

# What is assumed before any row is seen: the slope, and how many rows' worth each belief is.
_USUAL_SLOPE, _SLOPE_BELIEF, _BIAS_BELIEF, _SHARE_BELIEF = 1.5, 1.0, 2.0, 10.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """``p = softmax(slope * margins + biases)``. With two classes this is Platt's scaling."""

    goal: Goal
    slope: float
    biases: Floats  # (K,)
    shares: Floats  # (K,) of the classes, among the rows that it was fitted on

    def __post_init__(self) -> None:
        numbers = np.array([[self.slope] * len(self.biases), self.biases, self.shares], np.float64)
        if self.goal not in GOALS or not (np.isfinite(numbers).all() and numbers[::2].min() > 0):
            raise ValueError("The calibration is not valid.")

    @classmethod
    def fit(cls, goal: Goal, margins: Floats, codes: Indices, sizes: Indices) -> Self:
        """From margins (m, K) on rows that were not trained on, if any; and the classes' sizes."""
        counts = np.bincount(codes, minlength=len(sizes))
        shares = (counts + _SHARE_BELIEF * sizes / sizes.sum()) / (len(codes) + _SHARE_BELIEF)
        # An SVM that was trained on balanced weights knows nothing of the classes' shares.
        start = np.append(np.log(_USUAL_SLOPE), np.log(shares) * (goal == "balanced"))
        beliefs = np.repeat([_SLOPE_BELIEF, _BIAS_BELIEF], [1, len(sizes)])
        own = np.arange(len(codes)), codes

        def loss(point: Floats) -> tuple[float, Floats]:
            scaled = np.exp(point[0]) * margins
            logs = log_softmax(scaled + point[1:], axis=1)
            pull, doubt = np.exp(logs), beliefs * (point - start)
            pull[own] -= 1
            slope = np.append((pull * scaled).sum(), pull.sum(axis=0)) + doubt
            return doubt @ (point - start) / 2 - logs[own].sum(), slope

        bounds = [(-6, 6)] + [(None, None)] * len(sizes)
        point = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(goal, float(np.exp(point[0])), point[1:], shares)

    @classmethod
    def from_dict(cls, saved: dict[str, Any] | None, classes: int) -> Self | None:
        if saved is None:
            return None
        biases, shares = np.array([saved["biases"], saved["shares"]], float).reshape(2, classes)
        return cls(saved["goal"], float(saved["slope"]), biases, shares)

    def probabilities(self, margins: Floats) -> Floats:
        return softmax(self.slope * margins + self.biases, axis=1)

    def decide(self, probabilities: Floats) -> Indices:
        """The likeliest class or, for balanced accuracy, the one whose chance has risen most."""
        return (probabilities / (self.shares if self.goal == "balanced" else 1)).argmax(axis=1)
