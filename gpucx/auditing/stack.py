"""Weighing the voters: ``p = softmax(sum(weight * scores) + bias)``, with no weight below 0.

p is the chance of each *true* class. A true class i is labelled j with chance ``channel[i, j]``,
so the weights maximise the likelihood of the labels under ``p @ channel``.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from gpucx.auditing.voters import Scores
from gpucx.backends.protocol import Floats, Indices

_WEIGHT_PENALTY, _BIAS_PENALTY = 0.25, 0.01
_SLIP = 1e-6  # any label is possible, whatever the channel says


class Stack(NamedTuple):
    weights: Floats  # (voters,)
    biases: Floats  # (K,)

    @classmethod
    def even(cls, voters: int, classes: int) -> Self:
        return cls(np.full(voters, 1 / voters), np.zeros(classes))

    def chances(self, scores: Scores) -> Floats:
        """p, from the scores (voters, n, K)."""
        logits = sum(weight * own for weight, own in zip(self.weights, scores, strict=True))
        return softmax(logits + self.biases, axis=1)

    def refitted(self, scores: Scores, labels: Indices, channel: Floats) -> "Stack":
        """The best stack for this channel, found by starting from this one."""
        voters, likelihoods = len(scores), channel.T[labels] + _SLIP
        penalties = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [voters, len(channel)])
        flat = scores.reshape(voters, -1).astype(np.float64)

        def loss(point: Floats) -> tuple[float, Floats]:
            logits = (point[:voters] @ flat).reshape(likelihoods.shape) + point[voters:]
            chances = softmax(logits, axis=1)
            joint = chances * likelihoods
            evidence = joint.sum(axis=1, keepdims=True)
            pull = chances - joint / evidence
            slope = np.append(flat @ pull.ravel(), pull.sum(axis=0)) + penalties * point
            return penalties @ point**2 / 2 - np.log(evidence).sum(), slope

        bounds = [(0, None)] * voters + [(None, None)] * len(channel)
        point = minimize(loss, np.concatenate(self), jac=True, method="L-BFGS-B", bounds=bounds).x
        return Stack(point[:voters], point[voters:])


def posterior(chances: Floats, labels: Indices, channel: Floats) -> Floats:
    """The chance of each true class, given the row's label too."""
    joint = chances * (channel.T[labels] + _SLIP)
    return joint / joint.sum(axis=1, keepdims=True)
