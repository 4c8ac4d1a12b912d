"""The ``select`` command, which writes a table back with only the selected columns."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpucx._utils.text import find_name, pluralize
from gpucx.cli.options import BackendOptions, Force, Json, Seed, Source, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import (
    print_heading,
    print_text,
    show_compressed,
    show_input,
    show_json,
    show_table,
)
from gpucx.cli.steps import Validate, cross_validate_step, set_supported_params, show_effect
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    import pandas as pd

_MAX_COLUMNS_SHOWN = 30


def select(
    source: Source,
    compute: BackendOptions,
    output: Annotated[
        Path | None, output_option("The narrower table. Default: NAME.selected.csv.")
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="DCBFS, MRMR, FCBF, CFS, Relief, ReliefF, ParzenRelief, MAPRelief, MultiSURF or "
            "BayesErrorSelector.",
        ),
    ] = "DCBFS",
    features: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="How many columns to keep. Default: the method decides."
        ),
    ] = None,
    scale: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="How to scale numbers: auto (compresses extreme values), minmax (Relief methods) "
            "or standard (BayesErrorSelector).",
        ),
    ] = "auto",
    validate: Validate = True,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Keep the columns that tell the classes apart, and write the narrower table."""
    import numpy as np

    from gpucx.analysis import wording
    from gpucx.analysis.column_checks import selection_stability
    from gpucx.analysis.splits import with_groups
    from gpucx.data.table import Table
    from gpucx.io import writing
    from gpucx.selection import SELECTORS

    method = find_name(method, list(SELECTORS), "method")
    output = output or source.default_output(f".selected{writing.default_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], source.paths, force)
    with compute.started() as backend:
        file = source.load()
        input_summary = show_input(source.data, file, as_json)
        X = _selectable_columns(file.X)
        if features and features > X.shape[1]:
            available = pluralize(X.shape[1], "column")
            raise ValueError(
                f"--features is {features}, but the table has only {available} to select from."
            )
        selector = SELECTORS[method](verbose=True)
        set_supported_params(
            selector,
            n_features_to_select=features,
            scale=find_name(scale, ["auto", "minmax", "standard"], "scale"),
            random_state=seed,
            backend=backend,
        )
        table = Table.from_input(X, file.y)
        selector.fit(table, None)
        effect = stability = None
        if validate:
            effect = cross_validate_step(selector, table, seed)
            with progress_bars(True):
                rng = np.random.default_rng(seed)
                stability = selection_stability(selector, with_groups(table), rng)

    scores = dict(zip(X.columns, selector.feature_importances_.tolist(), strict=True))
    selected = X.columns[selector.selected_].tolist()
    with outputs.writing() as (temporary,):
        all_rows = np.arange(len(file.raw.row_numbers))
        dropped = scores.keys() - set(selected)
        writing.Extract(file.raw, all_rows, dropped=dropped).write(temporary)

    compressed = getattr(selector, "compressed_columns_", [])
    if as_json:
        return show_json(
            {
                "input": input_summary,
                "backend": selector.backend_,
                "compressed_columns": compressed,
                "features": {
                    "method": method,
                    "selected": selected,
                    "scores": scores,
                    "stability": stability,
                },
                "effect": effect,
                "output": str(output),
            }
        )
    show_compressed(compressed)
    print_heading(
        f"{method} kept {len(selected):,} of {len(scores):,} features, on {selector.backend_}"
    )
    figures = {"score": scores, "stability": stability} if stability else {"score": scores}
    rows = [
        [name, *(figure[name] for figure in figures.values())]
        for name in selected[:_MAX_COLUMNS_SHOWN]
    ]
    show_table(["feature", *figures], rows)
    if len(selected) > _MAX_COLUMNS_SHOWN:
        print_text(f"  and {len(selected) - _MAX_COLUMNS_SHOWN:,} more")
    if stability:
        print_text(f"  {wording.selection_stability(stability)}")
    show_effect(effect, "selection", was_requested=validate)
    print_text()
    print_text(f"Wrote {output}.")


def _selectable_columns(X: "pd.DataFrame") -> "pd.DataFrame":
    """X without its text and vector columns, which are always kept."""
    from gpucx.data.schema import Schema

    schema = Schema.infer(X)
    is_always_kept = schema.left_out_as("text") | schema.in_vector
    if is_always_kept.all():
        raise ValueError("There is nothing to select from: text and vectors are kept whole.")
    return X.loc[:, ~is_always_kept] if is_always_kept.any() else X
