"""The helper process that precompiling.py starts, to compile loops before a command needs them.

Each function calls one operation of the CPU backend on a little random data. Only the arguments'
types matter, and the results are thrown away: Numba compiles the loops and caches them on disk.
"""

import sys

import numpy as np

from gpucx.backends import CpuBackend
from gpucx.backends.duals import Variables
from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Queries
from gpucx.backends.types import Floats


def _peel_overlap(backend: CpuBackend, rows: Floats) -> None:
    """The loop of the complexity measure F4, on one pair of classes."""
    backend.peel_overlap(rows.T[None].copy(), np.array([len(rows) // 2]))


def _count_within(backend: CpuBackend, rows: Floats) -> None:
    radii = np.ones(len(rows))
    backend.index(rows, EUCLIDEAN).count_within(Queries(points=rows), radii, radii)


def _find_neighbors(backend: CpuBackend, rows: Floats) -> None:
    backend.index(rows, EUCLIDEAN).nearest(Queries(np.arange(len(rows))), 5)


def _solve_svm(backend: CpuBackend, rows: Floats) -> None:
    """A few rounds of the SVM solver, on one problem with alternating labels and C = 1."""
    signs = np.resize([1.0, -1.0], len(rows))
    offsets = np.array([0, len(rows)])
    bounds = np.minimum(signs, 0), np.maximum(signs, 0)
    variables = Variables(offsets, np.arange(len(rows)), 0 * signs, signs, *bounds, 0 * signs)
    backend.gram(rows, Formula.grpf(Grpf(0, 2, 1))).rounds(variables).advance(np.ones(1), 10)


def _count_pairs(backend: CpuBackend, rows: Floats) -> None:
    """The contingency tables of all pairs of columns."""
    backend.contingency_sums((rows > 0).astype(np.uint8), None, np.arange(len(rows) + 1))


def _discretise(backend: CpuBackend, rows: Floats) -> None:
    """Cutting one column into bins."""
    from gpucx.information.cuts import Cutter

    cutter = Cutter(np.array([len(rows)]))
    values = np.sort(rows[:, 0])
    cutter.contingency_sums(values, cutter.cuts(values, False), np.arange(len(rows) + 1))


# In the order in which `analyze` needs them. The k-d tree search is not listed, because the command
# reaches it before a helper could.
WARM_UPS = _find_neighbors, _discretise, _solve_svm, _peel_overlap, _count_pairs, _count_within


def warm_up(helper_index: int, n_helpers: int) -> None:
    """Run this helper's share of the calls."""
    rows = np.random.default_rng(0).normal(size=(1000, 32))
    for call in WARM_UPS[helper_index::n_helpers]:
        call(CpuBackend(1), rows)


if __name__ == "__main__":
    warm_up(*map(int, sys.argv[1:]))
