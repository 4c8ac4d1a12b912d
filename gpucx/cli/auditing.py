"""The command that finds wrong labels, duplicates and outliers, and removes nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx.cli.findings import show_suspects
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
    heading,
    say,
    show_classes,
    show_compressed,
    show_input,
    show_json,
)

if TYPE_CHECKING:
    from gpucx.auditing import Audit
    from gpucx.data.files.table import LoadedFile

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
    report: Report = None,
    metric: Annotated[str, metric_option("euclidean")] = "euclidean",
    scale: Scale = "auto",
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Find wrong labels, duplicates and outliers, and write them beside the rows."""
    import numpy as np

    from gpucx import auditing, pages
    from gpucx.data.files import writing

    metric, scaling = metric_named(metric), scale_named(scale)
    output = output or source.named(f".audit{writing.usual_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs(
        [output, *filter(None, [report])], [*source.paths, against or source.data], force
    )
    if report:
        pages.require_report()
    with engine.started() as backend:
        table = source.load()
        read = show_input(source.data, table, as_json)
        other = source.load_like(table, against, labelled=False) if against else None
        found = auditing.audit(
            table.X,
            table.y,
            other=other and other.X,
            metric=metric,
            scale=scaling,
            row_numbers=table.X.index,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    with outputs.writing() as (scratch, *page):
        rows = np.arange(len(table.cells.rows))
        writing.Extract(table.cells, rows, after=_columns(found, table, other)).write(scratch)
        for path in page:
            path.write_text(found.to_html(**source.page_heading(table)), encoding="utf-8")
    if as_json:
        return show_json({"input": read} | found.to_dict() | {"output": str(output)})
    _show(found.to_dict(), table.cells.unit)
    say(f"Wrote {' and '.join(map(str, outputs.paths))}. No row was removed.")


def _columns(found: "Audit", table: "LoadedFile", other: "LoadedFile | None") -> dict[str, Any]:
    """The findings for every row of the file, with rows called by their files' own numbers."""
    import pandas as pd

    rows = found.rows.round({"chance_wrong": 6, "outlier_score": 4})
    for name, file in ("duplicate_of", table), ("in_other", other):
        if file:
            places = rows[name].fillna(-1).to_numpy(int)
            rows[name] = pd.array(file.X.index, "Int64").take(places, allow_fill=True)
    gaps_allowed = rows.astype(dict.fromkeys(rows.select_dtypes(["bool", "integer"]), object))
    return dict(gaps_allowed.reindex(table.cells.rows).items())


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
