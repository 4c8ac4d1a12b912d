"""The stack against a general optimiser of the same likelihood."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from gpucx.stacking import ClassScores, Stack


def test_the_stack_maximises_the_likelihood_of_noisy_labels(backend):
    rng = np.random.default_rng(0)
    noise = np.array([[0.8, 0.2], [0.05, 0.95]])
    scores = rng.normal(size=(3, 2, 2000)).astype(np.float32)
    probabilities = softmax(2 * scores[0] + scores[1] - scores[2] / 2, axis=0)
    labels = (rng.random(2000) < noise[:, 1] @ probabilities).astype(int)

    def loss(point):
        true = softmax(np.tensordot(point[:3], scores, 1) + np.array([[point[3]], [0]]), axis=0)
        return -np.log((noise.T @ true)[labels, np.arange(2000)]).sum()

    best = minimize(loss, np.ones(4), method="SLSQP", bounds=[(0, 9)] * 3 + [(-9, 9)]).x
    with backend.active():
        scored = ClassScores(backend.asarray(scores))
        found = Stack.uniform(scored, 2).fitted(scored, backend.asarray(noise[:, labels]))
    assert found.weights == pytest.approx(best[:3], abs=0.05)
    assert found.weights[2] == 0
    assert found.biases[0] - found.biases[1] == pytest.approx(best[3], abs=0.02)
