"""Time a 5-NN search on one and two Dask workers, and count the bytes that they transfer.

    python -m benchmarks.cluster

Rewrites the table in docs/performance.md. Run it on a quiet machine, because it counts all
loopback traffic.
"""

from functools import partial

import numpy as np
import psutil
from distributed import Client

import gpucx
from benchmarks.common import check_target, print_table, publish
from gpucx.bench import synthetic
from gpucx.bench.runner import time_job

ROWS = 200_000
ONE_THREAD = gpucx.backends.CpuBackend(threads=1)


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure(backend, rows):
    X = synthetic(rows, 64)[0]
    job = partial(gpucx.kneighbors, X, 5, backend=backend)
    before = loopback_bytes()
    indices = job()[1]
    moved = loopback_bytes() - before
    assert np.array_equal(indices, gpucx.kneighbors(X, 5, backend="cpu")[1])
    return time_job(backend, job, 2)[0], moved


def results():
    local = measure(ONE_THREAD, ROWS)[0]
    yield "No cluster, one thread", f"{ROWS:,}", f"{local:.2f}", "", ""
    for workers, sizes in [(1, [ROWS]), (2, [ROWS, ROWS // 2, ROWS // 4])]:
        with Client(n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0") as c:
            for rows in sizes:
                seconds, moved = measure(gpucx.backends.DaskBackend(c, worker_backend="cpu"), rows)
                ratio = f"{local / seconds:.2f}x" if rows == ROWS else ""
                if workers == 1:
                    one_worker = seconds
                elif rows == ROWS:
                    check_target(
                        "the speed-up of two workers over one", one_worker / seconds, at_least=1.8
                    )
                    ratio += f"; **{one_worker / seconds:.2f}x** one worker"
                megabytes = f"{moved / 1e6:.0f}"
                yield f"{workers} worker(s)", f"{rows:,}", f"{seconds:.2f}", ratio, megabytes


if __name__ == "__main__":
    table = print_table(("Where", "Rows", "Seconds", "Speed-up", "MB moved"), results())
    publish("performance.md", "cluster", table)
