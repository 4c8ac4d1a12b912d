"""The ``profile`` command, which measures how hard tables are to classify.

One file gets its measures and advice printed. Several files get a table with a row for each, and
a file that fails is skipped.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from gpucx._utils.text import find_name, pluralize, printable
from gpucx.cli.findings import show_measures
from gpucx.cli.options import (
    BackendOptions,
    Force,
    Json,
    Report,
    Scale,
    Seed,
    Source,
    metric_option,
    output_option,
    parse_metric,
    parse_scale,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import (
    error_message,
    print_notice,
    print_text,
    show_compressed,
    show_input,
    show_json,
    show_paragraphs,
    show_table,
)
from gpucx.errors import ConvergenceError
from gpucx.progress import progress_bars, track

if TYPE_CHECKING:
    from gpucx.backends import BackendLike
    from gpucx.complexity import Profile
    from gpucx.data.table import Table
    from gpucx.efficacy import Recommendations
    from gpucx.io.table import LoadedFile

_LEADING_COLUMNS = "file", "target", "rows", "columns", "classes"
_MEASURES_SHOWN = "F1", "L2", "N1", "N3"


class ProfiledFile(NamedTuple):
    """One file with its measures and advice."""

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
class ProfileOptions:
    """What to measure, and how."""

    convention: Annotated[
        str, typer.Option(metavar="NAME", help="The set of measures: classic or survey.")
    ] = "classic"
    metric: Annotated[str | None, metric_option("the one that the convention uses")] = None
    scale: Scale = "auto"
    sample: Annotated[
        int | None, typer.Option(metavar="ROWS", help="Measure a stratified sample of this size.")
    ] = None
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the advice from rules that gpucx study wrote."),
    ] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        from gpucx.complexity.catalog import CONVENTIONS
        from gpucx.efficacy import Study

        self.convention = find_name(self.convention, list(CONVENTIONS), "convention")
        self.metric = self.metric and parse_metric(self.metric)
        self.scaling = parse_scale(self.scale)
        self._study: Study | None = Study.load(self.rules) if self.rules else None

    def measure(self, file: "LoadedFile", backend: "BackendLike") -> ProfiledFile:
        """Compute a file's complexity measures, and the advice on which noise filters help."""
        from gpucx import complexity, efficacy
        from gpucx.data.table import Table

        table = Table.from_input(file.X, file.y)
        shared: dict[str, Any] = {
            "scale": self.scaling,
            "random_state": self.seed,
            "backend": backend,
            "verbose": True,
        }
        measures = complexity.profile(
            table,
            None,
            convention=self.convention,
            metric=self.metric,
            sample=self.sample,
            **shared,
        )
        if self.convention == "classic":
            advice = efficacy.advise_from(measures, study=self._study)
        else:  # the advice needs the classic measures, so it computes them
            metric = self.metric or "euclidean"
            advice = efficacy.advise(table, None, study=self._study, metric=metric, **shared)
        return ProfiledFile(file, table, measures, advice)


def profile(
    source: Source,
    compute: BackendOptions,
    options: ProfileOptions,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MORE]...", help="More files. Any of them may be a folder."),
    ] = None,
    output: Annotated[
        Path | None,
        output_option(
            "Write a table with a row for each file. Default for several files: profiles.csv."
        ),
    ] = None,
    report: Report = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Measure how hard tables are to classify, and advise on noise filters."""
    from gpucx import pages
    from gpucx.io.writing import check_formats

    has_several = bool(more) or _is_folder_of_tables(source.data)
    if has_several and (report or source.labels):
        raise ValueError(f"{'--report' if report else '--labels'} takes one data file.")
    if has_several and not output:
        output = Path("profiles.csv")
    names = _expand_folders([source.data, *(more or [])], output)
    inputs = [*names, *filter(None, [source.labels, options.rules])]
    outputs = Outputs([*filter(None, [output, report])], inputs, force)
    check_formats(*filter(None, [output]))
    if report:
        pages.require_report()
    with compute.started() as backend:
        if has_several:
            return _profile_several(source, names, options, backend, outputs, as_json)
        file = source.load()
        show_input(source.data, file, as_json)
        profiled = options.measure(file, backend)
    with outputs.writing() as temporary:
        if output:
            _write_table({source.data: profiled.to_dict()}, temporary[0])
        if report:
            temporary[-1].write_text(_report_html(source, options, profiled), encoding="utf-8")
    if as_json:
        written = {"output": str(outputs.paths[0])} if outputs.paths else {}
        return show_json(profiled.to_dict() | written)
    _show_profile(profiled.profile, profiled.advice)
    if outputs.paths:
        print_text()
        print_text(f"Wrote {' and '.join(map(str, outputs.paths))}.")


def _is_folder_of_tables(name: str) -> bool:
    """Whether it is a folder of separate tables, and not one table's Parquet parts."""
    from gpucx.io.formats.typed import is_parquet_dataset

    return Path(name).is_dir() and not is_parquet_dataset(Path(name))


