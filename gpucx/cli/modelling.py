"""The commands that fit a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx._utils.text import find_name, pluralize, quoted, quoted_list
from gpucx.cli.findings import show_measures, show_suspects, show_test
from gpucx.cli.options import (
    Decision,
    Engine,
    Force,
    Json,
    Report,
    Reviewed,
    Seed,
    Source,
    output_option,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import Figure, heading, say, show_input, show_json, show_rows

if TYPE_CHECKING:
    import pandas as pd

    from gpucx.analysis import Analysis
    from gpucx.io.table import LoadedFile

_ROWS_SHOWN, _COLUMNS_SHOWN = 5, 6


@dataclass
class Aim:
    """What the model is for, which rows must not vouch for each other, and how many to use."""

    goal: Annotated[
        str,
        typer.Option(metavar="NAME", help="balanced (every class counts alike) or accuracy."),
    ] = "balanced"
    model: Annotated[
        str, typer.Option(metavar="NAME", help="auto (what validation favours), svm or trees.")
    ] = "auto"
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep rows of one value in one split.")
    ] = None
    no_group: Annotated[
        bool, typer.Option("--no-group", help="Infer no groups: let splits part a subject's rows.")
    ] = False
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Test on later rows than are trained on.")
    ] = None
    reviewed: Reviewed = None
    exact: Annotated[
        bool, typer.Option("--exact", help="Use every row of a large table in every stage.")
    ] = False

    def load(self, source: Source) -> tuple["LoadedFile", dict[str, Any]]:
        """The table without those columns, and the arguments of `analyze` or `train`."""
        from gpucx.analysis.model.calibration import GOALS
        from gpucx.analysis.settings import MODELS
        from gpucx.data.columns import holds_dates

        goal = find_name(self.goal, list(GOALS), "goal")
        model = find_name(self.model, list(MODELS), "model")
        if self.group and self.no_group:
            raise ValueError("Give --group or --no-group, not both.")
        ignored = [*(source.ignore or []), *filter(None, (self.group, self.time))]
        table, checks = replace(source, ignore=ignored).load_reviewed(self.reviewed)
        X = table.with_dates()
        if self.time and holds_dates(times := table.column(self.time)):
            X = X.assign(**{str(times.name): times})  # for the audit
        if not (self.group or self.no_group or self.time):
            X = X.assign(**_repeating_identifiers(table))
        given = {"X": X, "y": table.y, "row_numbers": table.X.index} | checks
        return table, given | self.columns(table) | {
            "goal": goal,
            "model": model,
            "exact": self.exact,
            "verbose": True,
        }

    def columns(self, *tables: "LoadedFile") -> dict[str, Any]:
        """The arguments `groups` and `time`, with the values of one table after another."""
        import pandas as pd

        named = {"groups": self.group, "time": self.time}
        values = {
            key: pd.concat([_complete(table, name) for table in tables])
            for key, name in named.items()
            if name
        }
        return values | {"groups": False} if self.no_group else values


def analyze(
    source: Source,
    engine: Engine,
    aim: Aim,
    decision: Decision,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Test on this file, and hold no row out.")
    ] = None,
    report: Report = None,
    test_size: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of rows held out for the test.")
    ] = 0.25,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Profile, filter, select and train, then test on held-out rows."""
    from gpucx import analysis
    from gpucx.analysis import wording

    outputs = Outputs(
        [report] if report else [],
        [*source.paths, test or source.data, *(aim.reviewed or [])],
        force,
    )
    if report:
        analysis.require_report()
    with engine.started() as backend:
        chosen = decision.arguments()
        table, arguments = aim.load(source)
        show_input(source.data, table, as_json)
        if test:
            other = source.load_like(table, test, labelled=True)
            extra = arguments["X"].columns.difference(other.X.columns)  # dates and identifiers
            shared = extra.intersection(other.cells.table.column_names)
            rows = other.X.assign(**{name: other.column(name) for name in shared})
            arguments |= aim.columns(table, other) | {"test": (rows.loc[other.y.index], other.y)}
        found = analysis.analyze(
            **arguments, **chosen, test_size=test_size, random_state=seed, backend=backend
        )
    if not test and (command := _written_by(Path(source.data))):
        found = replace(found, notes=[wording.derived_file(command), *found.notes])
    if report:
        with outputs.writing() as (scratch,):
            scratch.write_text(found.to_html(**source.page_heading(table)), encoding="utf-8")
    _show(found, table, report, as_json)


