"""The commands that fit a model or use one."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucx.cli.options import Engine, Force, Json, Report, Seed, Source, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_input, show_json, show_rows
from gpucx.data.text import counted, listing
from gpucx.progress import showing

_MEASURES_A_LINE = 7


def analyze(
    source: Source,
    engine: Engine,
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

    outputs = Outputs([report] if report else [], [source.data], force)
    if report:
        analysis.require_report()
    with engine.started() as backend:
        table = source.load()
        read = show_input(source.data, table, as_json)
        found = analysis.analyze(
            table.X,
            table.y,
            test_size=test_size,
            row_numbers=table.X.index,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    if report:
        with outputs.writing() as (scratch,):
            scratch.write_text(found.to_html(title=Path(source.data).name), encoding="utf-8")
    _show({"input": read} | found.to_dict(), report, as_json)


def train(
    source: Source,
    engine: Engine,
    output: Annotated[Path | None, output_option("The model. Default: NAME.gpucx.")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Filter, select and train on every row, and save the model."""
    from gpucx import analysis

    output = output or source.named(".gpucx")
    outputs = Outputs([output], [source.data], force)
    with engine.started() as backend:
        table = source.load()
        read = show_input(source.data, table, as_json)
        found = analysis.train(
            table.X,
            table.y,
            row_numbers=table.X.index,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    with outputs.writing() as (scratch,):
        found.model.save(scratch)
    _show({"input": read} | found.to_dict(), output, as_json)


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from gpucx train.")],
    source: Source,
    engine: Engine,
    output: Annotated[
        Path | None, output_option("The table with its predictions. Default: NAME.predicted.csv.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Label each row with a saved model. Columns are matched by name."""
    import numpy as np
    import pandas as pd

    from gpucx.analysis import Model
    from gpucx.data.files import writing
    from gpucx.data.files.table import load_for_model

    output = output or source.named(f".predicted{writing.usual_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], [source.data, model_file], force)
    model = Model.load(model_file)
    categories = dict(zip(model.columns, model.categories, strict=True))
    with engine.started() as backend:
        with showing(True):
            table = load_for_model(
                source.data, source.options(), categories, model.target, model.classes
            )
        read = show_input(source.data, table, as_json)
        labels = pd.Series(model.predict(table.X, backend=backend, verbose=True), table.X.index)

    with outputs.writing() as (scratch,):
        column = {"prediction": labels.convert_dtypes().reindex(table.cells.rows)}
        writing.Extract(table.cells, np.arange(len(table.cells.rows)), after=column).write(scratch)
    accuracy = (
        (labels[table.y.index].astype(str) == table.y.astype(str)).mean() if len(table.y) else None
    )
    if as_json:
        result = {"input": read, "predictions": labels, "accuracy": accuracy}
        return show_json(result | {"output": str(output)})
    heading("Predictions")
    counts = labels.value_counts().sort_index()
    show_rows(["class", "rows"], [[str(label), count] for label, count in counts.items()])
    say()
    if accuracy is not None:
        say(f"Accuracy on the {counted(len(table.y), 'labelled row')}: {accuracy:.4f}")
    say(f"Wrote {output}.")


def _show(result: dict[str, Any], written: Path | None, as_json: bool) -> None:
    if as_json:
        return show_json(result | ({"output": str(written)} if written else {}))
    heading("Complexity of the training rows")
    measures = [(k, math.inf if v is None else v) for k, v in result["complexity"].items()]
    for start in range(0, len(measures), _MEASURES_A_LINE):
        names, values = zip(*measures[start : start + _MEASURES_A_LINE], strict=True)
        show_rows(names, [values])

    selected, svm = result["features"]["selected"], result["svm"]
    heading("Model")
    say(f"  Rows removed: {result['filter']['removed']:,}")
    say(
        f"  Features kept: {len(selected):,} of {result['data']['columns']:,} ({listing(selected)})"
    )
    terms = ", ".join(f"{name} = {svm[name]:.4g}" for name in ("C", "d", "r", "sigma"))
    say(f"  SVM: GRPF kernel, {terms}; {counted(svm['support_vectors'], 'support vector')}")

    heading("Stages")
    stages = [[s["name"], f"{s['seconds']:7.2f}", s["backend"]] for s in result["stages"]]
    show_rows(["stage", "seconds", "backend"], stages)
    if test := result["test"]:
        heading(f"Test on {counted(result['data']['test_rows'], 'held-out row')}")
        say(f"  Accuracy {test['accuracy']:.4f}, balanced accuracy {test['balanced_accuracy']:.4f}")
    heading("Verdict")
    for sentence in [*result["verdict"], *result["notes"]]:
        say(f"  {sentence}")
    if written:
        say()
        say(f"Wrote {written}.")
