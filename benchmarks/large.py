"""The whole job at real sizes, beside the released gpucx and boosted trees.

    python -m benchmarks.large

Needs Debian's dataset-fashion-mnist and this repository's history, and takes about twenty minutes.
Rewrites a table in docs/performance.md.
"""

import os
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.common import check_target, fashion_mnist, print_table, publish
from benchmarks.released import released, todays
from gpucx.backends import CpuBackend

ANALYZE = "gpucx.analyze(X, y).test.accuracy"
TUNE = (
    "gpucx.svm.TunedSVC(exact=exact).fit(X[:-50_000], y[:-50_000]).score(X[-50_000:], y[-50_000:])"
)


def noisy(rows):
    """A tenth of the labels are wrong."""
    return make_classification(rows, 20, n_informative=10, flip_y=0.2, random_state=0)


def warmed(process, expression, X, y, warming=12_000):
    """The outcome in a fresh process, after a smaller run has compiled what it needs."""
    with process() as evaluate:
        evaluate(expression, X=X[:warming, -200:], y=y[:warming])
        return evaluate(expression, X=X, y=y)


def line(case, ours, peer):
    accuracy = f"{ours.value:.3f}" if isinstance(ours.value, float) else ""
    return case, f"{ours.seconds:.1f}", f"{ours.peak:.1f}", accuracy, peer


def first_run():
    X, y = load_digits(return_X_y=True)
    with (
        TemporaryDirectory() as cache,
        patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
        todays() as new,
        released() as old,
    ):
        ours, peer = new(ANALYZE, X=X, y=y), old(ANALYZE, X=X, y=y)
    said = f"0.1.0: {peer.seconds:.1f} s, **{peer.seconds / ours.seconds:.1f}x**"
    check_target("the first run's speed-up", peer.seconds / ours.seconds, least=2)
    yield line("First `analyze` of the digits, with compiling", ours, said)


def images():
    X, y = fashion_mnist()
    ours, peer = (warmed(process, ANALYZE, X, y, 6000) for process in (todays, released))
    said = f"0.1.0: {peer.seconds:.0f} s, {peer.value:.3f}; **{peer.seconds / ours.seconds:.1f}x**"
    check_target("the speed-up on images", peer.seconds / ours.seconds, least=4)
    check_target("the accuracy on images", ours.value, least=0.895)
    check_target("the peak on images, in GB", ours.peak, most=2.5)
    yield line("`analyze`, Fashion-MNIST 60,000 x 784", ours, said)

    X, y = X[:15_000], y[:15_000]
    ours = warmed(todays, "len(gpucx.complexity.profile(X, y))", X, y, 5000)
    peer = warmed(released, "len(gpucx.kneighbors(X, 5))", X, y, 5000)
    said = f"**{ours.seconds / peer.seconds:.0f}** searches of 0.1.0"
    check_target("the profile, in searches", ours.seconds / peer.seconds, most=20)
    yield line("Classic profile, 15,000 of those", ours, said)


def noise():
    X, y = noisy(200_000)
    boosted, started = HistGradientBoostingClassifier(random_state=0), perf_counter()
    boosted.fit(X[:150_000], y[:150_000])
    seconds, accuracy = perf_counter() - started, boosted.score(X[150_000:], y[150_000:])
    ours = warmed(todays, ANALYZE, X, y)
    said = f"boosting: {accuracy:.3f}; **{ours.seconds / seconds:.0f}** of its fits"
    check_target("the analysis, in fits", ours.seconds / seconds, most=25)
    check_target("its accuracy", ours.value, least=accuracy)
    yield line("`analyze`, 200,000 x 20, 10% wrong labels", ours, said)

    more = warmed(todays, ANALYZE, *noisy(1_000_000))
    said = f"**{more.seconds / ours.seconds:.1f}** times the line above"
    check_target("the growth in time", more.seconds / ours.seconds, most=6)
    check_target("the peak on a million rows, in GB", more.peak, most=3)
    yield line("`analyze`, 1,000,000 x 20", more, said)

    with todays() as evaluate:
        bounded, exact = (evaluate(TUNE, X=X, y=y, exact=exact) for exact in (False, True))
    said = f"`exact=True`: {exact.seconds:.0f} s, {exact.value:.3f}"
    check_target("the bounded fit's accuracy", bounded.value, least=exact.value - 0.01)
    yield line("`TunedSVC`, 150,000 x 20, 10% wrong labels", bounded, said)


if __name__ == "__main__":
    header = "Job", "Seconds", "Peak GB", "Accuracy", "Against"
    table = print_table(header, (row for part in (noise, images, first_run) for row in part()))
    publish("performance.md", "large", f"{table}\n\nMeasured on {CpuBackend().describe()}.")
