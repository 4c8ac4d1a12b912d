"""The ``predict`` command, which labels rows with a saved model and scores any known labels."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx._utils.text import format_cell, quoted, quoted_list, shorten
from gpucx.cli.findings import show_test_scores
from gpucx.cli.options import BackendOptions, Force, Json, Source, ThresholdOptions, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import print_heading, print_text, show_input, show_json, show_table
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    import pandas as pd

    from gpucx.analysis import Model
    from gpucx.analysis.labelled import LabelledRows
    from gpucx.backends.types import Floats, Indices
    from gpucx.io.cells import RawTable
    from gpucx.io.table import LoadedFile

_MAX_UNSEEN_COLUMNS_SHOWN = 6
_MAX_REASONS = 3
_MAX_REASON_CHARACTERS = 40


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gpucx train.")],
    source: Source,
    compute: BackendOptions,
    threshold_options: ThresholdOptions,
    output: Annotated[
        Path | None, output_option("The table with its predictions. Default: NAME.predicted.csv.")
    ] = None,
    every_class: Annotated[
        bool, typer.Option("--probabilities", help="Write the probability of every class.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Write the strongest reasons for each prediction.")
    ] = False,
    check: Annotated[
        bool, typer.Option(help="Check that the columns resemble those of the training rows.")
    ] = True,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label each row with a saved model. Columns are matched by name."""
    import numpy as np
    import pandas as pd

    from gpucx.analysis.labelled import LabelledRows
    from gpucx.data.labels import match_labels
    from gpucx.io import writing

    output = output or source.default_output(f".predicted{writing.default_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], [*source.paths, model_file], force)
    model = _load_model(model_file, threshold_options)
    with compute.started() as backend:
        file = _load_file(source, model)
        input_summary = show_input(source.data, file, as_json)
        run_options: dict[str, Any] = {"backend": backend, "verbose": True}
        # A version 1 model has no probabilities. If an option needs them, `predict_proba` says so.
        if model.calibration or model.preference or every_class:
            probabilities = model.predict_proba(file.X, check=check, **run_options)
            codes = model.decide(probabilities)
        else:
            probabilities = None
            codes = match_labels(model.predict(file.X, **run_options), model.classes)[0]
        new_columns = _probability_columns(model, probabilities, codes, every_class)
        reasons = {}
        if explain:
            reasons = _reason_columns(file.X, model.explain(file.X, check=False, **run_options))

    new_columns |= reasons | {"prediction": pd.array(model.classes[codes])}
    raw, renamed = _rename_old_predictions(file.raw, model, list(new_columns))
    with outputs.writing() as (temporary,):
        frame = pd.DataFrame(new_columns, file.X.index).reindex(raw.row_numbers)
        appended = dict(frame.items()) | {"prediction": file.format_labels(frame["prediction"])}
        writing.Extract(raw, np.arange(len(raw.row_numbers)), after=appended).write(temporary)

    unseen = model.unseen(file.X)
    labelled = LabelledRows.from_predictions(model, file.X, file.y, codes, probabilities)
    if as_json:
        return show_json(
            {
                "input": input_summary,
                "predictions": new_columns["prediction"],
                "unseen": unseen,
                "probability": new_columns.get("probability"),
                "reasons": reasons or None,
                "positive": model.positive,
                "threshold": model.threshold,
                "renamed": renamed,
                "accuracy": labelled.accuracy,
                "training_rows": labelled.training_rows,
                "test": labelled.test,
                "verdict": labelled.verdict,
                "output": str(output),
            }
        )
    _show_predictions(model, codes, unseen, renamed)
    _show_scores(labelled)
    print_text()
    print_text(f"Wrote {output}.")


def _show_predictions(
    model: "Model", codes: "Indices", unseen: dict[str, float], renamed: dict[str, str]
) -> None:
    """Print how often each class was predicted, and note unseen categories and renamed columns."""
    import numpy as np

    from gpucx.analysis import wording

    print_heading("Predictions")
    counts = np.bincount(codes, minlength=len(model.classes)).tolist()
    rows = [[name, count] for name, count in zip(_class_names(model), counts, strict=True) if count]
    show_table(["class", "rows"], rows)
    print_text(f"  {wording.decision_rule(model)}")
    if unseen:
        worst = sorted(unseen, key=lambda name: -unseen[name])[:_MAX_UNSEEN_COLUMNS_SHOWN]
        shares = ", ".join(f"{unseen[name]:.1%} of {quoted(name)}" for name in worst)
        print_text(f"  The model cannot use categories that it did not see in training: {shares}.")
    if renamed:
        new_names = quoted_list(renamed.values())
        print_text(f"  The file's earlier predictions are kept under new names: {new_names}.")


def _show_scores(labelled: "LabelledRows") -> None:
    if labelled.verdict:
        print_heading("Compared with the file's labels")
    if labelled.test:
        show_test_scores(labelled.classes, labelled.test)
    for sentence in labelled.verdict:
        print_text(f"  {sentence}")


def _load_model(path: Path, threshold_options: ThresholdOptions) -> "Model":
    """Load the model. A threshold or cost on the command line replaces the saved one."""
    from gpucx.analysis import Model
    from gpucx.analysis.model.cutoff import Preference

    model = Model.load(path)
    arguments = threshold_options.arguments()
    if arguments["threshold"] is None and arguments["cost"] is None:
        if arguments["positive"] is not None:
            raise ValueError("--positive needs --threshold or --cost.")
        return model
    if arguments["positive"] is None and model.preference:
        arguments["positive"] = model.positive
    return replace(model, preference=Preference.from_arguments(model.classes, **arguments))


def _load_file(source: Source, model: "Model") -> "LoadedFile":
    """Read the rows to predict, in the same way as the model's training file was read."""
    from gpucx.analysis.model.alignment import file_reading
    from gpucx.io.table import load_for_model

    categories: dict[str, Any] = dict(zip(model.columns, model.categories, strict=True))
    categories |= dict.fromkeys(model.recipes)  # None for the columns of text and dates
    reading = file_reading(model)
    with progress_bars(True):
        return load_for_model(
            source.data, source.options(), categories, model.target, model.classes, reading
        )


def _class_names(model: "Model") -> list[str]:
    from gpucx.data.values.categories import category_name

    return [category_name(label) for label in model.classes]


def _probability_columns(
    model: "Model", probabilities: "Floats | None", codes: "Indices", every_class: bool
) -> dict[str, Any]:
    """The predicted class's probability; then every class's, or just the positive class's."""
    import numpy as np

    if probabilities is None:
        return {}
    rounded = probabilities.round(6)
    columns = {"probability": rounded[np.arange(len(codes)), codes]}
    for code, name in enumerate(_class_names(model)):
        if every_class or (model.cutoff and code == model.cutoff.positive):
            columns[f"probability_{name}"] = rounded[:, code]
    return columns


def _reason_columns(X: "pd.DataFrame", explanation: "pd.DataFrame") -> dict[str, Any]:
    """The values that contribute most to each row's prediction, written as "age = 71 (+1.20)"."""
    import numpy as np

    from gpucx.analysis.model.alignment import sum_vector_components

    explanation = sum_vector_components(explanation)
    contributions = explanation.to_numpy().round(2)
    strongest = np.argsort(-contributions, axis=1, kind="stable")[:, :_MAX_REASONS]
    reasons = np.full(strongest.shape, None, object)  # filled in where a contribution is positive
    for column in np.unique(strongest).tolist():
        rows, ranks = np.nonzero((strongest == column) & (contributions[:, [column]] > 0))
        name = explanation.columns[column]
        if name in X:
            values = X[name].iloc[rows].astype(object)
            texts = (format_cell(value) for value in values.where(values.notna(), None))
            causes = [f"{name} = {shorten(text, _MAX_REASON_CHARACTERS)}" for text in texts]
        else:  # a vector, whose numbers would tell a reader nothing
            causes = [name] * len(rows)
        reasons[rows, ranks] = [
            f"{cause} ({contribution:+.2f})"
            for cause, contribution in zip(causes, contributions[rows, column], strict=True)
        ]
    return {f"reason_{rank}": column for rank, column in enumerate(reasons.T, 1)}


def _rename_old_predictions(
    raw: "RawTable", model: "Model", new_names: list[str]
) -> tuple["RawTable", dict[str, str]]:
    """Rename the columns of an earlier run, so that `prediction` always holds the newest.

    A column that the model reads keeps its name. Returns the table, and old names mapped to new.
    """
    from gpucx.io.inference.added import OLD_SUFFIX, prediction_columns

    names = raw.table.column_names
    outdated = {*prediction_columns(names), *(name for name in names if name.lower() in new_names)}
    outdated -= {*model.columns, model.target}
    renamed = {name: name + OLD_SUFFIX for name in names if name in outdated}
    if renamed:
        raw = replace(raw, titles=(raw.titles or {}) | renamed)
    return raw, renamed
