"""Searches that skip panels by their boxes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpucx.backends import CudaBackend
from gpucx.backends.cuda.search import IndexedRows
from gpucx.backends.cuda.tree import Tree
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cuda.test_searches import FEW, METRICS, assert_nearest, assert_within


@pytest.fixture(autouse=True)
def every_search_is_pruned(change_settings):
    change_settings(min_tree_rows=0, min_tree_queries=0)


@pytest.fixture
def plans(monkeypatch):
    """The visits that searches plan, in turn."""
    planned, plan = [], Tree.plan_within
    monkeypatch.setattr(Tree, "plan_within", lambda *a: planned.append(plan(*a)) or planned[-1])
    return planned


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", oracles.KINDS)
def test_every_kind_of_data_is_searched_exactly(cuda, kind, metric):
    X = oracles.awkward(kind, 600, 2)
    assert_nearest(cuda.index(X, metric), X, FEW, 4, metric)
    assert_within(cuda.index(X, metric), X, FEW, metric, rank=7)


@pytest.mark.parametrize("seed", range(8))
def test_random_searches(cuda, seed, change_settings):
    rng = np.random.default_rng(seed)
    columns, nominal = [(1, 0), (3, 0), (5, 2), (20, 0)][seed % 4]
    change_settings(min_tensor_multiply_adds=0 if seed < 4 else np.inf)
    rows, metric = [4200, 129, 900, 500][(seed + seed // 4) % 4], METRICS[seed % 5 == 4]
    X, metric = oracles.mixed("normal", rows, columns, nominal), metric.with_nominal(nominal)
    members, groups = rng.integers(rows, size=9), rng.integers(4, size=rows)
    mask = [None, *(GroupMask(groups, groups[members], same) for same in (True, False))][seed % 3]
    queries = Queries(members, mask=mask) if seed % 2 else Queries(None, X[members], mask)
    k, total = rng.choice([1, 5, 40]), oracles.visible_sums(X, queries, metric)
    limits = np.sort(total)[np.arange(len(total)), rng.choice([0, k // 2, -1], len(total))]
    expected = oracles.nearest(np.where(total > limits[:, None], np.inf, total), k)
    assert_array_equal(cuda.index(X, metric).nearest(queries, k, limits), expected)
    assert_within(cuda.index(X, metric), X, queries, metric, rank=k // 2)


def test_several_tiles_and_launches(cuda, change_settings):
    change_settings(launch_instructions=2e5 / cuda.card.multiprocessors)
    X = oracles.awkward("normal", 700, 2)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, Queries(np.arange(0, 700, 5)), 2)
    assert_within(cuda.index(X, EUCLIDEAN), X, Queries(np.arange(0, 700, 5)), EUCLIDEAN, rank=2)


def test_a_self_join_takes_the_tree_s_own_order(cuda):
    X = oracles.awkward("duplicates", 150, 2)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, Queries(np.arange(150)), 2)


def test_pruned_lists_in_several_pieces(cuda):
    X = oracles.awkward("normal", 300, 2)
    index = CudaBackend(memory_budget=16 * 128 * 300).index(X, EUCLIDEAN)
    assert_within(index, X, Queries(np.arange(0, 300, 2)), EUCLIDEAN, rank=2)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("shift", [0, 1e9])
def test_one_large_sphere_adds_only_its_own_panel(cuda, plans, metric, shift):
    """The shift makes the two radii of a pair nearly cancel."""
    X = np.random.default_rng(0).random((4500, 2))
    queries = Queries(np.argsort(X.sum(axis=1))[:6])
    radii = np.full(6, -0.01 - shift)
    row_radii = np.full(len(X), 0.05 + shift)
    row_radii[X.sum(axis=1).argmax()] += 3 + shift
    lengths = metric.lengths(oracles.visible_sums(X, queries, metric))
    found = cuda.index(X, metric).count_within(queries, radii, row_radii)
    assert_array_equal(found, (lengths < radii[:, None] + row_radii).sum(axis=1))
    if not shift:
        assert plans[0].host_counts.max() <= 3


def test_queries_far_outside_the_rows(cuda):
    X = oracles.awkward("normal", 400, 2)
    queries = Queries(points=X[:4] * np.array([[1e-60], [1e8], [1e12], [1e100]]))
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 3)
    assert_within(cuda.index(X, EUCLIDEAN), X, queries, EUCLIDEAN, rank=50)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN], ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", ["normal", "clusters", "offset", "tiny"])
def test_a_plan_keeps_every_panel_with_a_row_at_the_limit_and_few_others(cuda, kind, metric):
    X = oracles.awkward(kind, 4500, 2)
    tree = IndexedRows(cuda.card, cuda.asarray(X), metric).tree
    order, sums = tree.order.get(), oracles.sums(X[:12], X, metric)
    assert_array_equal(np.sort(order), np.arange(len(X)))
    limits = np.sort(sums)[:, 20]
    visits = tree.plan_within(cuda.asarray(X[:12]), cuda.asarray(metric.lengths(limits)), 1)
    for lists, length, own, limit in zip(
        visits.panels.get(), visits.host_counts, sums, limits, strict=True
    ):
        assert set(np.flatnonzero(own[order] <= limit) // 128) <= set(lists[:length])
    if kind in ("normal", "offset"):
        assert visits.host_counts.mean() < 4


@pytest.mark.parametrize("same", [False, True])
def test_a_mask_that_hides_the_home_still_prunes(cuda, change_settings, plans, same):
    X = np.random.default_rng(0).random((9000, 2)) * [3, 1]
    groups, members = (X[:, 0] > 2).astype(np.int64), np.argsort(X.sum(axis=1))[:8]
    queries = Queries(members, mask=GroupMask(groups, groups[members] ^ same, same))
    change_settings(masked_sample_one_in=8)
    assert_nearest(cuda.index(X, EUCLIDEAN), X, queries, 1)
    assert plans[0].host_counts.max() < len(X) / 128 / 4


def test_rows_that_stream_are_searched_without_a_tree(cuda):
    X = oracles.awkward("normal", 2000, 4)
    queries = replace(FEW, mask=GroupMask(np.arange(2000) % 2, FEW.members % 2, same=True))
    assert_nearest(CudaBackend(memory_budget=1e5).index(X, EUCLIDEAN), X, queries, 3)
