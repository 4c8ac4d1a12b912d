"""Each step of judging labels, against a brute-force computation of the same thing."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import f1_score

from gpucx.auditing.correction import Correction
from gpucx.auditing.dataset import AuditDataset
from gpucx.auditing.decision import flagging_threshold
from gpucx.auditing.neighborhoods import Neighborhoods
from gpucx.auditing.noise import PredictedSample, count_anchors, estimate_noise_matrix
from gpucx.auditing.ridge import RidgeVoter
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.voters import collect_scores
from gpucx.backends import CpuBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from tests.auditing.tables import blobs

SETTINGS = AuditSettings()


def dataset_of(X, y, backend):
    return AuditDataset.from_space(
        Space(backend, Table.from_input(X, y).to_backend(backend), EUCLIDEAN, None)
    )


def ridge_of(dataset, settings):
    rng = np.random.default_rng(0)
    return RidgeVoter(dataset, *dataset.sample(settings.sample_rows, 0, rng), settings, rng)


def scores_of(dataset, settings):
    neighborhoods = Neighborhoods.search(dataset.space, settings)
    return collect_scores(dataset, neighborhoods, ridge_of(dataset, settings), [], settings)


def test_ridge_predictions_are_those_of_refitting_without_each_row(backend):
    X, y, _ = blobs(45, gap=3, flips=0.1)
    with backend.active():
        dataset = dataset_of(X, y, backend)
        ridge = ridge_of(dataset, replace(SETTINGS, ridge_penalties=(1e4, 0.3)))
        found = to_host(ridge.predict_left_out(backend, np.arange(45)))
    X = X[dataset.space.copies.first_rows]
    y = dataset.labels
    kernel = np.exp(-((cdist(X, X) / np.median(pdist(X))) ** 1.5))
    design = np.c_[kernel, np.ones(45)]
    penalty = np.pad(0.3 * (kernel + 1e-4 * np.eye(45)), (0, 1))
    expected = []
    for row in range(45):
        others = np.delete(design, row, 0)
        targets = np.delete(np.eye(3)[y], row, 0)
        fit = np.linalg.solve(others.T @ others + penalty, others.T @ targets)
        expected.append(design[row] @ fit)
    assert found == pytest.approx(np.array(expected), abs=1e-6)


def test_rows_outside_the_ridge_s_sample_are_scored_too():
    X, y, truth = blobs(flips=0.1)
    dataset = dataset_of(X, y, CpuBackend())
    ridge = ridge_of(dataset, replace(SETTINGS, sample_rows=100, basis_rows=30))
    predicted = dataset.target.code_by_label[
        ridge.predict_left_out(CpuBackend(), np.arange(900)).argmax(axis=1)
    ]
    assert (predicted[dataset.space.pattern] == truth).mean() > 0.99


@pytest.mark.parametrize("searched", [90, 50])
def test_neighbours_count_by_their_rank(backend, searched):
    X, y, _ = blobs(90, gap=2)
    with backend.active():
        dataset = dataset_of(X, y, backend)
        found = to_host(scores_of(dataset, replace(SETTINGS, searched_rows=searched)).scores[0])
    X = X[dataset.space.copies.first_rows]
    y = dataset.labels
    nearest = (cdist(X, X) + 1e9 * np.eye(90))[:, :searched].argsort(axis=1)
    weights = {1: 0.1, 2: 0.1, 4: 0.2, 8: 0.2, 16: 0.2, 30: 0.2}
    expected = sum(w * np.eye(3)[y[nearest[:, :k]]].mean(axis=1) for k, w in weights.items())
    assert np.exp(found.T) - SETTINGS.vote_smoothing == pytest.approx(expected, abs=1e-6)


def test_with_many_classes_each_row_keeps_its_likeliest(backend):
    X, y, _ = blobs(120, classes=8, gap=4, columns=8)
    with backend.active():
        dataset = dataset_of(X, y, backend)
        whole = to_host(scores_of(dataset, SETTINGS).scores)
        scores, candidates = map(to_host, scores_of(dataset, replace(SETTINGS, max_candidates=4)))
    likeliest = np.sort(np.argsort(-np.exp(whole).sum(axis=0), axis=0)[:2], axis=0)
    assert (candidates[:, None] == likeliest).any(axis=0).all()
    assert scores[:, :-1] == pytest.approx(np.take_along_axis(whole, candidates[None, :-1], 1))
    assert (candidates[-1] == 8).all()


def test_anchors_are_the_most_confident_rows():
    confidences = np.linspace(0.51, 0.9, 100)
    labels = ((np.arange(100) % 10 == 0) | (confidences < 0.7)).astype(int)
    sample = PredictedSample(
        labels, np.ones(100), sparse.csr_array(np.c_[confidences, 1 - confidences])
    )
    assert count_anchors(sample, SETTINGS).tolist() == [[36, 4], [0, 0]]


def test_the_noise_matrix_follows_many_anchors_and_smooths_few():
    many = estimate_noise_matrix(np.array([[8000, 2000], [0, 9000.0]]), SETTINGS)
    assert many[:, 1] == pytest.approx([0.2, 1], abs=0.002)
    few = estimate_noise_matrix(np.array([[90, 5, 5], [5, 90, 5], [0, 0, 3.0]]), SETTINGS)
    assert few[2] == pytest.approx([0.05, 0.05, 0.9], abs=0.01)


@pytest.mark.parametrize("shape", [0.1, 0.5, 2])
def test_the_flagging_threshold_gives_the_best_f1(shape):
    rng = np.random.default_rng(0)
    probabilities = rng.beta(shape, 2, 20_000)
    wrong = rng.random(20_000) < probabilities
    threshold = flagging_threshold(probabilities, np.ones(20_000), 0.0)
    best = max(f1_score(wrong, probabilities > cut) for cut in np.linspace(0.05, 0.95, 19))
    assert f1_score(wrong, probabilities > threshold) > best - 0.01


def test_checks_give_an_interval_that_holds_the_true_rate():
    """The flagged rows and a few others are checked, as on a review sheet."""
    rng = np.random.default_rng(0)
    held = []
    for _ in range(40):
        predicted = rng.beta(0.2, 1.5, 2000)
        hit = rng.uniform(0.6, 1)
        miss = rng.uniform(0, 0.15)
        true = hit * predicted + miss * (1 - predicted)
        checked = (predicted > 0.5) | (rng.random(2000) < 0.05)
        correction = Correction.fit(
            predicted[checked], (rng.random(2000) < true)[checked], SETTINGS
        )
        low, high = correction.interval(predicted[~checked].mean())
        held.append(low <= true[~checked].mean() <= high < low + 0.2)
    assert np.mean(held) >= 0.85
