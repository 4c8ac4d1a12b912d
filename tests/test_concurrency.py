"""Calls from threads, processes and forks neither crash nor hang, nor change the answer."""

import multiprocessing
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import gpucx
from gpucx.backends import CpuBackend, threads
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Queries
from gpucx.bench import synthetic
from gpucx.data.validation import check_matrix

X, Y = synthetic(1100, 20)


def answers(backend):
    return (
        gpucx.kneighbors(X, 3, backend=backend)[1],
        list(gpucx.complexity.profile(X, Y, backend=backend).values()),
        gpucx.svm.SVC(backend=backend).fit(X, Y).decision_function(X),
    )


def assert_same(found, expected):
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, rtol=1e-9)


def test_many_threads_at_once():
    before, expected = CpuBackend().threads, answers(CpuBackend(threads=1))
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(answers, [CpuBackend(threads=count) for count in (2, 2, 3, 5) * 2]):
            assert_same(found, expected)
    assert CpuBackend().threads == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    expected = answers(CpuBackend(threads=2))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(answers, [CpuBackend(threads=2)]).get(timeout=120), expected)


def test_under_a_parallel_grid_search():
    def scores(jobs):
        search = GridSearchCV(gpucx.svm.SVC(), {"C": [0.1, 10]}, cv=2, n_jobs=jobs)
        return search.fit(X[:200], Y[:200]).cv_results_["mean_test_score"]

    assert_array_equal(scores(2), scores(1))


def test_thread_count_follows_threadpoolctl_and_the_container():
    with threadpool_limits(1):
        assert CpuBackend().threads == 1
        assert CpuBackend(threads=3).threads == 3
    code = "from gpucx.backends import CpuBackend; assert CpuBackend().threads == 1"
    # joblib reads the container's quota, and this variable in the same way.
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    )


def test_a_failure_cancels_the_tasks_under_way():
    started, stopped = threading.Event(), threading.Event()

    def job(task):
        if task == "fail":
            started.wait(60)
            raise KeyError(task)
        started.set()
        try:
            while not stopped.wait(0.001):
                threads.check_cancelled()
        finally:
            stopped.set()

    with pytest.raises(KeyError):
        threads.parallel(job, ["fail", "endless"], 2, "")
    assert stopped.wait(60)


def test_a_large_build_and_busy_pool_threads_do_not_wait_for_each_other():
    backend, large = CpuBackend(threads=2), synthetic(100_000, 2)[0]

    def search(local, rows):
        return local.index(rows, EUCLIDEAN).nearest(Queries(np.arange(5)), 1).indices

    with ThreadPoolExecutor(2) as users:
        small = users.submit(list, backend.map(search, [X[:99]] * 2000, description=""))
        found = [users.submit(search, backend, large).result(timeout=120) for _ in range(3)]
        assert_array_equal(small.result(timeout=120)[-1], gpucx.kneighbors(X[:99], 1)[1][:5])
    assert_array_equal(found[-1], gpucx.kneighbors(large, 2, queries=large[:5])[1][:, 1:])


def test_a_memory_map_is_searched_in_place(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(check_matrix(mapped), mapped)
    assert np.shares_memory(CpuBackend().index(mapped, EUCLIDEAN)._rows, mapped)
    assert_array_equal(gpucx.kneighbors(mapped, 3)[1], gpucx.kneighbors(X, 3)[1])


def test_overlapping_analyses_leave_the_warning_filters_alone():
    """The two calls keep in step, and a class of one row gives each of them cause to warn."""
    inside, labels = threading.Barrier(2), np.append(Y[:59], 2)

    class Meeting(CpuBackend):
        def active(self):
            assert warnings.filters == before
            inside.wait(60)
            return super().active()

    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(2) as pool:
        warnings.simplefilter("always", UserWarning)
        before = list(warnings.filters)
        list(pool.map(lambda _: gpucx.analyze(X[:60], labels, backend=Meeting()), range(2)))
        assert warnings.filters == before
    assert not [warning for warning in caught if issubclass(warning.category, UserWarning)]


def test_host_tasks_get_every_thread_on_any_backend(backend, monkeypatch):
    monkeypatch.setattr(type(backend), "threads", 3)
    together = threading.Barrier(3)
    arrivals = backend.map_on_host(lambda _: together.wait(60), range(3), description="")
    assert sorted(arrivals) == [0, 1, 2]


def test_a_background_job_overlaps_and_stops_when_its_caller_fails():
    started, steps = threading.Event(), []

    def endless():
        while True:
            started.set()
            steps.append(threads.parallel(abs, [-1, -2], 2, ""))

    def fail_meanwhile():
        with threads.in_background(endless):
            assert started.wait(30)
            raise KeyError

    with pytest.raises(KeyError):
        fail_meanwhile()
    assert all(step == [1, 2] for step in steps)
    with threads.in_background(threading.get_ident) as result:
        assert result() != threading.get_ident()
