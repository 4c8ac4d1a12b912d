"""The ``audit`` command: it finds wrong labels, duplicates and outliers, but removes none."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx.cli.findings import show_suspects
from gpucx.cli.options import (
    BackendOptions,
    Force,
    Json,
    Report,
    Reviewed,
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
    print_heading,
    print_text,
    show_classes,
    show_compressed,
    show_input,
    show_json,
    show_paragraphs,
)

if TYPE_CHECKING:
    from gpucx.auditing import Audit
    from gpucx.io.table import LoadedFile

_MAX_SUSPECTS_SHOWN = 10


def audit(
    source: Source,
    compute: BackendOptions,
    output: Annotated[
        Path | None, output_option("The table with the findings. Default: NAME.audit.csv.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also find the rows that occur in this file.")
    ] = None,
    review: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write a sheet of the rows to check by hand, in place of the table.",
        ),
    ] = None,
    reviewed: Reviewed = None,
    probabilities: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Also use your model's out-of-fold probabilities, one column for each class.",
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

    metric = parse_metric(metric)
    scaling = parse_scale(scale)
    if not (output or review):
        output = source.default_output(f".audit{writing.default_extension(source.data)}")
    table_paths = [path for path in (output, review) if path]
    writing.check_formats(*table_paths)
    inputs = [*source.paths, *filter(None, [against, probabilities]), *(reviewed or [])]
    outputs = Outputs([*table_paths, *filter(None, [report])], inputs, force)
    if report:
        pages.require_report()
    with compute.started() as backend:
        file, review_arguments = source.load_reviewed(reviewed)
        input_summary = show_input(source.data, file, as_json)
        other = source.load_like(file, against, labelled=False) if against else None
        user_probabilities = read_probabilities(probabilities, file) if probabilities else None
        result = auditing.audit(
            file.with_dates(),
            file.y,
            other=other and other.X,
            probabilities=user_probabilities,
            **review_arguments,
            metric=metric,
            scale=scaling,
            row_numbers=file.X.index,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    with outputs.writing() as temporary_paths:
        temporary = dict(zip(outputs.paths, temporary_paths, strict=True))
        if output:
            _write_with_findings(file, _finding_columns(result, file, other), temporary[output])
        if review:
            write_sheet(file, result.to_check(seed), temporary[review])
        if report:
            html = result.to_html(**source.report_heading(file))
            temporary[report].write_text(html, encoding="utf-8")
    findings = result.to_dict()
    if as_json:
        return show_json({"input": input_summary} | findings | {"output": str(table_paths[0])})
    _show_audit(findings, file.raw.unit)
    print_text(f"Wrote {', '.join(map(str, outputs.paths))}. No row was removed.")
    if review:
        print_text(
            "Fill in true_label for each row that you check, and pass the sheet as --reviewed."
        )


def _write_with_findings(file: "LoadedFile", findings: dict[str, Any], path: Path) -> None:
    """Write the file's rows with these columns added, in place of those of any earlier audit.

    A file that is one large matrix, such as a .npy, is not copied. Its row numbers stand for it.
    """
    import numpy as np

    from gpucx.io.inference.added import added_columns
    from gpucx.io.writing import Extract

    raw = file.raw
    all_rows = np.arange(len(raw.row_numbers))
    row_numbers = {} if raw.matrix is None else {"row": raw.row_numbers}
    # An earlier audit's column may have been renamed, as in "wrong (2)".
    outdated = [name for name in added_columns(raw) if name.partition(" (")[0] in findings]
    raw = replace(raw, matrix=None)
    Extract(raw, all_rows, dropped=outdated, before=row_numbers, after=findings).write(path)


def _finding_columns(
    result: "Audit", file: "LoadedFile", other: "LoadedFile | None"
) -> dict[str, Any]:
    """The findings for every row of the file. Rows are referred to by their file's numbers."""
    from gpucx.auditing.result import renumber_references

    rows = result.rows.round({"chance_wrong": 6, "outlier_score": 4})
    # These two columns hold the position of a row, in this file and in the other.
    for name, referenced in ("duplicate_of", file), ("in_other", other):
        if referenced:
            rows[name] = renumber_references(rows[name], referenced.X.index)
    # Unlabelled rows get empty cells, which would turn booleans and integers into floats.
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(["bool", "integer"]), object))
    columns = dict(rows.reindex(file.raw.row_numbers).items())
    return columns | {"suggested": file.format_labels(columns["suggested"])}


def _show_audit(findings: dict[str, Any], row_unit: str) -> None:
    """Print an audit from its JSON. `row_unit` is what the file's rows are called, like "line"."""
    show_compressed(findings["compressed_columns"])
    print_heading(f"Audit by class, on {findings['backend']}")
    rows = [
        [
            label,
            *(totals[key] for key in ("rows", "wrong", "duplicates", "outliers")),
            "" if totals["suggested"] is None else str(totals["suggested"]),
        ]
        for label, totals in findings["classes"].items()
    ]
    show_classes(
        ["class", "rows", "flagged", "duplicates", "outliers", "commonest suggested label"], rows
    )
    show_suspects(findings, "chance_wrong", row_unit, _MAX_SUSPECTS_SHOWN)
    show_paragraphs("Verdict", findings["verdict"])
    print_text()
