"""Drawing a benchmark as log-log plots of time against the number of rows."""

from typing import Any

from gpucx.backends.arrays import ceil_div
from gpucx.bench.cases import CASES
from gpucx.bench.runner import Benchmark
from gpucx.errors import import_extra


def plot(benchmark: Benchmark) -> Any:
    """A matplotlib figure with a plot per case and a line per backend. Needs the report extra."""
    figures = import_extra("matplotlib.figure", "report")
    cases = list(dict.fromkeys(timing.case for timing in benchmark.timings))
    width = max(1, min(4, len(cases)))
    height = max(1, ceil_div(len(cases), width))
    figure = figures.Figure(figsize=(3 * width, 2.6 * height + 0.6), layout="constrained")
    for position, case in enumerate(cases, start=1):
        axes = figure.add_subplot(height, width, position, title=CASES[case].title)
        axes.set(xscale="log", yscale="log", xlabel="rows", ylabel="seconds")
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
        for number, backend in enumerate(benchmark.backends):
            timings = [t for t in benchmark.timings if (t.case, t.backend) == (case, backend)]
            rows = [t.rows for t in timings]
            style = {"color": f"C{number}", "marker": "."}
            axes.plot(rows, [t.seconds for t in timings], label=backend, **style)
            if any(t.resident_seconds for t in timings):
                seconds = [t.resident_seconds for t in timings]
                axes.plot(rows, seconds, label=f"{backend}, no transfers", ls="--", **style)
        axes.legend(fontsize="small")
    figure.suptitle("; ".join(f"{name}: {device}" for name, device in benchmark.backends.items()))
    return figure
