"""The command that times this machine."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpucx.cli.options import Engine, Force, Json, Source, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_input, show_json, show_rows
from gpucx.errors import import_extra

if TYPE_CHECKING:
    from gpucx.bench import Benchmark, Timing


def bench(
    source: Source | None,
    engine: Engine,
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
        typer.Option("--rows", metavar="N", help="Time this size. Default: doubling from 1,000."),
    ] = None,
    columns: Annotated[int, typer.Option(metavar="N", help="Width of the synthetic data.")] = 32,
    repeats: Annotated[int, typer.Option(metavar="N", help="Runs to take the median of.")] = 3,
    seconds: Annotated[
        float, typer.Option(metavar="N", help="About how long to go on doubling.")
    ] = 60,
    output: Annotated[Path | None, output_option("Write the figures as JSON.")] = None,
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
    wanted = [path for path in (output, plot) if path]
    outputs = Outputs(wanted, source.paths if source else [], force)
    with engine.started() as choice:
        X = y = compared = None
        if source:
            table = source.load()
            show_input(source.data, table, as_json)
            X, y = table.X, table.y
        if choice != "auto":
            backend = backends.choose(choice)[0]
            compared = [backend] if backend.name == "cpu" else [backends.CpuBackend(), backend]
        found = library.run(
            *(X, y),
            backends=compared,
            cases=cases or list(library.CASES),
            sizes=sizes,
            columns=columns,
            repeats=repeats,
            seconds=seconds,
            verbose=True,
        )
    with outputs.writing() as scratch:
        if output:
            scratch[0].write_text(json.dumps(found.to_dict(), indent=2), encoding="utf-8")
        if plot:
            library.plot(found).savefig(scratch[-1], format=plot.suffix[1:].lower())
    if as_json:
        return show_json(found.to_dict())
    _show(found)
    for path in wanted:
        say(f"Wrote {path}.")


def _show(found: "Benchmark") -> None:
    from gpucx.bench import CASES

    for name, hardware in found.backends.items():
        say(f"{name}: {hardware}")
    say(", ".join(f"{name} {version}" for name, version in found.versions.items()))
    heading(f"Median seconds and peak memory, {found.columns:,} columns")
    titles = ["case", "rows", "backend", "seconds", "on the host", "host MB"]
    if len(found.backends) > 1:
        titles += ["device MB", "no transfers", "speed-up"]
    if found.timings:
        show_rows(titles, [[CASES[t.case].title, *_cells(t)][: len(titles)] for t in found.timings])
    say("  No GPU can save the seconds on the host, so they bound what one could gain.")
    say()
    for name, cases in found.crossovers().items():
        for case, rows in cases.items():
            verdict = f"wins from {rows:,} rows" if rows else "does not win at the largest size"
            say(f"{CASES[case].title}: {name} {verdict}.")
    for note in found.notes:
        say(note)


def _cells(timing: "Timing") -> list[object]:
    speedup = f"{timing.speedup:.1f}x" if timing.speedup else ""
    return [
        *(timing.rows, timing.backend, timing.seconds, timing.host_seconds),
        *(round(size / 1e6) for size in (timing.host_bytes, timing.device_bytes)),
        timing.resident_seconds or "",
        speedup if timing.agrees else "none: the answers differ",
    ]
