import gc
import os
import pickle
import signal
import socket
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine

import gpucx
from gpucx.backends import DaskBackend
from gpucx.backends.cpu import tree
from gpucx.backends.dask.tasks import DaskSettings
from gpucx.backends.metrics import EUCLIDEAN, MANHATTAN
from gpucx.backends.protocol import Queries
from tests import oracles
from tests.backends import test_index
from tests.efficacy.test_study import write_table

pytestmark = pytest.mark.xdist_group("dask")


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def dask():
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield DaskBackend(client)


@pytest.mark.parametrize("seed", range(11))
def test_searches_match_brute_force(dask, seed):
    rng = np.random.default_rng(seed)
    X = oracles.awkward(oracles.KINDS[seed], rng.choice([2, 9, 65]), rng.choice([1, 20]), seed)
    metric = test_index.METRICS[seed % 2]
    index = dask.index(X, metric)
    for queries in list(test_index.random_queries(rng, X, len(X)))[seed % 3 :: 3]:
        test_index.assert_nearest(index, X, queries, 3, metric)


@pytest.mark.parametrize("seed", range(0, 11, 3))
def test_a_self_join_in_pairs_of_blocks_matches_brute_force(dask, seed):
    dask = DaskBackend(dask.client, worker_backend="cpu")
    dask.settings = DaskSettings(min_block_join_work=0, max_task_work=32 * 20**2)
    X, metric = oracles.awkward(oracles.KINDS[seed], 61, 32, seed), test_index.METRICS[seed % 2]
    test_index.assert_nearest(dask.index(X, metric), X, Queries(np.arange(61)), 25, metric)


def test_radii_graphs_and_trees_match_brute_force(dask):
    test_index.test_masks_and_limits(dask, MANHATTAN)
    test_index.test_radius_searches(dask, EUCLIDEAN)
    test_index.test_proximity_edges(dask, "gabriel", "binary", 6)
    X = oracles.awkward("clusters", 90, 3)
    assert_array_equal(gpucx.minimum_spanning_tree(X, backend=dask)[0], oracles.kruskal(X)[0])


def test_no_queries_give_no_neighbours(dask):
    found = dask.index(np.eye(3), EUCLIDEAN).nearest(Queries(np.arange(0)), 2)
    assert found.indices.shape == (0, 2)


WINE = load_wine(return_X_y=True)
JOBS = {
    "distances": lambda **on: gpucx.pairwise_distances(WINE[0], **on),
    "su": lambda **on: gpucx.su_matrix(WINE[0].astype(int), **on),
    "classic": lambda **on: list(gpucx.complexity.profile(*WINE, **on).values()),
    "survey": lambda **on: list(
        gpucx.complexity.profile(*WINE, convention="survey", **on).values()
    ),
    "audit": lambda **on: gpucx.audit(*WINE, **on).rows.chance_wrong.round(6),
    **{
        name: lambda kind=kind, **on: kind(**on).fit(*WINE).sample_indices_
        for name, kind in gpucx.filters.FILTERS.items()
    },
    **{
        name: lambda kind=kind, **on: kind(n_features_to_select=2, **on).fit(*WINE).ranking_
        for name, kind in gpucx.selection.SELECTORS.items()
    },
}


@pytest.mark.parametrize("name", JOBS)
def test_methods_give_the_answer_of_one_machine(dask, name):
    assert_allclose(JOBS[name](backend=dask), JOBS[name](backend="cpu"), rtol=1e-12)


def test_a_model_fitted_on_a_cluster_works_without_it(dask):
    X, y = WINE
    model = clone(gpucx.svm.SVC(backend=dask, tol=1e-8)).fit(X, y)
    assert model.backend_ == "dask"
    expected = gpucx.svm.SVC(backend="cpu", tol=1e-8).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X), expected, atol=1e-6)
    loaded = pickle.loads(pickle.dumps(model))
    assert "client" not in vars(loaded.backend)
    assert_allclose(loaded.set_params(backend="cpu").decision_function(X), expected, atol=1e-6)