def _expand_folders(arguments: list[str], output: Path | None) -> list[str]:
    """The distinct files to profile. A folder's hidden files and earlier output are skipped."""
    names = []
    for name in arguments:
        if not _is_folder_of_tables(name):
            names.append(name)
            continue
        in_folder = [
            str(path)
            for path in sorted(Path(name).iterdir())
            if path.is_file() and path.name[0] != "." and not _is_earlier_output(path, output)
        ]
        if not in_folder:
            raise ValueError(f"The folder {name} has no files.")
        names += in_folder
    return list(dict.fromkeys(names))


def _is_earlier_output(path: Path, output: Path | None) -> bool:
    """Whether `path` is the `output` of an earlier run, going by its name and first columns.

    A data file that merely has that name must count as an input, so that it is never replaced.
    """
    from gpucx.io.cells import Options
    from gpucx.io.formats import read_raw_table

    if not (output and output.exists() and path.samefile(output)):
        return False
    with suppress(ValueError):
        columns = read_raw_table(str(path), Options()).table.column_names
        return tuple(columns[: len(_LEADING_COLUMNS)]) == _LEADING_COLUMNS
    return False


def _profile_several(
    source: Source,
    names: list[str],
    options: ProfileOptions,
    backend: "BackendLike",
    outputs: Outputs,
    as_json: bool,
) -> None:
    """Profile each file, skipping those that fail, and write and print a row for each."""
    with progress_bars(True):
        results = {
            name: _try_to_profile(replace(source, data=name), options, backend)
            for name in track(names, len(names), "Files", even=False)
        }
    errors = {name: result["error"] for name, result in results.items() if "error" in result}
    for name, message in errors.items():
        print_notice("Skipped", f"{name}: {message}")
    if len(errors) == len(names):
        raise ValueError("No file could be profiled.")
    with outputs.writing() as (temporary,):
        _write_table(results, temporary)
    if as_json:
        files = [{"file": name} | result for name, result in results.items()]
        return show_json({"files": files, "output": str(outputs.paths[0])})
    rows = [_table_row(name, result) for name, result in results.items() if name not in errors]
    titles = [*_LEADING_COLUMNS, *_MEASURES_SHOWN, "filter"]
    cells = [["" if row[title] is None else row[title] for title in titles] for row in rows]
    show_table(titles, cells)
    for row in rows:
        if row["notes"]:
            print_text(f"{row['file']}: {row['notes']}")
    print_text()
    closing = f"Wrote every measure of {pluralize(len(rows), 'file')} to {outputs.paths[0]}."
    if errors:
        closing += f" Skipped: {pluralize(len(errors), 'file')}."
    print_text(closing)


def _try_to_profile(
    source: Source, options: ProfileOptions, backend: "BackendLike"
) -> dict[str, Any]:
    """One file's JSON, with any warnings added to its notes; or else its error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = options.measure(source.load(), backend).to_dict()
        except (ValueError, OSError, MemoryError, ConvergenceError) as error:
            return {"error": error_message(error).removeprefix(f"{source.data}: ")}
    result["input"]["notes"] += list(dict.fromkeys(str(warning.message) for warning in caught))
    return result


def _table_row(name: str, result: dict[str, Any]) -> dict[str, Any]:
    """One file's JSON, flattened into a row of the output."""
    name = printable(name)  # a file's name need not be valid Unicode
    if "error" in result:
        return {"file": name, "error": printable(result["error"])}
    summary = result["input"]
    n_columns = summary["numeric_columns"] + summary["nominal_columns"]
    leading = name, str(summary["target"]), summary["rows"], n_columns, len(summary["classes"])
    return {
        **dict(zip(_LEADING_COLUMNS, leading, strict=True)),
        **result["complexity"],
        "filter": result["advice"]["best"],
        "notes": " ".join(summary["notes"]) or None,
        "error": None,
    }


def _write_table(results: dict[str, dict[str, Any]], path: Path) -> None:
    """Write a row for each file, from its JSON in `results`."""
    import numpy as np
    import pyarrow as pa

    from gpucx.io.cells import with_row_numbers
    from gpucx.io.writing import Extract

    rows = [_table_row(name, result) for name, result in results.items()]
    titles = max(rows, key=len)  # a failed file's row lacks most columns
    table = pa.table({title: [row.get(title) for row in rows] for title in titles})
    Extract(with_row_numbers(table), np.arange(len(rows))).write(path)


def _report_html(source: Source, options: ProfileOptions, profiled: ProfiledFile) -> str:
    from gpucx.efficacy.report import profile_page

    return profile_page(
        profiled.table,
        profiled.profile,
        profiled.advice,
        numbers=profiled.file.X.index.to_numpy(),
        metric=options.metric,
        scale=options.scaling,
        **source.report_heading(profiled.file),
    )


def _show_profile(measures: "Profile", advice: "Recommendations") -> None:
    from gpucx.complexity.reference import difficulty_summary

    show_compressed(measures.compressed_columns)
    show_measures(measures, f"Complexity ({measures.convention} measures, on {measures.backend})")
    print_text(f"  {difficulty_summary(measures.convention, measures['N3'])}")
    show_paragraphs("Advice", [advice.summary, *advice.outside])
    if advice.best:
        print_text(
            f"  For a nearest-neighbour classifier, try: gpucx clean DATA --filter {advice.best}. "
            "For other models, omit --filter."
        )
