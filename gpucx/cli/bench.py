"""The ``bench`` command, which times the backends on this machine."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpucx.cli.options import BackendOptions, Force, Json, Source, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import print_heading, print_text, show_input, show_json, show_table
from gpucx.errors import import_extra

if TYPE_CHECKING:
    from gpucx.bench import Benchmark, Timing


def bench(
    source: Source | None,
    compute: BackendOptions,
    cases: Annotated[
        list[str] | None,
        typer.Option(
            "--case",
            metavar="NAME",
            help="Time only this: distances, knn, enn, renn, su, gram, svm, profile, "
            "audit or analyze.",
        ),
    ] = None,
    sizes: Annotated[
        list[int] | None,
        typer.Option(
            "--rows", metavar="N", help="Time this many rows. Default: doubling from 1,000."
        ),
    ] = None,
    columns: Annotated[int, typer.Option(metavar="N", help="Columns in the synthetic data.")] = 32,
    repeats: Annotated[int, typer.Option(metavar="N", help="Runs to take the median of.")] = 3,
    seconds: Annotated[
        float,
        typer.Option(metavar="N", help="Stop doubling the rows after about this many seconds."),
    ] = 60,
    output: Annotated[Path | None, output_option("Also write the timings, as JSON.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw log-log plots, as PNG, SVG or PDF.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Time every backend on this machine, on synthetic data or your own file."""
    from gpucx import backends
    from gpucx import bench as library

    if plot:
        import_extra("matplotlib", "report")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"{plot} must end in .png, .svg or .pdf.")
    paths = [path for path in (output, plot) if path]
    outputs = Outputs(paths, source.paths if source else [], force)
    with compute.started() as choice:
        X = y = compared = None
        if source:
            file = source.load()
            show_input(source.data, file, as_json)
            X, y = file.X, file.y
        if choice != "auto":  # a named backend is compared only with the CPU
            backend = backends.choose(choice)[0]
            compared = [backend] if backend.name == "cpu" else [backends.CpuBackend(), backend]
        benchmark = library.run(
            X,
            y,
            backends=compared,
            cases=cases or list(library.CASES),
            sizes=sizes,
            columns=columns,
            repeats=repeats,
            seconds=seconds,
            verbose=True,
        )
    with outputs.writing() as temporary:
        if output:
            temporary[0].write_text(json.dumps(benchmark.to_dict(), indent=2), encoding="utf-8")
        if plot:
            library.plot(benchmark).savefig(temporary[-1], format=plot.suffix[1:].lower())
    if as_json:
        return show_json(benchmark.to_dict())
    _show_benchmark(benchmark)
    for path in paths:
        print_text(f"Wrote {path}.")


def _show_benchmark(benchmark: "Benchmark") -> None:
    from gpucx.bench import CASES

    for name, hardware in benchmark.backends.items():
        print_text(f"{name}: {hardware}")
    print_text(", ".join(f"{name} {version}" for name, version in benchmark.versions.items()))
    print_heading(f"Median seconds and peak memory, {benchmark.columns:,} columns")
    titles = ["case", "rows", "backend", "seconds", "CPU-only", "host MB"]
    if len(benchmark.backends) > 1:
        titles += ["device MB", "seconds without transfers", "speed-up"]
    if benchmark.timings:
        rows = [[CASES[timing.case].title, *_table_cells(timing)] for timing in benchmark.timings]
        show_table(titles, [row[: len(titles)] for row in rows])
    print_text("  'CPU-only' is the part of the seconds that no GPU can speed up.")
    print_text()
    for name, cases in benchmark.crossovers().items():
        for case, n_rows in cases.items():
            verdict = "is not faster than the CPU at the largest size"
            if n_rows:
                verdict = f"is faster than the CPU from {n_rows:,} rows"
            print_text(f"{CASES[case].title}: {name} {verdict}.")
    for note in benchmark.notes:
        print_text(note)


def _table_cells(timing: "Timing") -> list[object]:
    """A timing's row of the table, without its first cell. The last three need two backends."""
    speedup = f"{timing.speedup:.1f}x" if timing.speedup else ""
    return [
        timing.rows,
        timing.backend,
        timing.seconds,
        timing.host_seconds,
        *(round(size / 1e6) for size in (timing.host_bytes, timing.device_bytes)),
        timing.resident_seconds or "",
        speedup if timing.agrees else "none: the answers differ",
    ]
