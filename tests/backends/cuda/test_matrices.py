"""Matrices in blocks, each contingency route, and the solver's kernels across their tile edges."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpucx.backends import CpuBackend, CudaBackend
from gpucx.backends.arrays import offsets_of
from gpucx.backends.cuda import contingency
from gpucx.backends.formulas import DOT, Formula, Grpf
from gpucx.backends.metrics import MANHATTAN
from gpucx.backends.protocol import Combinations, WorkingSets
from tests import oracles

TERMS = [(0, 2.0, 1.5), (3, 1.0, 2.0), (40, 0.5, 1.0), (1.5, 1.7, 3.0)]
GRPF = Formula.grpf(*(Grpf(*term, weight=0.25) for term in TERMS))
FORMULAS = {
    "grpf": (GRPF, lambda A, B: sum(oracles.grpf(A, B, *term) for term in TERMS) / 4),
    "dot": (DOT, lambda A, B: A @ B.T),
    "manhattan": (MANHATTAN.formula, lambda A, B: oracles.sums(A, B, MANHATTAN)),
}


@pytest.mark.parametrize("budget", [None, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FORMULAS)
def test_pairwise_whole_and_in_blocks(cuda, name, dtype, budget):
    (formula, oracle), backend = FORMULAS[name], CudaBackend(memory_budget=budget)
    A = oracles.awkward("normal", 195, 9).astype(dtype)
    expected, tolerance = oracle(*[A.astype(float)] * 2), 100 * np.finfo(dtype).eps
    square, strip = (backend.pairwise(A, B, formula).get() for B in (None, A[:130]))
    assert_allclose(square, expected, rtol=tolerance, atol=tolerance)
    assert_array_equal(square, square.T)
    assert_array_equal(strip, square[:, :130])


@pytest.mark.parametrize("budget", [None, 4e5])
@pytest.mark.parametrize(
    ("planes", "bins", "dtype"),
    [
        (True, [1, 2, 3, 17, 5] * 6, np.uint8),
        (True, [2, 130, 3], np.int32),
        (False, [1, 4, 256, 90, 92], np.uint8),
        (False, [300, 2, 300, 27, 28], np.int32),
    ],
)
def test_each_contingency_route(cuda, monkeypatch, planes, bins, dtype, budget):
    monkeypatch.setattr(contingency, "_plane_cost", lambda *_: 1 if planes else np.inf)
    rng = np.random.default_rng(0)
    A = rng.integers(bins, size=(300, len(bins))).astype(dtype)
    A[0] = np.subtract(bins, 1)
    values = np.r_[0, rng.integers(-(2**50), 2**50, 300)]
    keys = A.T.astype(np.int64)
    expected = np.array(
        [[values[np.unique(a * 300 + b, return_counts=True)[1]].sum() for b in keys] for a in keys]
    )
    backend = CudaBackend(memory_budget=budget and budget * len(bins) / 30)
    assert_array_equal(backend.contingency_sums(A, None, values).get(), expected)
    B = A[:, 1:3].astype(np.int32, order="C")
    assert_array_equal(backend.contingency_sums(A, B, values).get(), expected[:, 1:3])


def make_gram(backend, X, name):
    formula, oracle = FORMULAS["grpf" if name == "stored" else name]
    K = oracle(X, X)
    return K, backend.gram(K, None) if name == "stored" else backend.gram(X, formula)


@pytest.mark.parametrize("budget", [None, 1])
@pytest.mark.parametrize("name", ["stored", *FORMULAS])
def test_combinations_of_ragged_and_empty_problems(cuda, name, budget):
    rng = np.random.default_rng(1)
    K, gram = make_gram(CudaBackend(memory_budget=budget), rng.normal(size=(50, 5)), name)
    sources, targets = offsets_of([0, 3, 140, 0, 7, 1, 0]), offsets_of([2, 70, 65, 3, 0, 1, 0])
    wanted = Combinations(
        sources,
        rng.integers(50, size=151),
        rng.normal(size=151),
        targets,
        rng.integers(50, size=141),
    )
    expected = [
        wanted.weights[slice(*own)] @ K[wanted.sources[slice(*own)]][:, wanted.targets[slice(*at)]]
        for own, at in zip(pairwise(sources), pairwise(targets), strict=True)
    ]
    assert_allclose(gram.combine(wanted), np.concatenate(expected), atol=1e-11)


def working_sets(sizes, rows, max_steps):
    rng, total = np.random.default_rng(2), sum(sizes)
    signs = np.resize([1.0, -1.0], total)
    bounds = signs * rng.choice([0.3, 2.0, np.inf], total)
    box = np.minimum(bounds, 0), np.maximum(bounds, 0)
    gradient, ridge = signs + rng.normal(size=total) / 9, np.where(np.isinf(bounds), 0.5, 0.01)
    picks, tolerances = rng.integers(rows, size=total), np.full(len(sizes), 1e-3)
    return WorkingSets(
        offsets_of(sizes), picks, np.zeros(total), gradient, *box, ridge, tolerances, max_steps
    )


@pytest.mark.parametrize(
    ("name", "sizes", "budget"),
    [
        ("stored", [1, 2, 1024, 129], None),
        ("grpf", [1, 2, 70, 33, 150], None),
        ("dot", [40, 2, 90], 1),
    ],
)
def test_smo_takes_the_same_steps_as_its_cpu_twin(cuda, name, sizes, budget):
    X, sets = oracles.awkward("normal", 200, 5), working_sets(sizes, 200, max_steps=25)
    beta, steps = make_gram(CudaBackend(memory_budget=budget), X, name)[1].solve(sets)
    twin = make_gram(CpuBackend(), X, "stored" if name == "grpf" else name)[1]
    twin.block_size = max(twin.block_size, *sizes)
    expected_beta, expected_steps = twin.solve(sets)
    assert_array_equal(steps, expected_steps)
    assert_allclose(beta, expected_beta, atol=1e-9)


def test_smo_reaches_the_optimum_and_lands_on_bounds(cuda):
    K, gram = make_gram(cuda, oracles.awkward("normal", 60, 3), "stored")
    sets = replace(working_sets([60], 60, max_steps=10**4), tolerances=np.array([1e-8]))
    beta, _ = gram.solve(sets)
    gradient = sets.gradient - K[sets.rows][:, sets.rows] @ beta - sets.ridge * beta
    assert gradient[beta < sets.upper].max() - gradient[beta > sets.lower].min() < 1.1e-8
    assert_array_equal(beta, np.clip(beta, sets.lower, sets.upper))
    assert abs(beta.sum()) < 1e-12
