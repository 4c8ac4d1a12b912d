"""Sparse text: DCBFS never makes it dense, and other methods check for room first."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpucx
from gpucx.backends import CpuBackend
from gpucx.filters import EF, ENN, NCNEdit
from gpucx.selection import DCBFS, ReliefF, bayes_error
from gpucx.svm import SVC, TunedSVC


def peak_of(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_dcbfs_on_a_large_vocabulary():
    rng = np.random.default_rng(0)
    rows = 20_000
    words = 50_000
    cells = np.repeat(np.arange(rows), 30), (words * rng.random(30 * rows) ** 3).astype(int)
    X = sparse.coo_array((np.ones(30 * rows), cells), (rows, words))
    y = X.tocsc()[:, [3, 10, 50]].sum(axis=1) > 0
    DCBFS().fit(np.eye(40)[:, :2], np.arange(40) < 1)
    selector, peak = peak_of(lambda: DCBFS().fit(X, y))
    assert selector.selected_[:3].tolist() == [3, 10, 50]
    assert peak < 2e8


@pytest.mark.parametrize("seed", range(8))
def test_dcbfs_reads_negative_missing_and_stored_zero_entries(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=200)
    X = (rng.normal(size=(200, 12)) + y[:, None] - 1).round(seed % 2)
    X[rng.random(X.shape) < rng.random(12)] = 0
    X[rng.random(X.shape) < 0.03] = np.nan
    stored = sparse.csr_array(np.where(X == 1, 7, X))
    stored.data[stored.data == 7] = 0
    found, expected = (DCBFS().fit(table, y) for table in (stored, stored.toarray()))
    assert np.array_equal(found.relevance_, expected.relevance_)
    assert np.array_equal(found.tree_weights_, expected.tree_weights_)


METHODS = {
    **{
        kind.__name__: lambda X, y, backend, kind=kind: kind(backend=backend).fit(X, y)
        for kind in (ENN, NCNEdit, EF, ReliefF, SVC, TunedSVC)
    },
    **{job.__name__: job for job in (gpucx.complexity.profile, bayes_error, gpucx.analyze)},
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", METHODS)
def test_what_the_default_budget_accepts_fits_the_machine(name):
    """That budget is half the memory. A table that is refused is not made dense first."""
    X = sparse.random_array((300, 3000), density=0.02, random_state=0)
    y = np.arange(300) % 2
    METHODS[name](X, y, backend="cpu")  # compiling would count too

    def within(budget):
        try:
            return METHODS[name](X, y, backend=CpuBackend(2, budget))
        except gpucx.MemoryBudgetError:
            return None

    for copies in range(1, 30):
        result, peak = peak_of(lambda copies=copies: within(copies * 8 * 300 * 3000))
        assert peak <= (0.5 if result is None else 2 * copies) * 8 * 300 * 3000
        if result is not None:
            return
    pytest.fail("never accepted")
