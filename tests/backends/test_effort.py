"""When "auto" thinks a GPU worth its start."""

import pytest

from gpucx.backends import effort
from gpucx.backends.effort import gpu_pays, kernel_work, search_work


@pytest.fixture(autouse=True)
def nothing_forgone(monkeypatch):
    monkeypatch.setattr(effort._forgone, "seconds", 0.0)


def test_many_middling_jobs_start_it_in_the_end(monkeypatch):
    monkeypatch.setattr(effort, "default_threads", lambda: 1)
    monkeypatch.setattr(effort.probe, "has_started", lambda: False)
    assert [gpu_pays(6e10, 0) for _ in range(5)] == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("work", "result_bytes", "cores", "started", "expected"),
    [
        (search_work(20_000, 20_000, 32), 0, 2, False, False),
        (search_work(20_000, 20_000, 32), 0, 2, True, True),
        (search_work(90_000, 90_000, 64), 0, 2, False, False),
        (search_work(150_000, 150_000, 64), 0, 2, False, True),
        (search_work(150_000, 150_000, 64), 0, 64, False, False),
        (search_work(10**6, 10**6, 64), 0, 64, False, True),
        (search_work(10**6, 10**6, 3), 0, 4, False, False),
        (search_work(10, 10, 10**5), 0, 2, True, False),
        (kernel_work(10**8, 32), 8e8, 16, True, False),
        (kernel_work(10**8, 3000), 8e8, 16, True, True),
    ],
)
def test_start_cores_pruning_and_traffic_count(
    monkeypatch, work, result_bytes, cores, started, expected
):
    monkeypatch.setattr(effort, "default_threads", lambda: cores)
    monkeypatch.setattr(effort.probe, "has_started", lambda: started)
    assert gpu_pays(work, result_bytes) == expected
