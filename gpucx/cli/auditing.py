"""The command that finds wrong labels, duplicates and outliers, and removes nothing."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx.cli.findings import show_suspects
from gpucx.cli.options import (
    Engine,
    Force,
    Json,
    Report,
    Reviewed,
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
    heading,
    say,
    show_classes,
    show_compressed,
    show_input,
    show_json,
)

if TYPE_CHECKING:
    from gpucx.auditing import Audit
    from gpucx.io.table import LoadedFile

_ROWS_SHOWN = 10


def audit(
    source: Source,
    engine: Engine,
    output: Annotated[
        Path | None, output_option("The table with the findings. Default: NAME.audit.csv.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also find the rows that occur in this file.")
    ] = None,
    review: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write only a sheet of the rows to check.")
    ] = None,
    reviewed: Reviewed = None,
    probabilities: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Your model's out-of-fold ones, a column for each class."
        ),
    ] = None,
    report: Report = None,
    metric: Annotated[str, metric_option("euclidean")] = "euclidean",
    scale: Scale = "auto",
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Find wrong labels, duplicates and outliers, and write them beside the rows."""
    from gpucx import auditing, pages
    from gpucx.io import writing
    from gpucx.io.probabilities import read_probabilities
    from gpucx.io.review import write_sheet

    metric, scaling = metric_named(metric), scale_named(scale)
    if not (output or review):
        output = source.named(f".audit{writing.usual_extension(source.data)}")
    tables = [path for path in (output, review) if path]
    writing.check_formats(*tables)
    inputs = [*source.paths, *filter(None, [against, probabilities]), *(reviewed or [])]
    outputs = Outputs([*tables, *filter(None, [report])], inputs, force)
    if report:
        pages.require_report()
    with engine.started() as backend:
        table, checks = source.load_reviewed(reviewed)
        read = show_input(source.data, table, as_json)
        other = source.load_like(table, against, labelled=False) if against else None
        given = read_probabilities(probabilities, table) if probabilities else None
        found = auditing.audit(
            table.with_dates(),
            table.y,
            other=other and other.X,
            probabilities=given,
            **checks,
            metric=metric,
            scale=scaling,
            row_numbers=table.X.index,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    with outputs.writing() as scratch:
        if output:
            _write(table, _columns(found, table, other), scratch[0])
        if review:
            write_sheet(table, found.to_check(seed), scratch[len(tables) - 1])
        if report:
            scratch[-1].write_text(found.to_html(**source.page_heading(table)), encoding="utf-8")
    if as_json:
        return show_json({"input": read} | found.to_dict() | {"output": str(tables[0])})
    _show(found.to_dict(), table.cells.unit)
    say(f"Wrote {', '.join(map(str, outputs.paths))}. No row was removed.")
    if review:
        say("Fill in true_label for each row that you check, and pass the sheet as --reviewed.")


def _write(table: "LoadedFile", findings: dict[str, Any], path: Path) -> None:
    """In place of an earlier audit's findings. A large matrix is not copied: its rows are named."""
    import numpy as np

    from gpucx.io.inference.added import added_columns
    from gpucx.io.writing import Extract

    cells, rows = table.cells, np.arange(len(table.cells.rows))
    numbers = {} if cells.matrix is None else {"row": cells.rows}
    stale = [name for name in added_columns(cells) if name.partition(" (")[0] in findings]
    Extract(replace(cells, matrix=None), rows, stale, numbers, findings).write(path)


def _columns(found: "Audit", table: "LoadedFile", other: "LoadedFile | None") -> dict[str, Any]:
    """The findings for every row of the file, with rows called by their files' own numbers."""
    import pandas as pd

    rows = found.rows.round({"chance_wrong": 6, "outlier_score": 4})
    for name, file in ("duplicate_of", table), ("in_other", other):
        if file:
            places = rows[name].fillna(-1).to_numpy(int)
            rows[name] = pd.array(file.X.index, "Int64").take(places, allow_fill=True)
    gaps_allowed = rows.astype(dict.fromkeys(rows.select_dtypes(["bool", "integer"]), object))
    columns = dict(gaps_allowed.reindex(table.cells.rows).items())
    return columns | {"suggested": table.like_labels(columns["suggested"])}


def _show(found: dict[str, Any], unit: str) -> None:
    show_compressed(found["compressed_columns"])
    heading(f"Audit by class, on {found['backend']}")
    counts = "rows", "wrong", "duplicates", "outliers"
    lines = [
        [label, *map(one.get, counts), "" if one["suggested"] is None else str(one["suggested"])]
        for label, one in found["classes"].items()
    ]
    show_classes(["class", "rows", "flagged", "duplicates", "outliers", "most often really"], lines)
    show_suspects(found, "chance_wrong", unit, _ROWS_SHOWN)
    heading("Verdict")
    for sentence in found["verdict"]:
        say(f"  {sentence}")
    say()
