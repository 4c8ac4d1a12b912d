"""How the CPU backend adapts to its machine: memory limits, threads and the compile cache."""

import os
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpucx.backends import threads
from gpucx.backends.cpu import memory
from tests.backends.cpu_helpers import tuned_backend


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": 5000, "slurm/job/step/memory.max": "max"}),
        ("0::/", {"memory.max": 5000}),
        ("3:cpu:/a\n7:memory:/user/x", {"memory/user/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_memory_limit_of_any_enclosing_cgroup_counts(tmp_path, membership, limits):
    for name, content in {"cgroup": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory.usable_memory(tmp_path / "cgroup", tmp_path) == 5000


def test_derived_backends_keep_the_settings():
    backend = tuned_backend(threads=2, task_work=1)
    for_tasks = backend.map(lambda task_backend, _: task_backend, [0, 1], description="Testing")
    for derived in backend.with_process_memory(10**9), backend.with_host_budget(10**9), *for_tasks:
        assert derived.settings.task_work == 1


@pytest.mark.parametrize(
    ("environment", "blas", "expected"),
    [
        ({}, 64, 96),
        ({}, 4, 4),
        ({"OPENBLAS_NUM_THREADS": "1"}, 1, 96),
        ({"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "8,2"}, 1, 8),
        ({"OMP_NUM_THREADS": "80"}, 64, 80),
    ],
)
def test_only_threadpoolctl_and_openmp_lower_the_threads(environment, blas, expected):
    assert threads.allowed_threads(96, [blas], environment) == expected


def test_threads_that_ask_at_once_share_one_build():
    builders = []

    def build():
        builders.append(threading.get_ident())
        time.sleep(0.05)
        return builders

    get = threads.built_once(build)
    with ThreadPoolExecutor(8) as pool:
        assert [len(found) for found in pool.map(lambda _: get(), range(8))] == [1] * 8


def assert_distances_compute(cache, limit=resource.RLIM_INFINITY, **environment):
    code = "import gpucx; print(gpucx.pairwise_distances([[i] for i in range(40)]).sum())"
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache), **environment},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("21320.0\n", "")


def test_a_cache_that_is_full_or_cut_short_costs_only_a_recompile(tmp_path):
    assert_distances_compute(tmp_path, limit=2000, PYTHONDONTWRITEBYTECODE="1")
    assert_distances_compute(tmp_path)
    for pattern in ("*.nbc", "*.nbi"):
        files = list(tmp_path.rglob(pattern))
        for path in files:
            os.truncate(path, 100)
        assert_distances_compute(tmp_path)
        assert min(path.stat().st_size for path in files) > 100


def test_a_generic_cache_serves_either_vector_width(tmp_path):
    for wide in ("1", ""):
        assert_distances_compute(tmp_path, NUMBA_CPU_NAME="generic", GPUCX_WIDE_VECTORS=wide)
    assert len(list(tmp_path.rglob("*_fill_block*.nbi"))) == 2
