"""The SVM's primitives: combinations of kernel rows, and rounds with their state on the device."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucx.backends import CpuBackend, CudaBackend
from gpucx.backends.arrays import offsets_from_counts
from gpucx.backends.duals import Combinations, Variables
from gpucx.backends.formulas import DOT, Formula, Grpf
from gpucx.svm import SVC
from tests import oracles

GRPF = Formula.grpf(Grpf(2, 1.5, 1.3))
NAMES = ["stored", "grpf", "dot"]


def make_gram(backend, X, name):
    exact = X.astype(np.float64)
    K = exact @ exact.T if name == "dot" else oracles.grpf(exact, exact, 2, 1.5, 1.3)
    if name == "stored":
        return K, backend.gram(K.astype(X.dtype), None)
    return K, backend.gram(X, DOT if name == "dot" else GRPF)


def duals(sizes, rows):
    rng, total = np.random.default_rng(2), sum(sizes)
    signs = np.resize([1.0, -1.0], total)
    bounds = signs * rng.choice([0.3, 2.0, np.inf], total)
    box = np.minimum(bounds, 0), np.maximum(bounds, 0)
    gradient, ridge = signs + rng.normal(size=total) / 9, np.where(np.isinf(bounds), 0.5, 0.01)
    picks = rng.integers(rows, size=total)
    return Variables(offsets_from_counts(sizes), picks, np.zeros(total), gradient, *box, ridge)


def advanced(gram, start, tolerances, max_steps, count=1):
    variables = deepcopy(start)
    under_way = gram.rounds(variables)
    surveys = [under_way.advance(np.array(tolerances), max_steps) for _ in range(count)]
    under_way.finish()
    return variables, surveys[-1]


def true_gradient(K, start, beta):
    own = [slice(*ends) for ends in pairwise(start.offsets)]
    sums = [K[np.ix_(start.rows[at], start.rows[at])] @ beta[at] for at in own]
    return start.gradient - np.concatenate(sums) - start.ridge * beta


@pytest.mark.parametrize(("budget", "dtype"), [(None, "f8"), (1, "f8"), (None, "f4")])
@pytest.mark.parametrize("name", NAMES)
def test_combinations_of_ragged_and_empty_problems(cuda, name, budget, dtype):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 5)).astype(dtype)
    K, gram = make_gram(CudaBackend(memory_budget=budget), X, name)
    sources, targets = (
        offsets_from_counts([0, 3, 140, 0, 7, 1, 0]),
        offsets_from_counts([2, 70, 65, 3, 0, 1, 0]),
    )
    picks, weights = rng.integers(50, size=151), rng.normal(size=151)
    wanted = Combinations(sources, picks, weights, targets, rng.integers(50, size=141))
    expected = [
        weights[slice(*own)] @ K[picks[slice(*own)]][:, wanted.targets[slice(*at)]]
        for own, at in zip(pairwise(sources), pairwise(targets), strict=True)
    ]
    error = 1e-11 if dtype == "f8" else 3e-5
    assert_allclose(gram.combine(wanted), np.concatenate(expected), atol=error)


@pytest.mark.parametrize(
    ("name", "sizes", "budget"),
    [
        ("stored", [1, 2, 1024, 129], None),
        ("grpf", [1, 2, 70, 33, 150], None),
        ("dot", [40, 2, 190], 1),
    ],
)
def test_a_round_on_small_problems_is_its_cpu_twins(cuda, name, sizes, budget):
    X, start = oracles.awkward("normal", 200, 5), duals(sizes, 200)
    tolerances = [np.inf if size in (33, 40) else 1e-3 for size in sizes]
    gram = make_gram(CudaBackend(memory_budget=budget), X, name)[1]
    twin = make_gram(CpuBackend(), X, "stored" if name == "grpf" else name)[1]
    twin.block_size = max(twin.block_size, *sizes)
    (found, survey), (expected, same) = (advanced(g, start, tolerances, 25) for g in (gram, twin))
    assert_array_equal(survey.steps, same.steps)
    assert survey.moved == same.moved
    assert_allclose([found.beta, found.gradient], [expected.beta, expected.gradient], atol=1e-9)
    assert_allclose(survey.gaps, same.gaps, atol=1e-9)


def test_smo_reaches_the_optimum_and_lands_on_bounds(cuda):
    K, gram = make_gram(cuda, oracles.awkward("normal", 60, 3), "stored")
    start = duals([60], 60)
    beta = advanced(gram, start, [1e-8], 10**4)[0].beta
    gradient = true_gradient(K, start, beta)
    assert gradient[beta < start.upper].max() - gradient[beta > start.lower].min() < 1.1e-8
    assert_array_equal(beta, np.clip(beta, start.lower, start.upper))
    assert abs(beta.sum()) < 1e-12


@pytest.mark.parametrize(("name", "dtype"), [("stored", "f8"), ("stored", "f4"), ("grpf", "f4")])
def test_rounds_on_a_large_problem_keep_its_gradient_and_survey_true(backend, name, dtype):
    K, gram = make_gram(backend, oracles.awkward("normal", 300, 3).astype(dtype), name)
    start = duals([20, 1100], 300)
    found, survey = advanced(gram, start, [1e-3, 1e-3], 30, count=2)
    error = 1e-11 if dtype == "f8" else 1e-5
    assert_allclose(found.gradient, true_gradient(K, start, found.beta), atol=error)
    extremes = found.extremes()
    assert_array_equal(survey.gaps, extremes.gaps)
    assert_array_equal(survey.movable, np.add.reduceat(found.movable(extremes) * 1, [0, 20]))
    # The worst offenders were in the first working set.
    assert found.beta[20 + start.extremes().rising[20:].argmax()] > 0


def test_one_launch_takes_a_bounded_number_of_steps(cuda, change_settings):
    change_settings(max_smo_steps=7)
    gram = make_gram(cuda, oracles.awkward("normal", 60, 3), "stored")[1]
    assert advanced(gram, duals([60], 60), [1e-8], 10**5)[1].steps.tolist() == [7]


@pytest.mark.emulated
def test_the_matrix_is_stored_once_that_pays(emulator, change_settings):
    change_settings(stored_value_cost=1)
    K, gram = make_gram(CudaBackend(), oracles.awkward("normal", 40, 3), "grpf")
    start = duals([60], 40)
    found = advanced(gram, start, [1e-3], 20, count=2)[0]
    added = [name.partition("<")[0] for name in emulator.launches if name.startswith("add_")]
    assert added == ["add_computed", "add_stored"]
    assert_allclose(found.gradient, true_gradient(K, start, found.beta), atol=1e-11)


@pytest.mark.emulated
def test_many_classes_stay_within_the_budget(emulator):
    y = np.arange(240) % 12
    SVC(backend=CudaBackend(memory_budget=10**5), max_iter=10**4).fit(
        y[:, None] + np.random.default_rng(0).random((240, 1)), y
    )
    assert emulator.peak <= 10**5


def test_a_fit_past_one_working_set_matches_the_cpus(cuda):
    rng = np.random.default_rng(0)
    y = np.arange(1200) % 2
    X = rng.normal(size=(1200, 2)) + 3 * y[:, None]
    ours, theirs = (SVC(kernel="rbf", backend=on).fit(X, y) for on in (cuda, "cpu"))
    assert_allclose(ours.decision_function(X[:40]), theirs.decision_function(X[:40]), atol=5e-3)
