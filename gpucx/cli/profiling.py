"""The command that measures how hard one table is, or each of many."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from gpucx._utils.text import find_name, pluralize, printable
from gpucx.cli.findings import show_measures
from gpucx.cli.options import (
    Engine,
    Force,
    Json,
    Report,
    Scale,
    Seed,
    Source,
    metric_named,
    metric_option,
    output_option,
    scale_named,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import (
    complain,
    explain,
    heading,
    say,
    show_compressed,
    show_input,
    show_json,
    show_rows,
)
from gpucx.errors import ConvergenceError
from gpucx.progress import progress_bars, track

if TYPE_CHECKING:
    from gpucx.backends import BackendLike
    from gpucx.complexity import Profile
    from gpucx.data.table import Table
    from gpucx.efficacy import Recommendations
    from gpucx.io.table import LoadedFile

_FACTS = "file", "target", "rows", "columns", "classes"
_MEASURES_SHOWN = "F1", "L2", "N1", "N3"


class Measured(NamedTuple):
    file: "LoadedFile"
    table: "Table"
    profile: "Profile"
    advice: "Recommendations"

    def to_dict(self) -> dict[str, Any]:
        return {
            "input": self.file.summary(),
            "backend": self.profile.backend,
            "convention": self.profile.convention,
            "compressed_columns": self.profile.compressed_columns,
            "complexity": dict(self.profile),
            "standings": self.profile.standings,
            "advice": self.advice.to_dict(),
        }


@dataclass
class Method:
    """What to measure, and how."""

    convention: Annotated[
        str, typer.Option(metavar="NAME", help="The set of measures: classic or survey.")
    ] = "classic"
    metric: Annotated[str | None, metric_option("the convention's own")] = None
    scale: Scale = "auto"
    sample: Annotated[
        int | None, typer.Option(metavar="ROWS", help="Measure a stratified sample of this size.")
    ] = None
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Advise from your own gpucx study.")
    ] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        from gpucx.complexity.catalog import CONVENTIONS
        from gpucx.efficacy import Study

        self.convention = find_name(self.convention, list(CONVENTIONS), "convention")
        self.metric, self.scaling = (
            self.metric and metric_named(self.metric),
            scale_named(self.scale),
        )
        self._study: Study | None = Study.load(self.rules) if self.rules else None

    def measure(self, file: "LoadedFile", backend: "BackendLike") -> Measured:
        from gpucx import complexity, efficacy
        from gpucx.data.table import Table

        table = Table.of(file.X, file.y)
        settings: dict[str, Any] = {"scale": self.scaling, "random_state": self.seed}
        settings |= {"backend": backend, "verbose": True}
        found = complexity.profile(
            table,
            None,
            convention=self.convention,
            metric=self.metric,
            sample=self.sample,
            **settings,
        )
        if self.convention == "classic":
            advice = efficacy.advise_from(found, study=self._study)
        else:
            metric = self.metric or "euclidean"
            advice = efficacy.advise(table, None, study=self._study, metric=metric, **settings)
        return Measured(file, table, found, advice)


def profile(
    source: Source,
    engine: Engine,
    method: Method,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MORE]...", help="More files. Any of them may be a folder."),
    ] = None,
    output: Annotated[
        Path | None, output_option("A table with a row for each file. For several: profiles.csv.")
    ] = None,
    report: Report = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Measure how hard tables are to classify, and advise on noise filters."""
    from gpucx import pages
    from gpucx.io.writing import check_formats

    several = bool(more) or _holds_tables(source.data)
    if several and (report or source.labels):
        raise ValueError(f"{'--report' if report else '--labels'} takes one data file.")
    output = output or (Path("profiles.csv") if several else None)
    names = _files([source.data, *(more or [])], output)
    inputs = [*names, *filter(None, [source.labels, method.rules])]
    outputs = Outputs([*filter(None, [output, report])], inputs, force)
    check_formats(*filter(None, [output]))
    if report:
        pages.require_report()
    with engine.started() as backend:
        if several:
            return _profile_each(source, names, method, backend, outputs, as_json)
        file = source.load()
        show_input(source.data, file, as_json)
        found = method.measure(file, backend)
    with outputs.writing() as scratches:
        if output:
            _write({source.data: found.to_dict()}, scratches[0])
        if report:
            scratches[-1].write_text(_page(source, method, found), encoding="utf-8")
    if as_json:
        return show_json(
            found.to_dict() | ({"output": str(outputs.paths[0])} if outputs.paths else {})
        )
    _show(found)
    if outputs.paths:
        say()
        say(f"Wrote {' and '.join(map(str, outputs.paths))}.")


def _holds_tables(name: str) -> bool:
    """Whether it is a folder of several tables, and not of one table's parts."""
    from gpucx.io.formats.typed import is_data_set

    return Path(name).is_dir() and not is_data_set(Path(name))


