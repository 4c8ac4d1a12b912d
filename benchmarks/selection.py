"""Time the selectors on wide, long and heavily tied tables.

    python -m benchmarks.selection DATA_FOLDER

The folder holds leukemia.csv. Needs 4 GB of memory. Rewrites a table in docs/performance.md.
"""

import argparse
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.common import best_times, print_table, publish
from gpucx.backends import CpuBackend
from gpucx.data import read_table
from gpucx.selection import DCBFS, BayesErrorSelector, ParzenRelief, ReliefF

CPU = CpuBackend()


def gaussian(rows, columns):
    """Two classes whose means differ by up to 1 in a quarter of the unit-variance columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    y = rng.integers(0, 2, rows)
    X[:, : columns // 4] += y[:, None] * rng.random(columns // 4)
    return X, y


def binary(rows, columns):
    X, y = gaussian(rows, columns)
    return X > 0, y


def measure(selector, kind, X, y):
    selector.set_params(backend=CPU)
    [seconds] = best_times(lambda: selector.fit(X, y))
    tracemalloc.start()
    selector.fit(X, y)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    table = "{:,} x {:,}, ".format(*X.shape) + kind
    return type(selector).__name__, table, f"{seconds:.3g}", f"{megabytes:.0f}"


def measurements(folder):
    yield measure(DCBFS(), "leukemia", *read_table(folder / "leukemia.csv"))
    yield measure(DCBFS(), "Gaussian", *gaussian(100_000, 2_000))
    yield measure(ReliefF(), "Gaussian", *gaussian(20_000, 20))
    yield measure(ReliefF(), "binary", *binary(20_000, 20))
    yield measure(ReliefF(), "binary", *binary(200_000, 14))
    yield measure(ParzenRelief(), "Gaussian", *gaussian(20_000, 20))
    yield measure(BayesErrorSelector(3), "Gaussian, 3 kept", *gaussian(5_000, 20))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    rows = measurements(parser.parse_args().folder)
    table = print_table(["selector", "table", "seconds", "peak MB"], rows)
    publish("performance.md", "speed", f"Measured on {CPU.describe()}.\n\n{table}")


if __name__ == "__main__":
    main()
