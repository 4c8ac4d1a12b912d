"""Every feature through each interface, on real tables that nothing was tuned on.

A ratio is the time over that of the same job on an array of numbers, the quickest way in. Commands
run in this process, so they count reading and writing but not Python's start.

python -m benchmarks.interfaces
"""

import contextlib
import io
import tempfile
import time
import warnings
from pathlib import Path

import gpucx
from benchmarks.common import print_table, publish
from benchmarks.tables import whole_table
from gpucx.backends import CpuBackend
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


def seconds(job, *arguments):
    """The best of as many runs as fit in a second."""
    times = []
    while sum(times) < 1 and len(times) < 5:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def command(line, *files):
    name, *options = line.split()
    assert run([name, *files, *options, *["--force"] * ("-o" in options)]) == 0


def timings(name):
    X, y = whole_table(name)
    array = TableEncoder("codes", missing="keep").fit_transform(X)
    X.assign(label=y).to_csv("table.csv", index=False)
    for feature, (job, line) in FEATURES.items():
        job(X[:600], y[:600])  # so that no compiling is timed
        times = {"array": seconds(job, array, y), "frame": seconds(job, X, y)}
        if line:
            times["command"] = seconds(command, line, "table.csv")
        yield feature, len(X), times
    on_array, on_frame = (
        gpucx.analysis.train(array, y).model,
        gpucx.analysis.Model.load("out.gpucx"),
    )
    times = {"array": seconds(on_array.predict, array), "frame": seconds(on_frame.predict, X)}
    times["command"] = seconds(command, "predict -o out.csv", "out.gpucx", "table.csv")
    yield "predict", len(X), times


def lines():
    for name in TABLES:
        for feature, rows, times in timings(name):
            array, ways = times["array"], ("frame", "command")
            ratios = (f"{times[way] / array:.1f}x" if way in times else "" for way in ways)
            yield feature, f"{rows:,}", f"{array:.3f}", *ratios


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
        table = print_table(("Feature", "Rows", "Array, s", "Frame", "Command"), lines())
    publish("performance.md", "interfaces", f"{table}\n\nMeasured on {CpuBackend().describe()}.")