def test_a_study_is_spread_over_the_workers(dask, tmp_path):
    for seed in range(2):
        write_table(tmp_path / f"{seed}.csv", 2, seed)
    here, there = (
        gpucx.efficacy.run_study(tmp_path, filters=["ENN"], max_rows=40, backend=backend)
        for backend in ("cpu", dask)
    )
    assert there.backend == "dask"
    assert (there.rules, there.validation) == (here.rules, here.validation)


def held_keys(client, patience=20):
    deadline = time.monotonic() + patience
    while True:
        held = sum(client.run(lambda dask_worker: len(dask_worker.data)).values())
        if not held or time.monotonic() > deadline:
            return held
        time.sleep(0.1)


def test_workers_let_go_of_the_rows(dask):
    index = dask.index(oracles.awkward("normal", 300, 4), EUCLIDEAN)
    index.nearest(Queries(np.arange(300)), 2)
    assert held_keys(dask.client, patience=0) >= 1
    del index
    gc.collect()
    assert held_keys(dask.client) == 0


class Fatal(np.ndarray):
    """Radii whose first use on a worker kills that worker."""

    def astype(self, dtype):
        try:
            os.mkdir(os.environ["FATAL_MARK"])  # noqa: PTH102
        except FileExistsError:
            return np.asarray(self, dtype)
        os._exit(1)


@pytest.mark.parametrize("workers", [2, 1], ids=["a copy survives", "the only copy dies"])
def test_killing_a_worker_changes_nothing(workers, tmp_path, monkeypatch):
    monkeypatch.setenv("FATAL_MARK", str(tmp_path / "died"))
    X = oracles.awkward("normal", 200, 3)
    with local_cluster(workers) as cluster, Client(cluster, set_as_default=False) as client:
        index = DaskBackend(client).index(X, MANHATTAN)
        counts = index.count_within(Queries(np.arange(200)), np.ones(200).view(Fatal))
    assert (tmp_path / "died").exists()
    assert_array_equal(counts, (oracles.sums(X, X, MANHATTAN) < 1).sum(axis=1) - 1)


def test_a_job_that_starts_just_after_a_worker_died():
    X = oracles.awkward("normal", 50, 3)
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        backend = DaskBackend(client)
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        found = gpucx.minimum_spanning_tree(X, backend=backend)[0]
    assert_array_equal(found, oracles.kruskal(X)[0])


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(gpucx.BackendUnavailableError, match=f"answers at {address}"):
            DaskBackend(address, timeout=0.3)


def test_a_cluster_without_workers_is_named():
    with local_cluster(0) as cluster:
        backend = DaskBackend(cluster.scheduler_address, timeout=1)
        with pytest.raises(gpucx.BackendUnavailableError, match="has no workers"):
            gpucx.kneighbors(np.eye(3), 1, backend=backend)
        backend.close()


def test_a_workers_threads_share_one_index_and_its_memory_limit(monkeypatch):
    builds, build = [], tree.build
    monkeypatch.setattr(tree, "build", lambda *a: builds.append(time.sleep(0.2)) or build(*a))
    X = oracles.awkward("normal", 400, 2)
    limit = psutil.Process().memory_info().rss * 3
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": limit}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=8, processes=False, protocol="tcp", **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        backend = DaskBackend(client, worker_backend="cpu")
        gpucx.kneighbors(X, 2, backend=backend)
        budgets = list(backend.map(lambda on, _: on.memory_budget, [0], description=""))
    assert len(builds) == 1
    assert 0 < budgets[0] <= limit // 2


def test_tls_without_certificates_is_explained():
    with pytest.raises(gpucx.BackendUnavailableError, match=r"needs certificates.*ca-file"):
        DaskBackend("tls://127.0.0.1:9")


def test_a_fitted_estimator_outlives_its_cluster():
    X, y = load_wine(return_X_y=True)
    with local_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        model = gpucx.neighbors.KNeighborsClassifier(backend=DaskBackend(client)).fit(X, y)
        labels, nearest = model.predict(X), model.kneighbors(X)[1]
    model.set_params(backend="cpu")
    assert np.array_equal(model.predict(X), labels)
    assert np.array_equal(model.kneighbors(X)[1], nearest)
