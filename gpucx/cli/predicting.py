"""The command that labels rows with a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx.cli.options import Engine, Force, Json, Source, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_input, show_json, show_recall, show_rows
from gpucx.data.text import find_name, listing, quoted
from gpucx.progress import showing

if TYPE_CHECKING:
    from gpucx.analysis import Model
    from gpucx.analysis.findings import Scores
    from gpucx.backends.protocol import Floats, Indices
    from gpucx.io.table import LoadedFile

_MOST_UNSEEN = 6
_NO_YES = ["0", "1"], ["-1", "1"], ["false", "true"], ["no", "yes"], ["n", "y"]


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gpucx train.")],
    source: Source,
    engine: Engine,
    output: Annotated[
        Path | None, output_option("The table with its predictions. Default: NAME.predicted.csv.")
    ] = None,
    every_class: Annotated[
        bool, typer.Option("--probabilities", help="Write the probability of every class.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="CHANCE", help="Of two classes, predict the positive one from here."),
    ] = None,
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="For --threshold. Default: 1, true or yes."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label each row with a saved model. Columns are matched by name."""
    import numpy as np
    import pandas as pd

    from gpucx.analysis import Model, wording
    from gpucx.data.columns import level_name
    from gpucx.data.labels import codes_among
    from gpucx.io import writing

    output = output or source.named(f".predicted{writing.usual_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], [*source.paths, model_file], force)
    model = Model.load(model_file)
    model.check_threshold(threshold)
    if positive is not None and threshold is None:
        raise ValueError("--positive needs --threshold.")
    names = [level_name(label) for label in model.classes]
    if threshold is not None and positive is None and [n.lower() for n in names] not in _NO_YES:
        raise ValueError(f"Say which class the threshold is for with --positive: {listing(names)}.")
    sought = 1 if positive is None else names.index(find_name(positive, names, "class"))
    with engine.started() as backend:
        table = _load(source, model)
        read = show_input(source.data, table, as_json)
        chances = None
        if model.calibration or every_class or threshold is not None:
            chances = model.predict_proba(table.X, backend=backend, verbose=True)
            codes = model.decide(chances, threshold, sought)
        else:
            codes, _ = codes_among(
                model.predict(table.X, backend=backend, verbose=True), model.classes
            )

    added: dict[str, Any] = {}
    if chances is not None:
        added["probability"] = chances[np.arange(len(codes)), codes].round(6)
        if every_class:
            added |= {
                f"probability_{n}": own.round(6) for n, own in zip(names, chances.T, strict=True)
            }
    added["prediction"] = pd.array(model.classes[codes])
    with outputs.writing() as (scratch,):
        columns = pd.DataFrame(added, table.X.index).reindex(table.cells.rows)
        after = dict(columns.items()) | {"prediction": table.like_labels(columns["prediction"])}
        rows = np.arange(len(table.cells.rows))
        writing.Extract(table.cells, rows, after=after).write(scratch)

    unseen, (test, classes) = model.unseen(table.X), _scores(model, table, codes, chances)
    verdict = wording.performance(test, model.goal, "labelled") if test else []
    if as_json:
        result = {"input": read, "predictions": added["prediction"], "unseen": unseen}
        result |= {"probability": added.get("probability"), "accuracy": test and test.accuracy}
        return show_json(result | {"test": test, "verdict": verdict, "output": str(output)})
    heading("Predictions")
    counts = np.bincount(codes, minlength=len(names)).tolist()
    show_rows(["class", "rows"], [line for line in zip(names, counts, strict=True) if line[1]])
    if threshold is not None:
        say(f"  {quoted(names[sought])} is predicted from a probability of {threshold:g}.")
    if worst := sorted(unseen.items(), key=lambda item: -item[1])[:_MOST_UNSEEN]:
        shares = ", ".join(f"{share:.1%} of {quoted(name)}" for name, share in worst)
        say(f"  Categories that training did not have, and so say nothing: {shares}.")
    if test:
        heading("Against the file's labels")
        show_recall(classes, test.confusion)
    for sentence in verdict:
        say(f"  {sentence}")
    say()
    say(f"Wrote {output}.")


def _load(source: Source, model: "Model") -> "LoadedFile":
    from gpucx.analysis.model.alignment import file_reading
    from gpucx.io.table import load_for_model

    categories = dict(zip(model.columns, model.categories, strict=True))
    reading = file_reading(model)
    with showing(True):
        return load_for_model(
            source.data, source.options(), categories, model.target, model.classes, reading
        )


def _scores(
    model: "Model", table: "LoadedFile", codes: "Indices", chances: "Floats | None"
) -> tuple["Scores | None", list[Any]]:
    """On the rows that have labels; and the classes, with any that the model lacks."""
    import pandas as pd

    from gpucx.analysis.scoring import Predictions, scores
    from gpucx.data.labels import codes_among
    from gpucx.data.target import Target

    if not len(table.y):
        return None, []
    rows = table.X.index.get_indexer(table.y.index)
    truth, strangers = codes_among(table.y.to_numpy(), model.classes)
    found = Predictions(truth, codes[rows], None if chances is None else chances[rows], rows)
    classes = [*model.classes.tolist(), *strangers]
    target = Target(pd.Series(classes, dtype=object).to_numpy(), truth)
    return scores(found, target, target), classes
