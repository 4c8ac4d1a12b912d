"""The ``analyze`` and ``train`` commands.

Both print a short summary. ``--details`` adds the tables behind it and every other finding.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx._utils.text import find_name, pluralize, quoted, quoted_list
from gpucx.cli.findings import show_measures, show_suspects, show_test_scores
from gpucx.cli.options import (
    BackendOptions,
    Force,
    Json,
    Report,
    Reviewed,
    Seed,
    Source,
    ThresholdOptions,
    output_option,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import (
    FormattedNumber,
    print_heading,
    print_text,
    show_input,
    show_json,
    show_paragraphs,
    show_table,
)

if TYPE_CHECKING:
    import pandas as pd

    from gpucx.analysis import Analysis
    from gpucx.io.table import LoadedFile

_MAX_SUSPECTS_DETAILED = 5
_MAX_REDUNDANT_SHOWN = 3

Details = Annotated[
    bool,
    typer.Option(
        "--details", help="Also print scores by class, complexity measures, timings and all notes."
    ),
]


@dataclass
class ModelOptions:
    """The options on building and testing a model that ``analyze`` and ``train`` share."""

    goal: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The score to aim for: balanced (every class counts equally) or accuracy.",
        ),
    ] = "balanced"
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="svm, trees, or auto (the better of them, or a blend)."),
    ] = "auto"
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Keep rows that share this column's value, such as a patient ID, "
            "on the same side of every split.",
        ),
    ] = None
    no_group: Annotated[
        bool,
        typer.Option("--no-group", help="Do not look for groups of related rows to keep together."),
    ] = False
    time: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Train on earlier rows and test on later ones, by this column."
        ),
    ] = None
    reviewed: Reviewed = None
    exact: Annotated[
        bool, typer.Option("--exact", help="Use every row of a large table, not samples. Slower.")
    ] = False

    def load(self, source: Source) -> tuple["LoadedFile", dict[str, Any]]:
        """Read the file. Also returns the keyword arguments for `analyze` or `train`."""
        from gpucx.analysis.model.calibration import GOALS
        from gpucx.analysis.settings import MODELS
        from gpucx.data.columns import holds_dates

        goal = find_name(self.goal, list(GOALS), "goal")
        model = find_name(self.model, list(MODELS), "model")
        if self.group and self.no_group:
            raise ValueError("Give --group or --no-group, not both.")
        # The columns that split the rows must not be learned from.
        ignored = [*(source.ignore or []), *filter(None, (self.group, self.time))]
        file, review_arguments = replace(source, ignore=ignored).load_reviewed(self.reviewed)
        X = file.with_dates()
        if self.time:
            times = file.column(self.time)
            if holds_dates(times):
                X = X.assign(**{str(times.name): times})  # the audit can use dates
        if not (self.group or self.no_group or self.time):
            X = X.assign(**_repeating_identifiers(file))
        return file, {
            "X": X,
            "y": file.y,
            "row_numbers": file.X.index,
            "goal": goal,
            "model": model,
            "exact": self.exact,
            "verbose": True,
            **review_arguments,
            **self.split_arguments(file),
        }

    def split_arguments(self, *files: "LoadedFile") -> dict[str, Any]:
        """The arguments `groups` and `time`, with the values of one file after another."""
        import pandas as pd

        arguments: dict[str, Any] = {"groups": False} if self.no_group else {}
        for parameter, column in ("groups", self.group), ("time", self.time):
            if column:
                arguments[parameter] = pd.concat([_split_column(file, column) for file in files])
        return arguments


def analyze(
    source: Source,
    model_options: ModelOptions,
    threshold_options: ThresholdOptions,
    compute: BackendOptions,
    test: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Test on this file, in place of held-out rows."),
    ] = None,
    test_size: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of rows held out for the test.")
    ] = 0.25,
    report: Report = None,
    details: Details = False,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Build and test a model, find suspect labels, and rank the columns."""
    from gpucx import analysis
    from gpucx.analysis import wording

    inputs = [*source.paths, *filter(None, [test]), *(model_options.reviewed or [])]
    outputs = Outputs([report] if report else [], inputs, force)
    if report:
        analysis.require_report()
    with compute.started() as backend:
        threshold_arguments = threshold_options.arguments()
        file, arguments = model_options.load(source)
        show_input(source.data, file, as_json)
        if test:
            test_file = source.load_like(file, test, labelled=True)
            arguments |= model_options.split_arguments(file, test_file)
            arguments["test"] = _test_features(test_file, arguments["X"]), test_file.y
        result = analysis.analyze(
            **arguments,
            **threshold_arguments,
            test_size=test_size,
            random_state=seed,
            backend=backend,
        )
    command = None if test else _command_that_wrote(Path(source.data))
    if command:
        result = replace(result, notes=[wording.derived_file(command), *result.notes])
    if report:
        with outputs.writing() as (temporary,):
            temporary.write_text(result.to_html(**source.report_heading(file)), encoding="utf-8")
    _show_analysis(result, file, report, details=details, as_json=as_json)


