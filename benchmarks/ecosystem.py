"""Time the selectors, the NCR filter and the neighbour estimators against other libraries.

    python -m benchmarks.ecosystem [WORD ...]

Needs the bench extra. Given words, it runs only the cases whose names contain one. Otherwise it
runs all the cases and rewrites a table in docs/performance.md.
"""

import sys
import warnings
from functools import partial

import fast_select
import mrmr
import numpy as np
import pandas as pd
import sklearn.neighbors
import skrebate
from imblearn import under_sampling
from skfeature.function.information_theoretical_based import FCBF

import gpucx
from benchmarks.common import print_table, publish
from benchmarks.races import Peer, Race, run
from gpucx.bench.cases import quartiles, synthetic

CPU = gpucx.backends.CpuBackend()


def binned(rows, columns):
    """Make mostly informative columns with four values, so no library needs to discretise them."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(rows, 10))
    X = factors[:, rng.integers(10, size=columns)] * rng.random(columns) * 2
    return quartiles(X + rng.normal(size=X.shape)), (factors.sum(axis=1) > 0).astype(int)


def selected(selector, X, y):
    return lambda: selector.set_params(backend=CPU).fit(X, y).selected_


def same_columns(ours, theirs):
    return set(ours) == set(theirs)


def mrmr_race(X, y):
    exact = fast_select.mRMR(20, backend="cpu")
    frame = pd.DataFrame(X)
    by_correlation = partial(mrmr.mrmr_classif, frame, y, 20, n_jobs=1, show_progress=False)
    peers = [
        Peer("fast-select", lambda: exact.fit(X, y).top_features_, 5, np.array_equal),
        # mrmr_selection uses F-tests and correlations, so only its first choice matches ours.
        Peer("mrmr_selection", by_correlation, 5, lambda ours, theirs: ours[0] == theirs[0]),
    ]
    return Race(selected(gpucx.selection.MRMR(20, threshold=0), X, y), peers)


def fcbf_race(X, y):
    # scikit-feature visits the columns in the order given, so sort them by relevance first.
    X = X[:, np.argsort(-gpucx.selection.FCBF().fit(X, y).relevance_, kind="stable")].copy()
    peer = Peer("scikit-feature", lambda: FCBF.fcbf(X, y, mode="index"), 5, same_columns)
    return Race(selected(gpucx.selection.FCBF(threshold=0), X, y), [peer])


def cfs_race(X, y):
    theirs = fast_select.CFS(n_bins=4, backend="cpu", n_jobs=CPU.threads)
    peer = Peer("fast-select", lambda: theirs.fit(X, y).selected_indices_, 5, same_columns)
    return Race(selected(gpucx.selection.CFS(threshold=0), X, y), [peer])


def multisurf_race(X, y):
    def weights(selector):
        return lambda: selector.fit(X, y).feature_importances_

    close = partial(np.allclose, atol=1e-4)
    compiled = fast_select.MultiSURF(backend="cpu", n_jobs=CPU.threads)
    peers = [Peer("fast-select", weights(compiled), 4, close)]
    if len(X) <= 1000:  # skrebate takes many minutes on more rows
        peers.append(Peer("skrebate", weights(skrebate.MultiSURF(n_jobs=CPU.threads)), 5, close))
    return Race(weights(gpucx.selection.MultiSURF(backend=CPU)), peers)


def ncr_race(X, y):
    y = y * (np.arange(len(y)) % 4 == 0)  # makes one class rare
    editor = under_sampling.EditedNearestNeighbours(kind_sel="mode", n_jobs=CPU.threads)
    theirs = under_sampling.NeighbourhoodCleaningRule(
        edited_nearest_neighbours=editor, n_jobs=CPU.threads
    )

    def kept():
        theirs.fit_resample(X, y)
        return theirs.sample_indices_

    # imbalanced-learn lets a rare row vote for itself, so it removes a subset of what we remove.
    peer = Peer("imbalanced-learn", kept, 5, lambda ours, theirs: np.isin(ours, theirs).all())
    ours = gpucx.filters.NCR(scale=None, backend=CPU)
    return Race(lambda: ours.fit(X, y).sample_indices_, [peer])


def classifier_race(X, y):
    def predicted(model):
        return lambda: model.fit(X[::2], y[::2]).predict(X[1::2])

    theirs = sklearn.neighbors.KNeighborsClassifier(n_jobs=CPU.threads)
    peer = Peer("scikit-learn", predicted(theirs), 1, np.array_equal)
    return Race(predicted(gpucx.neighbors.KNeighborsClassifier(backend=CPU)), [peer])


def transformer_race(X, _):
    theirs = sklearn.neighbors.KNeighborsTransformer(n_neighbors=15, n_jobs=CPU.threads)
    ours = gpucx.neighbors.KNeighborsTransformer(15, backend=CPU)
    peer = Peer("scikit-learn", lambda: theirs.fit_transform(X).indices, 1, np.array_equal)
    return Race(lambda: ours.fit_transform(X).indices, [peer])


RACES = [
    ("MRMR, 20 columns of", mrmr_race, binned, (5_000, 1_000)),
    ("FCBF,", fcbf_race, binned, (5_000, 1_000)),
    ("CFS,", cfs_race, binned, (5_000, 1_000)),
    ("MultiSURF,", multisurf_race, synthetic, (1_000, 50)),
    ("MultiSURF,", multisurf_race, synthetic, (5_000, 200)),
    ("NCR,", ncr_race, synthetic, (20_000, 32)),
    ("KNeighborsClassifier, half to fit,", classifier_race, synthetic, (100_000, 32)),
    ("KNeighborsTransformer, 15 neighbours,", transformer_race, synthetic, (50_000, 32)),
]


def results(words):
    for title, build, data, (rows, columns) in RACES:
        if not words or any(word in title for word in words):
            lines = run(f"{title} {rows:,} x {columns:,}", build(*data(rows, columns)))
            yield from ((name, seconds, *peer) for name, seconds, _, *peer in lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = print_table(("Case", "gpucx, s", "Peer", "Peer, s", "Speed-up"), results(sys.argv[1:]))
    if not sys.argv[1:]:
        publish("performance.md", "ecosystem", table)
