"""The commands that describe a machine, and learn from a folder of tables."""

from pathlib import Path
from typing import Annotated

import typer

import gpucx
from gpucx._utils.text import find_name, pluralize
from gpucx.cli.options import (
    Engine,
    Force,
    Json,
    Seed,
    output_option,
)
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import heading, say, show_json, show_rows


def info(engine: Engine, as_json: Json = False) -> None:
    """Say which backend runs large jobs here, and why."""
    from gpucx.backends import choose

    with engine.started() as choice:
        backend, reason = choose(choice)
        hardware, budget, features = backend.describe(), backend.memory_budget, backend.features()
    if as_json:
        result = {"version": gpucx.__version__, "backend": backend.name, "reason": reason}
        return show_json(
            result | {"hardware": hardware, "memory_budget": budget, "features": features}
        )
    say(f"gpucx {gpucx.__version__}")
    say(f"Backend: {backend.name} ({hardware})")
    say(f"Reason: {reason}")
    say(f"Memory budget: {budget / 1e9:,.1f} GB")
    for feature, state in features.items():
        say(f"{feature.capitalize()}: {state}")


def study(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Two or more data files.")],
    engine: Engine,
    output: Annotated[Path, output_option("The rules, as JSON.")] = Path("rules.json"),
    filters: Annotated[
        list[str] | None,
        typer.Option(
            "--filter", metavar="NAME", help="Study this one. Default: the paper's eight."
        ),
    ] = None,
    max_rows: Annotated[int, typer.Option(metavar="ROWS", help="The most in one problem.")] = 500,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn, from a folder of data files, when each filter helps. A rerun resumes."""
    from gpucx.efficacy.study import PAPER_FILTERS, run_study
    from gpucx.filters import FILTERS

    names = [find_name(name, list(FILTERS), "filter") for name in filters or PAPER_FILTERS]
    outputs = Outputs([output], [], force)
    journal = output.with_name(f"{output.name}.journal")
    with engine.started() as backend:
        found = run_study(
            folder,
            journal=journal,
            filters=names,
            max_rows=max_rows,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    with outputs.writing() as (scratch,):
        found.save(scratch)
    if as_json:
        return show_json(found.to_dict() | {"output": str(output)})
    say(
        f"Studied {pluralize(found.problems, 'problem')} from {pluralize(len(found.sources), 'file')}."
    )
    for name, reason in found.skipped.items():
        say(f"Skipped {name}: {reason}")
    for name, rules in found.rules.items():
        heading(name)
        for rule in rules:
            say(f"  {rule}")
    heading("On held-out files")
    scores = ["accuracy", "majority_accuracy", "gain_by_rules", "gain_always", "gain_best"]
    show_rows(
        ["filter", *(score.replace("_", " ") for score in scores)],
        [[name, *(found.validation[name][score] for score in scores)] for name in found.rules],
    )
    say()
    say(f"Most telling measures: {', '.join(found.ranking[:5]) or 'none'}.")
    say(f"Wrote {output}. Use it with: gpucx profile DATA --rules {output}")
