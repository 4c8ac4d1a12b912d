"""The command that writes a table back with fewer columns."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpucx._utils.text import find_name
from gpucx.cli.options import (
    Engine,
    Force,
    Json,
    Scale,
    Seed,
    Source,
    output_option,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_compressed, show_input, show_json, show_rows
from gpucx.cli.steps import Validate, configure, show_effect, validated
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS_SHOWN = 30


def select(
    source: Source,
    engine: Engine,
    output: Annotated[Path | None, output_option("The table. Default: NAME.selected.csv.")] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="DCBFS, MRMR, FCBF, CFS, Relief, ReliefF, ParzenRelief, MAPRelief, MultiSURF or "
            "BayesErrorSelector.",
        ),
    ] = "DCBFS",
    features: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many. Default: the method decides.")
    ] = None,
    scale: Scale = "auto",
    validate: Validate = True,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Keep the columns that tell the classes apart, and write the narrower table."""
    import numpy as np

    from gpucx.analysis import wording
    from gpucx.analysis.columns import stability
    from gpucx.analysis.splits import with_groups
    from gpucx.data.table import Table
    from gpucx.io import writing
    from gpucx.selection import SELECTORS

    method = find_name(method, list(SELECTORS), "method")
    output = output or source.named(f".selected{writing.usual_extension(source.data)}")
    writing.check_formats(output)
    outputs = Outputs([output], source.paths, force)
    with engine.started() as backend:
        table = source.load()
        read = show_input(source.data, table, as_json)
        X = _selectable(table.X)
        if features and features > X.shape[1]:
            raise ValueError(f"--features is {features}, but there are only {X.shape[1]}.")
        selector = SELECTORS[method](verbose=True)
        configure(selector, n_features_to_select=features, random_state=seed, backend=backend)
        configure(selector, scale=find_name(scale, ["auto", "minmax", "standard"], "scale"))
        learned = Table.of(X, table.y)
        selector.fit(learned, None)
        effect = validated(selector, learned, seed) if validate else None
        with progress_bars(True):
            rng = np.random.default_rng(seed)
            shares = stability(selector, with_groups(learned), rng) if validate else None

    scores = dict(zip(X.columns, selector.feature_importances_.tolist(), strict=True))
    chosen = X.columns[selector.selected_].tolist()
    with outputs.writing() as (scratch,):
        rows = np.arange(len(table.cells.rows))
        writing.Extract(table.cells, rows, dropped=scores.keys() - set(chosen)).write(scratch)

    compressed = getattr(selector, "compressed_columns_", [])
    if as_json:
        found = {"method": method, "selected": chosen, "scores": scores, "stability": shares}
        result = {"input": read, "backend": selector.backend_, "compressed_columns": compressed}
        return show_json(result | {"features": found, "effect": effect, "output": str(output)})
    show_compressed(compressed)
    heading(f"{method} kept {len(chosen):,} of {len(scores):,} features, on {selector.backend_}")
    facts = {"score": scores} | ({"stability": shares} if shares else {})
    lines = [[name, *(fact[name] for fact in facts.values())] for name in chosen[:_COLUMNS_SHOWN]]
    show_rows(["feature", *facts], lines)
    if len(chosen) > _COLUMNS_SHOWN:
        say(f"  and {len(chosen) - _COLUMNS_SHOWN:,} more")
    if shares:
        say(f"  {wording.steadiness(shares)}")
    show_effect(effect, "selection", asked=validate)
    say()
    say(f"Wrote {output}.")


def _selectable(X: "pd.DataFrame") -> "pd.DataFrame":
    """Without text and vectors, which are kept whole."""
    from gpucx.data.schema import Schema

    schema = Schema.of(X)
    if (whole := schema.left_out_as("text") | schema.in_vector).all():
        raise ValueError("There is nothing to select from: text and vectors are kept whole.")
    return X.loc[:, ~whole] if whole.any() else X
