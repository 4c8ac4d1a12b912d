"""Measure how time and memory on the CPU grow with more rows, with ties and with clusters.

    python -m benchmarks.scaling [WORD ...]

Given words, it runs only the cases whose names contain one. Otherwise it runs all the cases and
rewrites the table in docs/performance.md.
"""

import sys
from functools import partial

import numpy as np

import gpucx
from benchmarks.common import print_table, publish, seconds_and_peak
from gpucx.bench.cases import quartiles, synthetic

ON_CPU = {"backend": gpucx.backends.CpuBackend()}


def fit(estimator, **settings):
    return lambda X, y: estimator(**settings, **ON_CPU).fit(X, y)


def neighbors(X, _):
    gpucx.kneighbors(X, 5, **ON_CPU)


def spanning_tree(X, _):
    gpucx.minimum_spanning_tree(X, **ON_CPU)


def su_matrix(codes, _):
    gpucx.su_matrix(codes, **ON_CPU)


def gram(X, _):
    gpucx.grpf_kernel(X, d=2, r=1.5, sigma=6, **ON_CPU)


classic = partial(gpucx.complexity.profile, **ON_CPU)
survey = partial(classic, convention="survey")

# Name, job, rows, columns, and the rows of the large run where ten times is too many.
CASES = [
    ("5-NN", neighbors, 50_000, 64, None),
    ("5-NN", neighbors, 100_000, 8, None),
    ("Spanning tree", spanning_tree, 16_000, 20, None),
    *(
        (name, fit(gpucx.filters.FILTERS[name]), 20_000, 32, None)
        for name in ("ENN", "RENN", "AllKNN")
    ),
    ("ENN", fit(gpucx.filters.ENN), 100_000, 8, None),
    ("NCNEdit", fit(gpucx.filters.NCNEdit), 5_000, 20, None),
    ("RNG", fit(gpucx.filters.RNG), 5_000, 20, None),
    ("Classic profile", classic, 4_000, 20, None),
    ("Classic profile", classic, 50_000, 20, None),
    ("Classic profile", classic, 100_000, 8, None),
    ("Survey profile", survey, 4_000, 20, None),
    ("Symmetric uncertainty", su_matrix, 5_000, 2_000, None),
    ("DCBFS", fit(gpucx.selection.DCBFS), 10_000, 2_000, None),
    ("ReliefF", fit(gpucx.selection.ReliefF), 5_000, 200, None),
    ("GRPF kernel matrix", gram, 10_000, 32, 30_000),
    ("RBF SVC", fit(gpucx.svm.SVC, kernel="rbf"), 20_000, 32, None),
]


def tied(X):
    """Reduce each column to a common and a rare value, so that distances tie and rows repeat."""
    return (X > 1).astype(float)


def clustered(X):
    """Move the rows into twenty clusters, about a thousand standard deviations apart."""
    rng = np.random.default_rng(0)
    return X + 1000 * rng.normal(size=(20, X.shape[1]))[rng.integers(20, size=len(X))]


def measure(job, X, y):
    X = quartiles(X) if job is su_matrix else X
    return "{:.2f} s, {:,.0f} MB".format(*seconds_and_peak(lambda: job(X, y)))


def results(words):
    for title, job, rows, columns, large in CASES:
        name = f"{title}, {rows:,} x {columns:,}"
        if words and not any(word in name for word in words):
            continue
        X, y = synthetic(rows, columns)
        variants = X, tied(X), clustered(X)
        for variant in variants:  # each may need other loops compiled
            measure(job, variant, y)
        cells = [measure(job, variant, y) for variant in variants]
        remark = f" ({large:,} rows)" if large else ""
        yield name, *cells, measure(job, *synthetic(large or 10 * rows, columns)) + remark


if __name__ == "__main__":
    header = "Case", "Plain data", "Tied", "Clustered", "Ten times the rows"
    table = print_table(header, results(sys.argv[1:]))
    if not sys.argv[1:]:
        publish("performance.md", "scaling", table)
