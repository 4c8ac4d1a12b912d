"""A helper process of `precompiling`: it calls every so many of the primitives on a few rows."""

import sys

import numpy as np

from gpucx.backends import CpuBackend
from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Floats, Queries
from gpucx.backends.variables import Variables


def _peel(backend: CpuBackend, rows: Floats) -> None:
    backend.peel_overlap(rows.T[None].copy(), np.array([len(rows) // 2]))


def _count_within(backend: CpuBackend, rows: Floats) -> None:
    radii = np.ones(len(rows))
    backend.index(rows, EUCLIDEAN).count_within(Queries(points=rows), radii, radii)


def _screen(backend: CpuBackend, rows: Floats) -> None:
    backend.index(rows, EUCLIDEAN).nearest(Queries(np.arange(len(rows))), 5)


def _solve(backend: CpuBackend, rows: Floats) -> None:
    signs, everyone = np.resize([1.0, -1.0], len(rows)), np.arange(len(rows))
    bounds = np.minimum(signs, 0), np.maximum(signs, 0)
    variables = Variables(np.array([0, len(rows)]), everyone, 0 * signs, signs, *bounds, 0 * signs)
    backend.gram(rows, Formula.grpf(Grpf(0, 2, 1))).rounds(variables).advance(np.ones(1), 10)


def _correlate(backend: CpuBackend, rows: Floats) -> None:
    backend.contingency_sums((rows > 0).astype(np.uint8), None, np.arange(len(rows) + 1))


def _cut(backend: CpuBackend, rows: Floats) -> None:
    from gpucx.information.cuts import Cutter

    cutter, values = Cutter(np.array([len(rows)])), np.sort(rows[:, 0])
    cutter.contingency_sums(values, cutter.cuts(values, False), np.arange(len(rows) + 1))


# In the order in which `analyze` needs them. It gets to the search tree before any helper could.
REHEARSALS = _screen, _cut, _solve, _peel, _correlate, _count_within


def rehearse(first: int, step: int) -> None:
    rows = np.random.default_rng(0).normal(size=(1000, 32))
    for rehearsal in REHEARSALS[first::step]:
        rehearsal(CpuBackend(1), rows)


if __name__ == "__main__":
    rehearse(*map(int, sys.argv[1:]))
