"""A benchmark as log-log plots of time against rows."""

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
    for place, case in enumerate(cases, start=1):
        axes = figure.add_subplot(height, width, place, title=CASES[case].title)
        axes.set(xscale="log", yscale="log", xlabel="rows", ylabel="seconds")
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        axes.grid(alpha=0.3)
        for number, backend in enumerate(benchmark.backends):
            own = [t for t in benchmark.timings if (t.case, t.backend) == (case, backend)]
            rows, style = [t.rows for t in own], {"color": f"C{number}", "marker": "."}
            axes.plot(rows, [t.seconds for t in own], label=backend, **style)
            if any(t.resident_seconds for t in own):
                label = f"{backend}, no transfers"
                axes.plot(rows, [t.resident_seconds for t in own], label=label, ls="--", **style)
        axes.legend(fontsize="small")
    figure.suptitle("; ".join(f"{name}: {what}" for name, what in benchmark.backends.items()))
    return figure
