"""The whole job at real sizes: its time on the host, its memory, and beside the released gpucx.

    python -m benchmarks.large [host] [million] [whole]

Needs the bench extra, Debian's dataset-fashion-mnist, this repository's history and 4 GB of disk.
Takes about 15 minutes. Rewrites the tables in docs/performance.md.
"""

import sys
from functools import partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.preprocessing import StandardScaler

import gpucx
from benchmarks.common import (
    best_times,
    check_target,
    fashion_mnist,
    print_table,
    publish,
    seconds_and_peak,
)
from benchmarks.released import released, todays
from benchmarks.tables import embeddings, whole_table
from gpucx.backends import CpuBackend
from gpucx.backends.clock import stopwatch

# Each job, and the seconds that 0.2.0 spent outside its primitives, as a share of its whole time.
HOST_JOBS = [
    ("audit", (200_000, 384, 10), 24 / 35),
    ("audit", (1_000_000, 16, 10), 22 / 68),
    ("audit", (20_000, 64, 1000), 1.0),
    ("complexity.profile", (200_000, 64, 10), 21 / 53),
]
ANALYZE = "gpucx.analyze(X, y).test.accuracy"
TUNE = (
    "gpucx.svm.TunedSVC(exact=exact).fit(X[:-50_000], y[:-50_000]).score(X[-50_000:], y[-50_000:])"
)


def metered(job, X, y):
    """Seconds, those on the host, and the peak above the table as a multiple of it."""
    job(X[:12_000], y[:12_000])
    on_host = []

    def timed():
        with stopwatch() as watch:
            job(X, y)
        on_host.append(watch.host_seconds)

    seconds, peak = seconds_and_peak(timed)
    return seconds, on_host[0], 1e6 * peak / X.nbytes


def host_lines():
    for name, shape, host_share in HOST_JOBS:
        X, y = embeddings(*shape)
        seconds, on_host, peak = metered(attrgetter(name)(gpucx), X, y)
        before = warmed(released, f"type(gpucx.{name}(X, y)).__name__", X, y).seconds
        title = "`{}`, {:,} x {}, {:,} classes".format(name.rpartition(".")[2], *shape)
        check_target(f"{title}: the host's time", on_host / (host_share * before), most=1 / 6)
        said = f"0.2.0: {before:.1f} s"
        if shape[1] == 384:
            jobs = partial(gpucx.kneighbors, X, 30), partial(StandardScaler().fit_transform, X)
            search, scaling = best_times(*jobs)
            passes = (seconds - search) / scaling
            check_target("the audit beyond its search, in passes of scaling", passes, most=14)
            check_target("its peak, in tables", peak, most=3)
            said += f"; one search and **{passes:.0f}** passes of `StandardScaler`"
        if shape[2] == 1000:
            ratio = seconds / metered(gpucx.audit, *embeddings(*shape[:2], 10))[0]
            check_target("1,000 classes against 10", ratio, most=3)
            said += f"; **{ratio:.1f}** times 10 classes"
        yield title, f"{seconds:.1f}", f"{on_host:.1f}", f"{peak:.1f}", said


def host():
    header = "Job", "Seconds", "On the host", "Peak above the table, in tables", "Against"
    publish_measured("host", print_table(header, host_lines()))


def million():
    """Through the command line, from a file."""
    with TemporaryDirectory() as folder, todays() as evaluate:
        X, y = Path(folder, "X.npy"), Path(folder, "y.npy")
        mapped = np.lib.format.open_memmap(X, "w+", np.float32, (1_000_000, 768))
        np.save(y, embeddings(*mapped.shape, 10, out=mapped)[1])
        del mapped
        words = ["audit", str(X), "--labels", str(y), "-o", f"{folder}/found.csv"]
        ours = evaluate("gpucx.cli.run(words)", words=words)
    check_target("the exit status", ours.value, most=0)
    check_target("the peak on a million embeddings, in GB", ours.peak, most=12)
    text = f"`gpucx audit` of a 1,000,000 x 768 float32 `.npy` takes {ours.seconds:.0f} s"
    publish("performance.md", "million", f"{text} and {ours.peak:.1f} GB, with the file's 3.1.")


def publish_measured(section, table):
    publish("performance.md", section, f"{table}\n\nMeasured on {CpuBackend().describe()}.")


def noisy(rows):
    """A tenth of the labels are wrong."""
    return make_classification(rows, 20, n_informative=10, flip_y=0.2, random_state=0)


def warmed(process, expression, X, y, warming=12_000):
    """The outcome in a fresh process, after a smaller run has compiled what it needs."""
    with process() as evaluate:
        step = max(1, len(y) // warming)
        evaluate(expression, X=X[::step], y=y[::step])
        return evaluate(expression, X=X, y=y)


def line(case, ours, peer):
    accuracy = f"{ours.value:.3f}" if isinstance(ours.value, float) else ""
    return case, f"{ours.seconds:.1f}", f"{ours.peak:.1f}", accuracy, peer


def images():
    X, y = fashion_mnist()
    ours, peer = (warmed(process, ANALYZE, X, y, 6000) for process in (todays, released))
    said = f"0.2.0: {peer.seconds:.0f} s, {peer.value:.3f}"
    check_target("the speed-up on images", peer.seconds / ours.seconds, least=1)
    check_target("the accuracy on images", ours.value, least=0.895)
    check_target("the peak on images, in GB", ours.peak, most=2.5)
    yield line("`analyze`, Fashion-MNIST 60,000 x 784", ours, said)

    ours, peer = (warmed(own, "len(gpucx.audit(X, y).rows)", X, y) for own in (todays, released))
    yield line("`audit` of those", ours, f"0.2.0: {peer.seconds:.0f} s")

    X, y = X[:15_000], y[:15_000]
    ours = warmed(todays, "len(gpucx.complexity.profile(X, y))", X, y, 5000)
    peer = warmed(released, "len(gpucx.complexity.profile(X, y))", X, y, 5000)
    check_target("the profile's speed-up", peer.seconds / ours.seconds, least=1)
    yield line("Classic profile, 15,000 of those", ours, f"0.2.0: {peer.seconds:.1f} s")


def military():
    X, y = whole_table("military")
    for name, job in ("analyze", ANALYZE), ("audit", "len(gpucx.audit(X, y).rows)"):
        ours, peer = (warmed(process, job, X, y) for process in (todays, released))
        said = f"0.2.0: {peer.seconds:.0f} s" + (f", {peer.value:.3f}" if name == "analyze" else "")
        yield line(f"`{name}`, military, {len(X):,} x {X.shape[1]}", ours, said)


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


def many_classes():
    X, y = embeddings(200_000, 64, 10)
    ours, peer = (warmed(process, ANALYZE, X, y) for process in (todays, released))
    check_target("the speed-up on ten classes", peer.seconds / ours.seconds, least=3)
    check_target("the accuracy on ten classes", ours.value, least=peer.value - 0.002)
    said = f"0.2.0: {peer.seconds:.0f} s, {peer.value:.3f}"
    yield line("`analyze`, 200,000 x 64, 10 classes, 10% wrong labels", ours, said)


def whole():
    header = "Job", "Seconds", "Peak GB", "Accuracy", "Against"
    parts = noise, many_classes, images, military
    publish_measured("large", print_table(header, (row for part in parts for row in part())))


if __name__ == "__main__":
    for part in host, million, whole:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
