"""The command that labels rows with a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx._utils.text import cell_text, quoted, quoted_list, shorten
from gpucx.cli.findings import show_test
from gpucx.cli.options import Decision, Engine, Force, Json, Source, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_input, show_json, show_rows
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    import pandas as pd

    from gpucx.analysis import Model
    from gpucx.backends.protocol import Floats, Indices
    from gpucx.io.cells import RawTable
    from gpucx.io.table import LoadedFile

_MOST_UNSEEN, _MOST_REASONS, _LONGEST_CELL = 6, 3, 40


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gpucx train.")],
    source: Source,
    engine: Engine,
    decision: Decision,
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
        bool, typer.Option(help="Compare the columns with those of the training rows.")
    ] = True,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label each row with a saved model. Columns are matched by name."""
    import numpy as np
    import pandas as pd

    from gpucx.analysis import wording
    from gpucx.analysis.labelled import LabelledRows
    from gpucx.data.labels import codes_among
    from gpucx.io import writing

    output = output or source.named(f".predicted{writing.usual_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], [*source.paths, model_file], force)
    model = _load_model(model_file, decision)
    with engine.started() as backend:
        table = _load_table(source, model)
        read = show_input(source.data, table, as_json)
        how: dict[str, Any] = {"backend": backend, "verbose": True}
        if model.calibration or model.preference or every_class:
            probabilities = model.predict_proba(table.X, check=check, **how)
            codes = model.decide(probabilities)
        else:
            probabilities = None
            codes = codes_among(model.predict(table.X, **how), model.classes)[0]
        added = _probability_columns(model, probabilities, codes, every_class)
        reasons = _reasons(table.X, model.explain(table.X, check=False, **how)) if explain else {}

    added |= reasons | {"prediction": pd.array(model.classes[codes])}
    cells, renamed = _with_old_predictions_renamed(table.cells, model, list(added))
    with outputs.writing() as (scratch,):
        columns = pd.DataFrame(added, table.X.index).reindex(cells.rows)
        after = dict(columns.items()) | {"prediction": table.like_labels(columns["prediction"])}
        writing.Extract(cells, np.arange(len(cells.rows)), after=after).write(scratch)

    unseen = model.unseen(table.X)
    labelled = LabelledRows.of(model, table.X, table.y, codes, probabilities)
    if as_json:
        result = {"input": read, "predictions": added["prediction"], "unseen": unseen}
        result |= {"probability": added.get("probability"), "reasons": reasons or None}
        result |= {"positive": model.positive, "threshold": model.threshold, "renamed": renamed}
        result |= {"accuracy": labelled.accuracy, "training_rows": labelled.training_rows}
        result |= {"test": labelled.test, "verdict": labelled.verdict, "output": str(output)}
        return show_json(result)
    heading("Predictions")
    counts = np.bincount(codes, minlength=len(model.classes)).tolist()
    lines = [[name, count] for name, count in zip(_names(model), counts, strict=True) if count]
    show_rows(["class", "rows"], lines)
    say(f"  {wording.decision(model)}")
    if worst := sorted(unseen.items(), key=lambda item: -item[1])[:_MOST_UNSEEN]:
        shares = ", ".join(f"{share:.1%} of {quoted(name)}" for name, share in worst)
        say(f"  Categories that training did not have, and so say nothing: {shares}.")
    if renamed:
        say(
            f"  The file's earlier columns are kept under new names: {quoted_list(renamed.values())}."
        )
    if labelled.verdict:
        heading("Against the file's labels")
    if labelled.test:
        show_test(labelled.classes, labelled.test)
    for sentence in labelled.verdict:
        say(f"  {sentence}")
    say()
    say(f"Wrote {output}.")


def _load_model(path: Path, decision: Decision) -> "Model":
    """With any threshold or cost that is given in place of its own."""
    from gpucx.analysis import Model
    from gpucx.analysis.model.cutoff import Preference

    model, given = Model.load(path), decision.arguments()
    if given["threshold"] is None and given["cost"] is None:
        if decision.positive is not None:
            raise ValueError("--positive needs --threshold or --cost.")
        return model
    if decision.positive is None and model.preference:
        given["positive"] = model.positive
    return replace(model, preference=Preference.of(model.classes, **given))


def _load_table(source: Source, model: "Model") -> "LoadedFile":
    from gpucx.analysis.model.alignment import file_reading
    from gpucx.io.table import load_for_model

    categories: dict[str, Any] = dict(zip(model.columns, model.categories, strict=True))
    categories |= dict.fromkeys(model.recipes)
    reading = file_reading(model)
    with progress_bars(True):
        return load_for_model(
            source.data, source.options(), categories, model.target, model.classes, reading
        )


def _names(model: "Model") -> list[str]:
    from gpucx.data.values.categories import level_name

    return [level_name(label) for label in model.classes]


def _probability_columns(
    model: "Model", probabilities: "Floats | None", codes: "Indices", every_class: bool
) -> dict[str, Any]:
    """That of the predicted class; then every class's, or else that of any positive one."""
    import numpy as np

    if probabilities is None:
        return {}
    rounded, names = probabilities.round(6), _names(model)
    positive = [model.cutoff.positive] if model.cutoff else []
    shown = range(len(names)) if every_class else positive
    of_classes = {f"probability_{names[code]}": rounded[:, code] for code in shown}
    return {"probability": rounded[np.arange(len(codes)), codes]} | of_classes


def _reasons(X: "pd.DataFrame", pushes: "pd.DataFrame") -> dict[str, Any]:
    """The cells that push each row most towards its prediction, as "age = 71 (+1.20)"."""
    import numpy as np

    from gpucx.analysis.model.alignment import with_vectors_summed

    pushes = with_vectors_summed(pushes)
    values = pushes.to_numpy().round(2)
    strongest = np.argsort(-values, axis=1, kind="stable")[:, :_MOST_REASONS]
    reasons = np.full(strongest.shape, None, object)
    for column in np.unique(strongest).tolist():
        rows, ranks = np.nonzero((strongest == column) & (values[:, [column]] > 0))
        name = pushes.columns[column]
        cells = [name] * len(rows)  # a vector's numbers would tell a reader nothing
        if name in X:
            own = X[name].iloc[rows].astype(object)
            texts = (cell_text(cell) for cell in own.where(own.notna(), None))
            cells = [f"{name} = {shorten(text, _LONGEST_CELL)}" for text in texts]
        found = zip(cells, values[rows, column], strict=True)
        reasons[rows, ranks] = [f"{cell} ({push:+.2f})" for cell, push in found]
    return {f"reason_{rank}": own for rank, own in enumerate(reasons.T, 1)}


def _with_old_predictions_renamed(
    cells: "RawTable", model: "Model", added: list[str]
) -> tuple["RawTable", dict[str, str]]:
    """So that `prediction` is always the new one. What the model itself reads keeps its name."""
    from gpucx.io.inference.added import OLD, prediction_columns

    names = cells.table.column_names
    stale = {*prediction_columns(names), *(name for name in names if name.lower() in added)}
    stale -= {*model.columns, model.target}
    renamed = {name: name + OLD for name in names if name in stale}
    return replace(cells, titles=(cells.titles or {}) | renamed) if renamed else cells, renamed
