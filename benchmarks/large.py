"""Measure the time, host time and memory of whole jobs on large tables.

    python -m benchmarks.large [host] [million] [whole]

Needs the bench extra, Debian's dataset-fashion-mnist and 4 GB of disk. Takes up to 15 minutes.
Rewrites the tables in docs/performance.md.
"""

from functools import partial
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
    publish_with_hardware,
    run_sections,
    seconds_and_peak,
)
from benchmarks.isolated import separate_process
from benchmarks.tables import synthetic_embeddings, whole_table
from gpucx.backends.clock import stopwatch

# Each job, with the rows, columns and classes of its table.
HOST_JOBS = [
    (gpucx.audit, 200_000, 384, 10),
    (gpucx.audit, 1_000_000, 16, 10),
    (gpucx.audit, 20_000, 64, 1000),
    (gpucx.complexity.profile, 200_000, 64, 10),
]
# Expressions to evaluate in a separate process. Those that give a float give an accuracy.
ANALYZE = "gpucx.analyze(X, y).test.accuracy"
AUDIT = "len(gpucx.audit(X, y).rows)"
PROFILE = "len(gpucx.complexity.profile(X, y))"
TUNE = (
    "gpucx.svm.TunedSVC(exact=exact).fit(X[:-50_000], y[:-50_000]).score(X[-50_000:], y[-50_000:])"
)


def measure(job, X, y):
    """Return the job's seconds, its host seconds, and its extra memory as a multiple of X's."""
    job(X[:12_000], y[:12_000])  # compiles what the job needs
    host_seconds = []

    def run():
        with stopwatch() as watch:
            job(X, y)
        host_seconds.append(watch.host_seconds)

    seconds, peak_mb = seconds_and_peak(run)
    return seconds, host_seconds[0], 1e6 * peak_mb / X.nbytes


def host_rows():
    for job, n_rows, n_columns, n_classes in HOST_JOBS:
        X, y = synthetic_embeddings(n_rows, n_columns, n_classes)
        seconds, host_seconds, memory = measure(job, X, y)
        title = f"`{job.__name__}`, {n_rows:,} x {n_columns}, {n_classes:,} classes"
        comparison = ""
        if n_columns == 384:
            search, scaling = best_times(
                partial(gpucx.kneighbors, X, 30), partial(StandardScaler().fit_transform, X)
            )
            passes = (seconds - search) / scaling
            check_target("the time beyond the search, in scaling passes", passes, at_most=14)
            check_target("the extra memory, in table sizes", memory, at_most=3)
            comparison = f"as long as one search plus {passes:.0f} passes of `StandardScaler`"
        if n_classes == 1000:
            ratio = seconds / measure(job, *synthetic_embeddings(n_rows, n_columns, 10))[0]
            check_target("the time for 1,000 classes over that for 10", ratio, at_most=3)
            comparison = f"{ratio:.1f} times as long as with 10 classes"
        yield title, f"{seconds:.1f}", f"{host_seconds:.1f}", f"{memory:.1f}", comparison


def host():
    header = "Job", "Seconds", "Host seconds", "Extra memory, in table sizes", "Comparison"
    publish_with_hardware("host", print_table(header, host_rows()))


def million():
    """Audit a file of a million embeddings through the command line."""
    with TemporaryDirectory() as folder, separate_process() as evaluate:
        matrix_path = Path(folder, "X.npy")
        labels_path = Path(folder, "y.npy")
        matrix = np.lib.format.open_memmap(matrix_path, "w+", np.float32, (1_000_000, 768))
        np.save(labels_path, synthetic_embeddings(*matrix.shape, 10, out=matrix)[1])
        del matrix
        command = ["audit", str(matrix_path), "--labels", str(labels_path)]
        outcome = evaluate("gpucx.cli.run(command)", command=[*command, "-o", f"{folder}/out.csv"])
    check_target("the exit status", outcome.value, at_most=0)
    check_target("the peak on a million embeddings, in GB", outcome.peak_gb, at_most=12)
    sentence = (
        f"`gpucx audit` of a 1,000,000 x 768 float32 `.npy` file takes {outcome.seconds:.0f} s "
        f"and {outcome.peak_gb:.1f} GB, including the 3.1 GB file."
    )
    publish("performance.md", "million", sentence)


