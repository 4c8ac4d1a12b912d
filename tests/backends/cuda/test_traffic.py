"""Budgets on what a call asks of the device: a launch has a fixed cost, and a download waits."""

import numpy as np
import pytest

import gpucx
from gpucx.backends import CudaBackend
from gpucx.complexity import profile
from gpucx.filters import ENN
from gpucx.selection import DCBFS
from gpucx.svm import SVC
from tests.backends.cuda.test_gram import duals, make_gram

pytestmark = pytest.mark.emulated

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X = rng.normal(size=(60, 6)) + y[:, None]

CALLS = {
    "pairwise_distances": (lambda **on: gpucx.pairwise_distances(X, **on), 2, 1),
    "grpf_kernel": (lambda **on: gpucx.grpf_kernel(X, d=2, r=1, sigma=1, **on), 2, 1),
    "kneighbors": (lambda **on: gpucx.kneighbors(X, 5, **on), 9, 4),
    "minimum_spanning_tree": (lambda **on: gpucx.minimum_spanning_tree(X, **on), 14, 7),
    "su_matrix": (lambda **on: gpucx.su_matrix(X > 1, **on), 15, 3),
    "ENN": (lambda **on: ENN(**on).fit(X, y), 9, 4),
    "profile": (lambda **on: profile(X, y, measures=["N1", "N2", "N3", "T1"], **on), 28, 12),
    "DCBFS": (lambda **on: DCBFS(**on).fit(X, y), 45, 12),
    "SVC": (lambda **on: SVC(**on).fit(X, y), 8, 3),
}


@pytest.mark.parametrize("name", CALLS)
def test_launches_and_downloads(emulator, name):
    call, launches, downloads = CALLS[name]
    backend = CudaBackend()
    emulator.launches.clear()
    emulator.downloads.clear()
    call(backend=backend)
    assert 0 < len(emulator.launches) <= launches
    assert len(emulator.downloads) <= downloads


def test_a_matrix_of_device_rows_stays_on_the_device(emulator):
    rows = CudaBackend().asarray(X)
    gpucx.pairwise_distances(rows)
    assert max(emulator.downloads) <= 32  # the probe, and the input's range


def test_a_round_of_the_svm_moves_a_few_numbers_whatever_its_size(emulator):
    gram = make_gram(CudaBackend(), X, "dot")[1]
    rounds = gram.rounds(duals([2500], len(X)))
    emulator.launches.clear()
    emulator.downloads.clear()
    emulator.uploads.clear()
    rounds.advance(np.array([1e-3]), 5)
    assert len(emulator.launches) <= 8
    assert (emulator.downloads, sum(emulator.uploads)) == ([32], 16)
