"""Each part of the judgement against a plain way to the same answer."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax

from gpucx.auditing import ridge
from gpucx.auditing.channel import count_anchors, estimate_channel
from gpucx.auditing.forest import forest_shares
from gpucx.auditing.stack import Stack
from gpucx.auditing.voters import neighbour_shares
from gpucx.backends import CpuBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from tests.auditing.tables import blobs


def test_ridge_scores_are_those_of_refitting_without_each_row(backend, monkeypatch):
    X, y, _ = blobs(45, gap=3, flips=0.1)
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([1e4, 0.3]))
    kernel = np.exp(-((cdist(X, X) / np.median(pdist(X))) ** 2))
    design, penalty = np.c_[kernel, np.ones(45)], np.pad(0.3 * (kernel + 1e-4 * np.eye(45)), (0, 1))
    expected = []
    for row in range(45):
        others, targets = np.delete(design, row, 0), np.delete(np.eye(3)[y], row, 0)
        fit = np.linalg.solve(others.T @ others + penalty, others.T @ targets)
        expected.append(4 * design[row] @ fit)
    with backend.active():
        found = ridge.ridge_scores(backend, X, y, np.random.default_rng(0))
    assert found == pytest.approx(np.array(expected), abs=1e-6)


def test_rows_outside_the_ridge_s_sample_are_scored_too(monkeypatch):
    monkeypatch.setattr(ridge, "_MOST_ROWS", 100)
    monkeypatch.setattr(ridge, "_BASIS_ROWS", 30)
    X, y, truth = blobs(flips=0.1)
    scores = ridge.ridge_scores(CpuBackend(), X, y, np.random.default_rng(0))
    assert (scores.argmax(axis=1) == truth).mean() > 0.99


def test_neighbours_count_by_their_rank():
    X, y, _ = blobs(90, gap=2)
    nearest = cdist(X, X).argsort(axis=1)[:, 1:]
    weights = {1: 0.1, 2: 0.1, 4: 0.2, 8: 0.2, 16: 0.2, 30: 0.2}
    expected = sum(w * np.eye(3)[y[nearest[:, :k]]].mean(axis=1) for k, w in weights.items())
    space = Space(CpuBackend(), Table.of(X, y), EUCLIDEAN, None)
    assert neighbour_shares(space, 30) == pytest.approx(expected)


def test_no_tree_that_votes_on_a_row_has_seen_its_label():
    X, y, _ = blobs(90, gap=2)
    changed = np.where(np.arange(90) == 5, 0, y)
    before, after = (
        forest_shares(CpuBackend(), X, labels, np.random.default_rng(0)) for labels in (y, changed)
    )
    assert before.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(before[5], after[5])
    assert not np.array_equal(before, after)


def test_the_stack_maximises_the_likelihood_of_noisy_labels():
    rng, channel = np.random.default_rng(0), np.array([[0.8, 0.2], [0.05, 0.95]])
    scores = rng.normal(size=(3, 2000, 2)).astype(np.float32)
    chances = softmax(2 * scores[0] + scores[1] - scores[2] / 2, axis=1)
    labels = (rng.random(2000) < (chances @ channel)[:, 1]).astype(int)

    def loss(point):
        labelled = softmax(np.tensordot(point[:3], scores, 1) + np.array([point[3], 0]), axis=1)
        return -np.log((labelled @ channel)[np.arange(2000), labels]).sum()

    best = minimize(loss, np.ones(4), method="SLSQP", bounds=[(0, 9)] * 3 + [(-9, 9)]).x
    weights = Stack.even(3, 2).refitted(scores, labels, channel).weights
    assert weights == pytest.approx(best[:3], abs=0.05)
    assert weights[2] == 0


def test_anchors_are_the_surest_rows():
    sureness = np.linspace(0.51, 0.9, 100)
    labels = (np.arange(100) % 10 == 0) | (sureness < 0.7)
    counts = count_anchors(np.c_[sureness, 1 - sureness], labels.astype(int))
    assert counts.tolist() == [[18, 2], [0, 0]]


def test_the_channel_follows_many_anchors_and_smooths_few():
    assert estimate_channel(np.array([[8000, 2000], [0, 9000.0]]))[:, 1] == pytest.approx(
        [0.2, 1], abs=0.002
    )
    sparse = estimate_channel(np.array([[90, 5, 5], [5, 90, 5], [0, 0, 3.0]]))
    assert sparse[2] == pytest.approx([0.05, 0.05, 0.9], abs=0.01)