def noisy_table(n_rows):
    """Return a two-class table in which a tenth of the labels are wrong."""
    return make_classification(n_rows, 20, n_informative=10, flip_y=0.2, random_state=0)


def run_separately(expression, X, y, warm_up_rows=12_000):
    """Evaluate the expression in a new process, after a small run that compiles what it needs."""
    with separate_process() as evaluate:
        step = max(1, len(y) // warm_up_rows)
        evaluate(expression, X=X[::step], y=y[::step])
        return evaluate(expression, X=X, y=y)


def table_row(case, outcome, comparison=""):
    accuracy = f"{outcome.value:.3f}" if isinstance(outcome.value, float) else ""
    return case, f"{outcome.seconds:.1f}", f"{outcome.peak_gb:.1f}", accuracy, comparison


def noisy_label_rows():
    X, y = noisy_table(200_000)
    boosting = HistGradientBoostingClassifier(random_state=0)
    started = perf_counter()
    boosting.fit(X[:150_000], y[:150_000])
    boosting_seconds = perf_counter() - started
    boosting_accuracy = boosting.score(X[150_000:], y[150_000:])

    analysis = run_separately(ANALYZE, X, y)
    ratio = analysis.seconds / boosting_seconds
    check_target("the analysis's time, in boosting fits", ratio, at_most=25)
    check_target("the analysis's accuracy", analysis.value, at_least=boosting_accuracy)
    comparison = (
        f"one fit of scikit-learn's boosting scores {boosting_accuracy:.3f}, "
        f"and is {ratio:.0f} times as fast"
    )
    yield table_row("`analyze`, 200,000 x 20, 10% wrong labels", analysis, comparison)

    larger = run_separately(ANALYZE, *noisy_table(1_000_000))
    growth = larger.seconds / analysis.seconds
    check_target("the growth in time", growth, at_most=6)
    check_target("the peak on a million rows, in GB", larger.peak_gb, at_most=3)
    comparison = f"{growth:.1f} times as long as the line above"
    yield table_row("`analyze`, 1,000,000 x 20", larger, comparison)

    with separate_process() as evaluate:
        sampled = evaluate(TUNE, X=X, y=y, exact=False)
        exact = evaluate(TUNE, X=X, y=y, exact=True)
    check_target("the sampled fit's accuracy", sampled.value, at_least=exact.value - 0.01)
    comparison = f"`exact=True` takes {exact.seconds:.0f} s and scores {exact.value:.3f}"
    yield table_row("`TunedSVC`, 150,000 x 20, 10% wrong labels", sampled, comparison)


def ten_class_rows():
    analysis = run_separately(ANALYZE, *synthetic_embeddings(200_000, 64, 10))
    yield table_row("`analyze`, 200,000 x 64, 10 classes, 10% wrong labels", analysis)


def image_rows():
    X, y = fashion_mnist()
    analysis = run_separately(ANALYZE, X, y, warm_up_rows=6000)
    check_target("the accuracy on images", analysis.value, at_least=0.895)
    check_target("the peak on images, in GB", analysis.peak_gb, at_most=2.5)
    yield table_row("`analyze`, Fashion-MNIST 60,000 x 784", analysis)
    yield table_row("`audit`, the same images", run_separately(AUDIT, X, y))
    profile = run_separately(PROFILE, X[:15_000], y[:15_000], warm_up_rows=5000)
    yield table_row("Classic profile, 15,000 of the images", profile)


def military_rows():
    X, y = whole_table("military")
    for name, expression in ("analyze", ANALYZE), ("audit", AUDIT):
        case = f"`{name}`, military, {len(X):,} x {X.shape[1]}"
        yield table_row(case, run_separately(expression, X, y))


def whole():
    header = "Job", "Seconds", "Peak GB", "Accuracy", "Comparison"
    groups = noisy_label_rows, ten_class_rows, image_rows, military_rows
    rows = (row for group in groups for row in group())
    publish_with_hardware("large", print_table(header, rows))


if __name__ == "__main__":
    run_sections(host, million, whole)
