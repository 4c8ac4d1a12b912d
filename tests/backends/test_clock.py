"""Whose time is whose. The clock is a counter, so nothing here depends on the machine's speed."""

import pytest

from gpucx.backends import CpuBackend, clock
from gpucx.backends.clock import backend_work, host_only, host_work, stopwatch


@pytest.fixture
def spend(monkeypatch):
    spent = []
    monkeypatch.setattr(clock, "perf_counter", lambda: sum(spent))
    return spent.append


def test_nested_backend_work_counts_once_and_its_host_steps_not_at_all(spend):
    @backend_work
    def job():
        backend_work(spend)(1)
        with host_work():
            spend(10)
            backend_work(spend)(100)

    with stopwatch() as outer:
        spend(1000)
        with stopwatch() as inner:
            job()
    assert (outer.seconds, outer.host_seconds, inner.host_seconds) == (1111, 1010, 10)


def test_primitives_on_the_host_s_own_arrays_are_the_host_s(spend):
    with stopwatch() as watch, host_only():
        backend_work(spend)(5)
    assert watch.host_seconds == 5


def test_blocks_are_the_backend_s_and_host_tasks_are_not(spend):
    backend = CpuBackend(threads=1)
    with stopwatch() as watch:
        backend.map_blocks(lambda *_: spend(1), 3, backend.block_bytes, "")
        list(backend.map_on_host(spend, [10, 20], description=""))
    assert (watch.seconds, watch.host_seconds) == (33, 30)