def train(
    source: Source,
    engine: Engine,
    aim: Aim,
    decision: Decision,
    output: Annotated[Path | None, output_option("The model. Default: NAME.gpucx.")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Filter, select and train on every row, and save the model."""
    from gpucx import analysis

    output = output or source.named(".gpucx")
    outputs = Outputs([output], [*source.paths, *(aim.reviewed or [])], force)
    with engine.started() as backend:
        chosen = decision.arguments()
        table, arguments = aim.load(source)
        show_input(source.data, table, as_json)
        found = analysis.train(**arguments, **chosen, random_state=seed, backend=backend)
    with outputs.writing() as (scratch,):
        # Dates and identifiers came after the other columns. A new table needs only those in use.
        width = max(table.X.shape[1], *(place + 1 for place in found.model.positions))
        replace(found.model, reading=table.reading, width=width).save(scratch)
    _show(found, table, output, as_json)


def _repeating_identifiers(table: "LoadedFile") -> dict[str, "pd.Series"]:
    """Nothing is learned from these, but they may show which rows share a subject."""
    columns = (table.column(name) for name, why in table.left_out.items() if why == "identifier")
    return {str(column.name): column for column in columns if column.dropna().duplicated().any()}


def _written_by(path: Path) -> str | None:
    """`clean` or `select`, if a file has its default name or lies beside the rows it lost."""
    from gpucx.io.writing import companion

    if ".clean" in path.suffixes or companion(path, "removed").exists():
        return "clean"
    return "select" if ".selected" in path.suffixes else None


def _complete(table: "LoadedFile", name: str) -> "pd.Series":
    column = table.column(name).loc[table.y.index]
    if column.name == table.y.name:
        raise ValueError(f"{quoted(name)} is the target, so it cannot also split the rows.")
    if column.isna().any():
        place = f"{table.cells.unit.capitalize()} {column.isna().idxmax()}"
        raise ValueError(f"{place} has no value in column {quoted(name)}, which splits the rows.")
    return column


def _show(found: "Analysis", table: "LoadedFile", written: Path | None, as_json: bool) -> None:
    result = found.to_dict()
    if as_json:
        output = {"output": str(written)} if written else {}
        return show_json({"input": table.summary()} | result | output)
    show_measures(found.complexity, "Complexity of the training rows")
    show_suspects(result["filter"], "score", table.cells.unit, _ROWS_SHOWN)

    selected, svm = result["features"]["selected"], result["svm"]
    heading("Model")
    say(f"  Rows removed: {result['filter']['removed']:,}")
    say(
        f"  Features kept: {len(selected):,} of {result['data']['columns']:,} ({quoted_list(selected)})"
    )
    if relevant := [name for name, relevance in found.features.relevance.items() if relevance]:
        say(f"  Most relevant: {quoted_list(relevant[:_COLUMNS_SHOWN])}")
    if repeats := found.features.redundant:
        pairs = (f"{quoted(one.column)} repeats {quoted(one.repeats)}" for one in repeats[:3])
        say(
            f"  Redundant: {', '.join(pairs)}"
            + f", and {len(repeats) - 3} more" * (len(repeats) > 3)
        )
    if found.model.machines:
        terms = ", ".join(f"{name} = {svm[name]:.4g}" for name in ("C", "d", "r", "sigma"))
        say(f"  SVM: GRPF kernel, {terms}; {pluralize(svm['support_vectors'], 'support vector')}")
    if members := [one for one in found.models if one.rows]:
        lines = [
            [one.name, Figure(f"{one.weight:.0%}"), one.balanced_accuracy, one.auc, one.log_loss]
            for one in members
        ]
        show_rows(["member", "weight", "balanced accuracy", "AUC", "log loss"], lines)

    heading("Advice")
    say(f"  {found.advice.summary}")
    heading("Stages")
    stages = [
        [one.name, Figure(f"{one.seconds:.2f}"), Figure(f"{one.host_seconds:.2f}"), one.backend]
        for one in found.stages
    ]
    show_rows(["stage", "seconds", "on the host", "backend"], stages)
    if found.test:
        heading(f"Test on {pluralize(found.test.rows, 'row')}")
        show_test(result["data"]["classes"], found.test)
    heading("Verdict")
    for sentence in [*result["verdict"], *result["notes"]]:
        say(f"  {sentence}")
    if written:
        say()
        say(f"Wrote {written}.")
