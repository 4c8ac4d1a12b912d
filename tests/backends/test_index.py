import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import to_host
from gpucx.backends.metrics import COSINE, EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import GroupMask, Queries
from tests import oracles
from tests.backends.cpu_helpers import recorded_passes

METRICS = [EUCLIDEAN, MANHATTAN]


def random_queries(rng, X, count, groups=3):
    members = rng.permutation(len(X))[:count]
    row_groups = rng.integers(groups, size=len(X))
    points = X[members] / 2 + X[members[::-1]] / 2
    for same in (None, True, False):
        mask = None if same is None else GroupMask(row_groups, row_groups[members], same)
        yield Queries(members=members, mask=mask)
        yield Queries(points=points, mask=mask)


def assert_nearest(index, X, queries, k, metric, limits=None):
    total = oracles.visible_sums(X, queries, metric)
    if limits is not None:
        total[total > limits[:, None]] = np.inf
    sums, indices = oracles.nearest(total, k)
    found = index.nearest(queries, k, limits)
    assert_array_equal(found.indices, indices)
    assert_array_equal(found.sums, sums)


@pytest.mark.parametrize("kind", oracles.KINDS)
def test_self_join_is_exact_on_awkward_data(backend, kind):
    X = oracles.awkward(kind, 140, 18)
    assert_nearest(backend.index(X, EUCLIDEAN), X, Queries(np.arange(140)), 5, EUCLIDEAN)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_masks_and_limits(backend, metric):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(135, 5)).astype(float)
    index = backend.index(X, metric)
    for queries in random_queries(rng, X, 37):
        assert_nearest(index, X, queries, 4, metric, rng.choice([0, 1, 2, np.inf], 37))


@pytest.mark.parametrize("same", [False, True])
def test_a_self_join_of_rows_sorted_by_group(same):
    """Whole blocks of such rows are hidden from each other."""
    X = oracles.awkward("normal", 1500, 40)
    groups = np.repeat([0, 1, 2], [900, 597, 3])
    queries = Queries(np.arange(len(X)), mask=GroupMask(groups, groups, same))
    with recorded_passes() as passes:
        assert_nearest(CpuBackend(threads=2).index(X, EUCLIDEAN), X, queries, 4, EUCLIDEAN)
    assert passes


@pytest.mark.parametrize(("rows", "k"), [(1, 1), (2, 1), (3, 8), (33, 32), (65, 64), (129, 100)])
def test_any_k_with_padding(backend, rows, k):
    X = oracles.awkward("normal", rows, 1)
    assert_nearest(backend.index(X, EUCLIDEAN), X, Queries(np.arange(rows)), k, EUCLIDEAN)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", oracles.KINDS)
def test_cpu_screen_is_exact(kind, metric):
    rng = np.random.default_rng(1)
    X = oracles.awkward(kind, 1001, 45)
    index = CpuBackend(threads=3).index(X, metric)
    with recorded_passes() as passes:
        assert_nearest(index, X, Queries(np.arange(len(X))), 5, metric)
    assert passes
    for queries in list(random_queries(rng, X, 450))[1:5]:
        assert_nearest(index, X, queries, 3, metric)


@pytest.mark.parametrize("same", [True, False])
@pytest.mark.parametrize("arrange", [np.sort, np.asarray])
def test_cpu_screen_halves_a_masked_self_join(same, arrange):
    X = oracles.awkward("binary", 900, 40)
    groups = arrange(np.random.default_rng(0).choice(3, 900, p=[0.6, 0.395, 0.005]))
    queries = Queries(np.arange(900), mask=GroupMask(groups, groups, same))
    assert_nearest(CpuBackend().index(X, MANHATTAN), X, queries, 10, MANHATTAN)


def test_cpu_screen_takes_limits_and_far_queries():
    rng = np.random.default_rng(2)
    X = oracles.awkward("normal", 1000, 50)
    points = rng.normal(size=(500, 50)) * rng.choice([1, 1e20, 1e60], (500, 1))
    index = CpuBackend().index(X, EUCLIDEAN)
    assert_nearest(index, X, Queries(points=points), 3, EUCLIDEAN)
    assert_nearest(index, X, Queries(np.arange(1000)), 3, EUCLIDEAN, rng.uniform(40, 70, 1000))


