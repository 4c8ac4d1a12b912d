"""The backend among its user's devices, streams, threads and arrays."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gpucx
from gpucx.backends import CudaBackend
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.errors import BackendUnavailableError
from gpucx.filters import ENN
from tests.emulator import device

X = np.random.default_rng(0).normal(size=(20, 3))


def assert_finds_neighbours(backend, rows=X):
    expected = gpucx.kneighbors(rows, 2, backend="cpu")
    assert_array_equal(gpucx.kneighbors(rows, 2, backend=backend), expected)


@pytest.mark.parametrize(
    "settings",
    [{"device": -1}, {"device": "0"}, *({"memory_budget": bad} for bad in (0, np.nan, "1GB"))],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        CudaBackend(**settings)


def test_it_survives_pickling_and_cloning(cuda):
    backend = CudaBackend(device=0, memory_budget=1e8)
    for copy in (pickle.loads(pickle.dumps(backend)), clone(ENN(backend=backend)).backend):
        assert repr(copy) == "CudaBackend(device=0, memory_budget=100000000)"
        assert_finds_neighbours(copy)


@pytest.mark.emulated
def test_a_pickle_loads_where_there_is_no_gpu():
    with device.plugged_in():
        saved = pickle.dumps(CudaBackend())
    loaded = pickle.loads(saved)
    with pytest.raises(BackendUnavailableError):
        gpucx.kneighbors(X, 2, backend=loaded)


def test_threads_each_on_their_own_stream(cuda):
    def search(rows):
        with cuda.xp.cuda.Stream(non_blocking=True) as stream:
            assert_finds_neighbours(cuda, rows)
            return cuda.xp.cuda.get_current_stream() is stream

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(search, [X + shift * X**2 for shift in range(4)]))


@pytest.mark.emulated
def test_work_goes_to_the_chosen_device_and_the_current_one_is_restored(emulator):
    second = CudaBackend(device=1)
    on_first = CudaBackend().asarray(X)
    assert second.pairwise(on_first, None, EUCLIDEAN.formula).device.id == 1
    assert emulator.current == 0
    found = gpucx.kneighbors(on_first, 2, backend=second)[1]
    assert_array_equal(found.get(), gpucx.kneighbors(X, 2, backend="cpu")[1])
    with second.xp.cuda.Device(1):
        assert CudaBackend().asarray(X).device.id == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda X, **options: gpucx.pairwise_distances(X, **options),
        lambda X, **options: gpucx.grpf_kernel(X, X[:3], d=2, r=1.5, sigma=2.0, **options),
        lambda X, **options: gpucx.kneighbors(X, 2, queries=X[:3], **options)[1],
        lambda X, **options: gpucx.minimum_spanning_tree(X, **options)[1],
        lambda X, **options: gpucx.su_matrix(X > 0, **options),
    ],
    ids=["distances", "kernel", "neighbours", "tree", "uncertainty"],
)
def test_cupy_in_gives_cupy_out_and_numpy_in_gives_numpy_out(cuda, call):
    expected, given = call(X, backend="cpu"), cuda.asarray(X)
    from_device, from_host = call(given), call(X, backend=cuda)
    assert (type(from_device), type(from_host)) == (cuda.xp.ndarray, np.ndarray)
    assert_allclose([from_device.get(), from_host], [expected, expected], rtol=1e-12)
    assert_array_equal(given.get(), X)


def test_map_moves_shared_arrays_to_the_device(cuda):
    def job(backend, task, rows, label):
        return task, isinstance(rows, backend.xp.ndarray), label

    assert list(cuda.map(job, [1, 2], X, "a", description="")) == [(1, True, "a"), (2, True, "a")]


@pytest.mark.emulated
def test_the_default_budget_follows_free_memory(emulator):
    backend = CudaBackend()
    emulator.capacity = 10**9
    held = backend.xp.empty(10**6)
    assert backend.memory_budget == 0.8 * (10**9 - held.nbytes)
    assert backend.release_memory() == 0  # the emulator bypasses the pool
    assert backend.describe() == "Emulated GPU, 1 GB, 2 multiprocessors"
