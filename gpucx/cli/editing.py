"""The commands that write a table back with fewer rows or fewer columns."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpucx.cli.options import (
    Engine,
    Force,
    Json,
    Scale,
    Seed,
    Source,
    metric_named,
    metric_option,
    output_option,
    scale_named,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_compressed, show_input, show_json, show_rows
from gpucx.data.text import counted, find_name

_ROWS_SHOWN, _COLUMNS_SHOWN = 10, 30


def clean(
    source: Source,
    engine: Engine,
    output: Annotated[Path | None, output_option("The kept rows. Default: NAME.clean.csv.")] = None,
    removed: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The removed rows. Default: OUTPUT.removed.csv."),
    ] = None,
    name: Annotated[
        str,
        typer.Option(
            "--filter",
            metavar="NAME",
            help="ENN, RENN, AllKNN, MENN, ENNTh, NCNEdit, RNG, TomekLinks, GE, CF, EF, CVCF, IPF "
            "or INFFC.",
        ),
    ] = "ENN",
    k: Annotated[
        int | None, typer.Option("--k", "-k", metavar="N", help="Neighbours that vote.")
    ] = None,
    metric: Annotated[str, metric_option("euclidean")] = "euclidean",
    scale: Scale = "auto",
    protect: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Remove no row of this class.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Remove the rows whose labels look wrong, and write them to a file of their own."""
    import numpy as np

    from gpucx.data.files import writing
    from gpucx.filters import FILTERS

    name = find_name(name, list(FILTERS), "filter")
    judge = FILTERS[name](metric=metric_named(metric), scale=scale_named(scale), verbose=True)
    if k is not None and "k" not in judge.get_params():
        raise ValueError(f"{name} has no use for --k.")
    output = output or source.named(f".clean{writing.usual_extension(source.data)}")
    removed = removed or writing.companion(output, "removed")
    copies_lines = writing.can_copy(source.data, output)
    writing.check_formats(removed, *([] if copies_lines else [output]))
    outputs = Outputs([output, removed], [source.data], force)

    with engine.started() as backend:
        table = source.load()
        read = show_input(source.data, table, as_json)
        labels = {str(label): label for label in table.y.unique().tolist()}
        spared = [labels[find_name(label, list(labels), "class")] for label in protect or []]
        # GE would relabel rows, but this command never changes a cell.
        _configure(judge, k=k, protect=spared, random_state=seed, relabel=False, backend=backend)
        judge.fit(table.X, table.y)

    noisy = np.delete(np.arange(len(table.X)), judge.sample_indices_)
    cells, gone = table.cells, table.positions[noisy]
    reasons = {
        "row": cells.rows[gone],
        "noise_score": judge.noise_score_[noisy].round(6),
        "suggested_label": judge.suggested_labels_[noisy],
    }
    kept = np.delete(np.arange(len(cells.rows)), gone)
    with outputs.writing() as (kept_path, removed_path):
        if copies_lines:
            writing.copy_without(source.data, cells.rows[gone], kept_path, source.encoding)
        else:
            writing.Extract(cells, kept).write(kept_path)
        writing.Extract(cells, gone, before=reasons).write(removed_path)

    if as_json:
        counts = {"name": name, "kept": len(kept), "removed": len(gone), "rows": reasons["row"]}
        files = {"output": str(output), "removed_output": str(removed)}
        run = {"backend": judge.backend_, "compressed_columns": judge.compressed_columns_}
        return show_json({"input": read, **run, "filter": counts, **files})
    show_compressed(judge.compressed_columns_)
    heading(f"{name} removed {len(gone):,} of {len(cells.rows):,} rows, on {judge.backend_}")
    worst = noisy[np.argsort(-judge.noise_score_[noisy], kind="stable")[:_ROWS_SHOWN]]
    suspects = [
        [
            int(table.X.index[i]),
            str(table.y.iloc[i]),
            str(judge.suggested_labels_[i]),
            judge.noise_score_[i],
        ]
        for i in worst
    ]
    if suspects:
        show_rows([cells.unit, "label", "suggested", "score"], suspects)
    say()
    say(f"Wrote {counted(len(kept), 'row')} to {output} and {len(gone):,} to {removed}.")


def select(
    source: Source,
    engine: Engine,
    output: Annotated[Path | None, output_option("The table. Default: NAME.selected.csv.")] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="DCBFS, Relief, ReliefF, ParzenRelief, MAPRelief or BayesErrorSelector.",
        ),
    ] = "DCBFS",
    features: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many. Default: the method decides.")
    ] = None,
    scale: Scale = "auto",
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Keep the columns that tell the classes apart, and write the narrower table."""
    import numpy as np

    from gpucx.data.files import writing
    from gpucx.selection import SELECTORS

    method = find_name(method, list(SELECTORS), "method")
    output = output or source.named(f".selected{writing.usual_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], [source.data], force)
    with engine.started() as backend:
        table = source.load()
        read = show_input(source.data, table, as_json)
        if features and features > table.X.shape[1]:
            raise ValueError(f"--features is {features}, but there are only {table.X.shape[1]}.")
        selector = SELECTORS[method](verbose=True)
        _configure(selector, n_features_to_select=features, random_state=seed, backend=backend)
        _configure(selector, scale=find_name(scale, ["auto", "minmax", "standard"], "scale"))
        selector.fit(table.X, table.y)

    scores = dict(zip(table.X.columns, selector.feature_importances_.tolist(), strict=True))
    chosen = table.X.columns[selector.selected_].tolist()
    with outputs.writing() as (scratch,):
        rows = np.arange(len(table.cells.rows))
        writing.Extract(table.cells, rows, dropped=scores.keys() - set(chosen)).write(scratch)

    compressed = getattr(selector, "compressed_columns_", [])
    if as_json:
        found = {"method": method, "selected": chosen, "scores": scores}
        result = {"input": read, "backend": selector.backend_, "compressed_columns": compressed}
        return show_json(result | {"features": found, "output": str(output)})
    show_compressed(compressed)
    heading(f"{method} kept {len(chosen):,} of {len(scores):,} features, on {selector.backend_}")
    show_rows(["feature", "score"], [[name, scores[name]] for name in chosen[:_COLUMNS_SHOWN]])
    if len(chosen) > _COLUMNS_SHOWN:
        say(f"  and {len(chosen) - _COLUMNS_SHOWN:,} more")
    say()
    say(f"Wrote {output}.")


def _configure(estimator: Any, **parameters: Any) -> None:
    """Set those of these parameters that were given and that the estimator has."""
    own = estimator.get_params()
    estimator.set_params(**{k: v for k, v in parameters.items() if k in own and v is not None})