def train(
    source: Source,
    model_options: ModelOptions,
    threshold_options: ThresholdOptions,
    compute: BackendOptions,
    output: Annotated[Path | None, output_option("The model. Default: NAME.gpucx.")] = None,
    details: Details = False,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Build a model from every row, and save it for gpucx predict."""
    from gpucx import analysis

    output = output or source.default_output(".gpucx")
    outputs = Outputs([output], [*source.paths, *(model_options.reviewed or [])], force)
    with compute.started() as backend:
        threshold_arguments = threshold_options.arguments()
        file, arguments = model_options.load(source)
        show_input(source.data, file, as_json)
        result = analysis.train(
            **arguments, **threshold_arguments, random_state=seed, backend=backend
        )
    with outputs.writing() as (temporary,):
        # Dates and identifiers were appended to X. New rows need only those that the model reads.
        width = max(file.X.shape[1], *(position + 1 for position in result.model.positions))
        replace(result.model, reading=file.reading, width=width).save(temporary)
    _show_analysis(result, file, output, details=details, as_json=as_json)


def _repeating_identifiers(file: "LoadedFile") -> dict[str, "pd.Series"]:
    """Identifier columns with repeated values. They are not learned from, but may reveal groups."""
    columns = (file.column(name) for name, why in file.left_out.items() if why == "identifier")
    return {str(column.name): column for column in columns if column.dropna().duplicated().any()}


def _test_features(test_file: "LoadedFile", X: "pd.DataFrame") -> "pd.DataFrame":
    """The test file's labelled rows, with those of X's dates and identifiers that it has too."""
    appended = X.columns.difference(test_file.X.columns)
    available = appended.intersection(test_file.raw.table.column_names)
    X_test = test_file.X.assign(**{name: test_file.column(name) for name in available})
    return X_test.loc[test_file.y.index]


def _command_that_wrote(path: Path) -> str | None:
    """Which of "clean" and "select" seems to have written this file, or None if neither."""
    from gpucx.io.writing import related_path

    if ".clean" in path.suffixes or related_path(path, "removed").exists():
        return "clean"
    return "select" if ".selected" in path.suffixes else None


def _split_column(file: "LoadedFile", name: str) -> "pd.Series":
    """The labelled rows' values in the column of ``--group`` or ``--time``. None may be missing."""
    column = file.column(name).loc[file.y.index]
    if column.name == file.y.name:
        raise ValueError(f"{quoted(name)} is the target, so it cannot also split the rows.")
    if column.isna().any():
        row = f"{file.raw.unit.capitalize()} {column.isna().idxmax()}"
        raise ValueError(f"{row} has no value in column {quoted(name)}, which splits the rows.")
    return column


def _show_analysis(
    analysis: "Analysis", file: "LoadedFile", written: Path | None, *, details: bool, as_json: bool
) -> None:
    """Print the JSON or the summary, and name the file that was `written`, if any."""
    from gpucx.analysis.summary import summarize

    if as_json:
        output = {"output": str(written)} if written else {}
        return show_json({"input": file.summary()} | analysis.to_dict() | output)

    # The notes on reading the file are on the screen already, and the analysis repeats some. Only
    # their beginnings are compared, because the advice at their ends differs.
    file_notes = tuple(note.partition("; --keep")[0].removesuffix(".") for note in file.notes())
    printed = set()
    for title, sentences in summarize(analysis, "command", file.raw.unit).items():
        show_paragraphs(title, (text for text in sentences if not text.startswith(file_notes)))
        printed.update(sentences)
    if details:
        _show_details(analysis, file.raw.unit)
        remaining = [text for text in [*analysis.verdict, *analysis.notes] if text not in printed]
        show_paragraphs("Other findings", remaining)
    else:
        print_text("  For every finding and the tables behind them, add --details.")
    if written:
        print_text()
        print_text(f"Wrote {written}.")


def _show_details(analysis: "Analysis", row_unit: str) -> None:
    as_dict = analysis.to_dict()
    if analysis.test:
        print_heading(f"Test on {pluralize(analysis.test.rows, 'row')}")
        show_test_scores(as_dict["data"]["classes"], analysis.test)
    show_suspects(as_dict["filter"], "score", row_unit, _MAX_SUSPECTS_DETAILED)
    _show_model(analysis)
    show_measures(analysis.complexity, "Complexity of the training rows")
    show_paragraphs("Advice on noise filters", [analysis.advice.summary])
    print_heading("Time by stage")
    rows = [
        [
            stage.name,
            FormattedNumber(f"{stage.seconds:.2f}"),
            FormattedNumber(f"{stage.host_seconds:.2f}"),
            stage.backend,
        ]
        for stage in analysis.stages
    ]
    show_table(["stage", "seconds", "CPU-only", "backend"], rows)
    print_text("  'CPU-only' is the part of the seconds that no GPU can speed up.")


def _show_model(analysis: "Analysis") -> None:
    selected = analysis.features.selected
    lines = [
        f"Rows removed: {analysis.filter.removed:,}",
        f"Columns used: {len(selected):,} of {analysis.data.columns:,} ({quoted_list(selected)})",
    ]
    if redundant := analysis.features.redundant:
        pairs = [
            f"{quoted(pair.column)} nearly repeats {quoted(pair.repeats)}"
            for pair in redundant[:_MAX_REDUNDANT_SHOWN]
        ]
        if len(redundant) > len(pairs):
            pairs.append(f"and {len(redundant) - len(pairs)} more")
        lines.append(f"Redundant: {', '.join(pairs)}")
    if analysis.svm and analysis.model.machines:
        svm = analysis.svm
        parameters = ", ".join(f"{name} = {svm[name]:.4g}" for name in ("C", "d", "r", "sigma"))
        support_vectors = pluralize(int(svm["support_vectors"]), "support vector")
        lines.append(f"SVM: GRPF kernel, {parameters}; {support_vectors}")
    show_paragraphs("Model", lines)
    rows = [
        [
            member.name,
            FormattedNumber(f"{member.weight:.0%}"),
            member.balanced_accuracy,
            member.auc,
            member.log_loss,
        ]
        for member in analysis.models
        if member.rows
    ]
    if rows:
        show_table(["in validation", "weight", "balanced accuracy", "AUC", "log loss"], rows)
