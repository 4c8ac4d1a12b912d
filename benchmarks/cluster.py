"""5-NN on 100,000 x 64 with one and two Dask workers, and the bytes that the cluster moves.

    python -m benchmarks.cluster

Rewrites the table in docs/dask.md. Run it on a quiet machine: it counts all loopback traffic.
"""

from functools import partial

import numpy as np
import psutil
from distributed import Client

import gpucx
from benchmarks.common import check_target, print_table, publish
from gpucx.bench import synthetic
from gpucx.bench.runner import timed

ONE_THREAD = gpucx.backends.CpuBackend(threads=1)


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure(backend, rows):
    X = synthetic(rows, 64)[0]
    job = partial(gpucx.kneighbors, X, 5, backend=backend)
    before = loopback_bytes()
    found = job()[1]
    moved = loopback_bytes() - before
    assert np.array_equal(found, gpucx.kneighbors(X, 5, backend="cpu")[1])
    return timed(backend, job, 3)[0], moved


def results():
    baseline = measure(ONE_THREAD, 100_000)[0]
    yield "No cluster, one thread", "100,000", f"{baseline:.2f}", "", ""
    for workers, sizes in [(1, [100_000]), (2, [100_000, 50_000, 25_000])]:
        with Client(n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0") as c:
            for rows in sizes:
                seconds, moved = measure(gpucx.backends.DaskBackend(c, worker_backend="cpu"), rows)
                ratio = f"{baseline / seconds:.2f}x" if rows == 100_000 else ""
                if (workers, rows) == (2, 100_000):
                    check_target("the speed-up of two workers", baseline / seconds, least=1.6)
                yield (
                    f"{workers} worker(s)",
                    f"{rows:,}",
                    f"{seconds:.2f}",
                    ratio,
                    f"{moved / 1e6:.0f}",
                )


if __name__ == "__main__":
    table = print_table(("Where", "Rows", "Seconds", "Speed-up", "MB moved"), results())
    publish("dask.md", "cluster", table)
