"""The float16 screen: its answers, its bound, and the test that each card must pass."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpucx.backends import CudaBackend
from gpucx.backends.cuda import launch, neighbors, tensor
from gpucx.backends.cuda.index import CudaIndex
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cuda.test_searches import FEW, assert_nearest, shortlists


@pytest.fixture(autouse=True)
def every_search_is_large(change_settings):
    change_settings(min_tensor_multiply_adds=0)


@pytest.fixture
def plant(monkeypatch):
    """Change the source of the tensor-core kernels."""
    source = launch.Kernel.source.fget

    def forget():
        launch.compile_kernel.cache_clear()
        tensor.run_self_test.cache_clear()

    def change(old, new):
        assert old in source(tensor.PACK_FLOAT16)
        altered = property(
            lambda self: source(self).replace(old, new if self.file == "tensor.cu" else old)
        )
        monkeypatch.setattr(launch.Kernel, "source", altered)
        forget()

    yield change
    forget()


@pytest.mark.parametrize("columns", tensor.TESTED_WIDTHS)
def test_a_sound_card_passes(cuda, columns):
    assert tensor.tensor_core_problem(cuda.card, columns) is None


@pytest.mark.parametrize("kind", oracles.KINDS)
def test_every_kind_of_data_is_searched_exactly(cuda, kind):
    X = oracles.awkward(kind, 390, 9)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, FEW, 4)


@pytest.mark.parametrize("seed", range(10))
def test_random_searches(cuda, seed):
    rng, columns = np.random.default_rng(seed), [1, 16, 17, 33, 64, 65, 130, 3, 30, 70][seed]
    rows = rng.choice([127, 129, 600])
    X = oracles.awkward(rng.choice(oracles.KINDS), rows, columns, seed)
    members, groups = rng.integers(rows, size=rng.choice([1, 70])), rng.integers(4, size=rows)
    mask = [None, *(GroupMask(groups, groups[members], same) for same in (True, False))][seed % 3]
    queries = Queries(members, mask=mask) if seed % 2 else Queries(None, X[members] * 1.01, mask)
    card = replace(cuda.card, memory_limit=rng.choice([10**6, 10**9]))
    k, total = rng.choice([1, 5, 40]), oracles.visible_sums(X, queries, EUCLIDEAN)
    limits = np.sort(total)[np.arange(len(total)), rng.choice([0, k // 2, -1], len(total))]
    expected = oracles.nearest(np.where(total > limits[:, None], np.inf, total), k)
    assert_array_equal(CudaIndex(card, X, EUCLIDEAN).nearest(queries, k, limits), expected)


def test_more_queries_than_a_tile(cuda):
    X = oracles.awkward("normal", 100, 3)
    queries = Queries(points=oracles.awkward("normal", 530, 3, seed=1))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 2)


def test_rows_that_float16_cannot_tell_apart(cuda):
    """Rounding reorders these, so only the roundoff in the bound keeps the answer exact."""
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(300, 2)), 2 + rng.normal(size=(100, 2)) * 3e-3]
    assert_nearest(cuda.index(X, EUCLIDEAN), X, Queries(np.arange(300, 340)), 3)


def test_queries_past_the_range_of_float16(cuda):
    X = oracles.awkward("normal", 200, 4)
    queries = Queries(points=X[:4] * np.array([[1e-60], [1e3], [1e12], [1e100]]))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 3)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("kind", "metric", "capability", "expected"),
    [
        ("normal", EUCLIDEAN, 75, ["shortlist_float16"]),
        ("outlier", EUCLIDEAN, 90, ["shortlist_float16"]),
        ("equal", EUCLIDEAN, 90, ["shortlist_float16", "shortlist_float16", "shortlist"]),
        ("normal", EUCLIDEAN, 70, ["shortlist"]),
        ("normal", MANHATTAN, 90, ["shortlist"]),
    ],
)
def test_what_it_cannot_take_goes_to_float32(emulator, kind, metric, capability, expected):
    X, card = oracles.awkward(kind, 300, 8), replace(CudaBackend().card, capability=capability)
    tensor.tensor_core_problem(card, 8)
    emulator.launches.clear()
    assert_nearest(CudaIndex(card, X, metric), X, Queries(np.arange(50, 55)), 3, metric)
    assert [name.partition("<")[0] for name in shortlists(emulator)] == expected


SWAPPED = "fetched[i].at[half],", "fetched[i].at[half ^ 1],"
COARSE = "using Fragment =", "#undef MMA_GUARD_BITS\n#define MMA_GUARD_BITS -4\nusing Fragment ="


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("fault", "reason"), [(SWAPPED, "wrong results"), (COARSE, "less precise")]
)
def test_a_faulty_card_is_caught_and_served_by_float32(emulator, plant, fault, reason):
    plant(*fault)
    X, backend = oracles.awkward("normal", 300, 8), CudaBackend()
    assert reason in tensor.tensor_core_problem(backend.card, 8)
    emulator.launches.clear()
    assert_nearest(backend.index(X, EUCLIDEAN), X, FEW, 3)
    assert shortlists(emulator) == ["shortlist<float, NegatedProducts>"]


def test_a_kernel_that_does_not_compile_is_switched_off(cuda, plant, monkeypatch):
    def refuse(_kernel):
        raise cuda.xp.cuda.compiler.CompileException("no such instruction", "", "", (), "nvrtc")

    plant("mma.sync", "mma.sync")  # forget any earlier self-test
    with monkeypatch.context() as patch:
        patch.setattr(launch, "compile_kernel", refuse)
        assert "no such instruction" in cuda.features()["tensor cores"]


@pytest.mark.parametrize(
    ("name", "has"), [("GeForce GTX 1660", False), ("T600", False), ("Tesla T4", True)]
)
def test_turing_cards_without_tensor_cores(cuda, monkeypatch, name, has):
    monkeypatch.setattr(tensor, "run_self_test", lambda *_: None)
    assert (
        tensor.tensor_core_problem(replace(cuda.card, name=name, capability=75), 8) is None
    ) == has


def test_a_layout_bug_would_give_wrong_answers_unless_caught(cuda, plant, monkeypatch):
    plant(*SWAPPED)
    assert "wrong results" in tensor.tensor_core_problem(cuda.card, 8)
    monkeypatch.setattr(neighbors, "tensor_core_problem", lambda *_: None)
    X = oracles.awkward("normal", 300, 8)
    with pytest.raises(AssertionError):
        assert_nearest(cuda.index(X, EUCLIDEAN), X, Queries(np.arange(30)), 3)