def _files(given: list[str], output: Path | None) -> list[str]:
    """Each name once, with a folder replaced by its files, less this command's earlier output."""
    names = []
    for name in given:
        if not _holds_tables(name):
            names.append(name)
            continue
        visible = [p for p in sorted(Path(name).iterdir()) if p.is_file() and p.name[0] != "."]
        if not (found := [str(path) for path in visible if not _is_output(path, output)]):
            raise ValueError(f"The folder {name} has no files.")
        names += found
    return list(dict.fromkeys(names))


def _is_output(path: Path, output: Path | None) -> bool:
    """A data file of the output's name must stay an input, so that it is never replaced."""
    from gpucx.io.cells import Options
    from gpucx.io.formats import read_cells

    if not (output and output.exists() and path.samefile(output)):
        return False
    with suppress(ValueError):
        return tuple(read_cells(str(path), Options()).table.column_names[: len(_FACTS)]) == _FACTS
    return False


def _profile_each(
    source: Source,
    names: list[str],
    method: Method,
    backend: "BackendLike",
    outputs: Outputs,
    as_json: bool,
) -> None:
    with progress_bars(True):
        results = {
            name: _result_of(replace(source, data=name), method, backend)
            for name in track(names, len(names), "Files", even=False)
        }
    failed = {name: result["error"] for name, result in results.items() if "error" in result}
    for name, reason in failed.items():
        complain("Skipped", f"{name}: {reason}")
    if len(failed) == len(names):
        raise ValueError("No file could be profiled.")
    with outputs.writing() as (scratch,):
        _write(results, scratch)
    if as_json:
        files = [{"file": name} | result for name, result in results.items()]
        return show_json({"files": files, "output": str(outputs.paths[0])})
    lines = [_line(name, result) for name, result in results.items() if name not in failed]
    titles = [*_FACTS, *_MEASURES_SHOWN, "filter"]
    show_rows(titles, [["" if line[t] is None else line[t] for t in titles] for line in lines])
    for line in lines:
        if line["notes"]:
            say(f"{line['file']}: {line['notes']}")
    say()
    skipped = f" Skipped: {pluralize(len(failed), 'file')}." * bool(failed)
    say(f"Wrote every measure of {pluralize(len(lines), 'file')} to {outputs.paths[0]}.{skipped}")


def _result_of(source: Source, method: Method, backend: "BackendLike") -> dict[str, Any]:
    """One file's JSON, with any warnings among its notes; or its error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = method.measure(source.load(), backend).to_dict()
        except (ValueError, OSError, MemoryError, ConvergenceError) as error:
            return {"error": explain(error).removeprefix(f"{source.data}: ")}
    result["input"]["notes"] += list(dict.fromkeys(str(warning.message) for warning in caught))
    return result


def _line(name: str, result: dict[str, Any]) -> dict[str, Any]:
    name = printable(name)  # a file's name need not be valid text
    if "error" in result:
        return {"file": name, "error": printable(result["error"])}
    read = result["input"]
    columns = read["numeric_columns"] + read["nominal_columns"]
    facts = name, str(read["target"]), read["rows"], columns, len(read["classes"])
    last = {"filter": result["advice"]["best"], "notes": " ".join(read["notes"]) or None}
    return dict(zip(_FACTS, facts, strict=True)) | result["complexity"] | last | {"error": None}


def _write(results: dict[str, dict[str, Any]], path: Path) -> None:
    import numpy as np
    import pyarrow as pa

    from gpucx.io.cells import numbered
    from gpucx.io.writing import Extract

    lines = [_line(name, result) for name, result in results.items()]
    table = pa.table({title: [line.get(title) for line in lines] for title in max(lines, key=len)})
    Extract(numbered(table), np.arange(len(lines))).write(path)


def _page(source: Source, method: Method, found: Measured) -> str:
    from gpucx.efficacy.report import profile_page

    file, table, measured, advice = found
    settings: dict[str, Any] = {"metric": method.metric, "scale": method.scaling}
    settings |= source.page_heading(file)
    return profile_page(table, measured, advice, numbers=file.X.index.to_numpy(), **settings)


def _show(found: Measured) -> None:
    from gpucx.complexity.reference import summary_of

    _, _, measured, advice = found
    show_compressed(measured.compressed_columns)
    show_measures(measured, f"Complexity ({measured.convention} measures, on {measured.backend})")
    say(f"  {summary_of(measured.convention, measured['N3'])}")
    heading("Advice")
    say(f"  {advice.summary}")
    for sentence in advice.outside:
        say(f"  {sentence}")
    if advice.best:
        say(f"  Try: gpucx clean DATA --filter {advice.best}. For other models, omit --filter.")