@pytest.mark.parametrize("seed", range(30))
def test_cpu_nearest_on_random_shapes(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([31, 32, 33, 63, 64, 65, 257, 1023])
    X = oracles.awkward(rng.choice(oracles.KINDS), rows, rng.choice([1, 2, 7, 30]), seed)
    metric = METRICS[seed % 2]
    index = CpuBackend(threads=int(rng.integers(1, 5))).index(X, metric)
    for queries in random_queries(rng, X, min(rows, 100), groups=rng.choice([1, 2, 300])):
        assert_nearest(index, X, queries, int(rng.integers(1, 20)), metric)


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_radius_searches(backend, metric):
    rng = np.random.default_rng(3)
    X = rng.integers(4, size=(135, 3)).astype(float)
    index = backend.index(X, metric)
    radii = rng.choice([-1.0, 0, 1, 2, 9], 37)
    row_radii = rng.choice([-1.0, 0, 1], 135)
    for queries in random_queries(rng, X, 37):
        total = oracles.visible_sums(X, queries, metric)
        distances = np.sqrt(total) if metric.power == 2 else total
        expected = (distances < radii[:, None] + row_radii).sum(axis=1)
        assert_array_equal(index.count_within(queries, radii, row_radii), expected)
        offsets, found = index.list_within(queries, radii)
        listed = [part.tolist() for part in np.split(found, offsets[1:-1])]
        assert listed == [np.flatnonzero(line).tolist() for line in distances < radii[:, None]]


@pytest.mark.parametrize("graph", ["relative", "gabriel"])
@pytest.mark.parametrize(("kind", "columns"), [("normal", 9), ("binary", 6), ("clusters", 2)])
def test_proximity_edges(backend, graph, kind, columns):
    X = oracles.awkward(kind, 90, columns)
    expected = oracles.proximity_edges(X, graph)
    members = np.arange(0, 90, 2)
    found = backend.index(X, EUCLIDEAN).proximity_edges(members, graph)
    assert_array_equal(found, expected[expected[:, 0] % 2 == 0])


@pytest.mark.parametrize("graph", ["relative", "gabriel"])
@pytest.mark.parametrize("kind", ["normal", "clusters", "duplicates", "binary"])
def test_cpu_proximity_edges_beyond_the_nearest_rows(graph, kind):
    X = oracles.awkward(kind, 330, 10)
    found = CpuBackend().index(X, EUCLIDEAN).proximity_edges(np.arange(330), graph)
    assert_array_equal(found, oracles.proximity_edges(X, graph))


@pytest.mark.parametrize("metric", [*METRICS, COSINE], ids=lambda metric: metric.name)
@pytest.mark.parametrize(("numeric", "nominal", "kind"), oracles.MIXTURES)
def test_a_mismatch_counts_the_same_whatever_the_codes(backend, metric, numeric, nominal, kind):
    X = oracles.mixed(kind, 135, numeric, nominal)
    metric = metric.with_nominal(nominal)
    assert_nearest(backend.index(X, metric), X, Queries(np.arange(0, 135, 5)), 4, metric)
    found = to_host(backend.pairwise(X[:9], X, metric.formula))
    np.testing.assert_allclose(found, oracles.sums(X[:9], X, metric), rtol=1e-14)


@pytest.mark.parametrize("metric", [*METRICS, COSINE], ids=lambda metric: metric.name)
@pytest.mark.parametrize("kind", oracles.KINDS)
@pytest.mark.parametrize("numeric", [0, 25])
def test_cpu_screen_compares_categories(metric, kind, numeric):
    X = oracles.mixed(kind, 1001, numeric, 25)
    metric = metric.with_nominal(25)
    index = CpuBackend().index(X, metric)
    with recorded_passes() as passes:
        assert_nearest(index, X, Queries(np.arange(len(X))), 5, metric)
    assert passes


@pytest.mark.parametrize("graph", ["relative", "gabriel"])
@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_proximity_edges_under_any_metric(backend, graph, metric):
    X = oracles.mixed("normal", 70, 3, 2)
    metric = metric.with_nominal(2)
    found = backend.index(X, metric).proximity_edges(np.arange(70), graph)
    assert_array_equal(found, oracles.proximity_edges(X, graph, metric))
