"""When "auto" thinks a GPU worth its start."""

import pytest

from gpucx.backends.effort import GpuStartPolicy, kernel_work, search_work


def test_many_middling_jobs_start_it_in_the_end():
    policy = GpuStartPolicy()
    choices = [policy.gpu_pays(6e10, 0, n_threads=1, started=False) for _ in range(5)]
    assert choices == [False, False, False, True, True]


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
def test_start_cores_pruning_and_traffic_count(work, result_bytes, cores, started, expected):
    assert GpuStartPolicy().gpu_pays(work, result_bytes, cores, started) == expected
