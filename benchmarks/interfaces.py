"""Time each feature on an array, on a DataFrame and through the command line.

    python -m benchmarks.interfaces

The ratios are relative to the array, which is the fastest input. Commands run in this process, so
their times include reading and writing but not starting Python. Rewrites a table in
docs/performance.md.
"""

import contextlib
import io
import tempfile
import time
import warnings
from pathlib import Path

import gpucx
from benchmarks.common import print_table, publish_with_hardware
from benchmarks.tables import whole_table
from gpucx.cli import run
from gpucx.data import TableEncoder

TABLES = "mortgages", "marriages"
FEATURES = {
    "profile": (gpucx.complexity.profile, "profile"),
    "audit": (gpucx.audit, "audit -o out.csv"),
    "AuditFilter": (gpucx.auditing.AuditFilter().fit_resample, "clean -o out.csv --no-validate"),
    "ENN": (gpucx.filters.ENN().fit_resample, "clean --filter ENN -o out.csv --no-validate"),
    "DCBFS": (gpucx.selection.DCBFS().fit_transform, "select -o out.csv --no-validate"),
    "ReliefF": (
        gpucx.selection.ReliefF().fit_transform,
        "select --method relieff -o out.csv --no-validate",
    ),
    "TunedSVC": (gpucx.svm.TunedSVC().fit, None),
    "train": (gpucx.analysis.train, "train -o out.gpucx"),
}


def best_seconds(job, *arguments):
    """Return the shortest of up to five runs, stopping once they add up to a second."""
    times = []
    while sum(times) < 1 and len(times) < 5:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def command(line, *files):
    name, *options = line.split()
    if "-o" in options:
        options.append("--force")
    assert run([name, *files, *options]) == 0


def timings(name):
    X, y = whole_table(name)
    array = TableEncoder("codes", missing="keep").fit_transform(X)
    X.assign(label=y).to_csv("table.csv", index=False)
    for feature, (job, line) in FEATURES.items():
        job(X[:600], y[:600])  # so that no compiling is timed
        times = {"array": best_seconds(job, array, y), "frame": best_seconds(job, X, y)}
        if line:
            times["command"] = best_seconds(command, line, "table.csv")
        yield feature, len(X), times
    array_model = gpucx.analysis.train(array, y).model
    frame_model = gpucx.analysis.Model.load("out.gpucx")
    times = {
        "array": best_seconds(array_model.predict, array),
        "frame": best_seconds(frame_model.predict, X),
    }
    times["command"] = best_seconds(command, "predict -o out.csv", "out.gpucx", "table.csv")
    yield "predict", len(X), times


def table_rows():
    for name in TABLES:
        for feature, rows, times in timings(name):
            array = times["array"]
            ratios = (
                f"{times[way] / array:.1f}x" if way in times else "" for way in ("frame", "command")
            )
            yield feature, f"{rows:,}", f"{array:.3f}", *ratios


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
        table = print_table(("Feature", "Rows", "Array, s", "Frame", "Command"), table_rows())
    publish_with_hardware("interfaces", table)
