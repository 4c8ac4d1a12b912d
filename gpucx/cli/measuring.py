"""The commands that describe: a machine, a table, or a folder of tables."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gpucx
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

if TYPE_CHECKING:
    from gpucx.efficacy import Recommendations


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


def profile(
    source: Source,
    engine: Engine,
    convention: Annotated[
        str, typer.Option(metavar="NAME", help="The set of measures: classic or survey.")
    ] = "classic",
    metric: Annotated[str | None, metric_option("the convention's own")] = None,
    scale: Scale = "auto",
    sample: Annotated[
        int | None, typer.Option(metavar="ROWS", help="Measure a stratified sample of this size.")
    ] = None,
    rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Advise from your own gpucx study.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure how hard a table is to classify, and advise on noise filters."""
    from gpucx import complexity, efficacy
    from gpucx.data.table import Table

    metric, scaling = metric and metric_named(metric), scale_named(scale)
    learned = efficacy.Study.load(rules) if rules else None
    with engine.started() as backend:
        file = source.load()
        read = show_input(source.data, file, as_json)
        table = Table.of(file.X, file.y)
        settings: dict[str, Any] = {"scale": scaling, "random_state": seed, "backend": backend}
        measures = complexity.profile(
            table,
            None,
            convention=convention,
            metric=metric,
            sample=sample,
            verbose=True,
            **settings,
        )
        if convention == "classic":
            advice = efficacy.advise_from(measures, study=learned)
        else:
            advice = efficacy.advise(
                table, None, study=learned, metric=metric or "euclidean", verbose=True, **settings
            )
    if as_json:
        result = {"input": read, "backend": measures.backend, "convention": convention}
        result |= {"compressed_columns": measures.compressed_columns, "complexity": measures}
        return show_json(result | {"advice": advice.to_dict()})
    show_compressed(measures.compressed_columns)
    heading(f"Complexity ({convention} measures, on {measures.backend})")
    show_rows(
        ["measure", "value", "harder when", "meaning"],
        [[n, v, measures.harder[n], measures.descriptions[n]] for n, v in measures.items()],
    )
    _show_advice(advice)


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
    say(f"Studied {counted(found.problems, 'problem')} from {counted(len(found.sources), 'file')}.")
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


def _show_advice(advice: "Recommendations") -> None:
    heading("Advice")
    if advice.best:
        say(f"  Filtering is likely to help a nearest-neighbour classifier, {advice.best} most.")
        say(f"  Try: gpucx clean DATA --filter {advice.best}. For other models, omit --filter.")
    else:
        say("  No filter is likely to help a nearest-neighbour classifier here.")
    by_rule = defaultdict(list)
    for name, one in advice.items():
        by_rule[one.rule].append(f"{name} ({one.confidence:.0%} sure)")
    for rule, names in by_rule.items():
        say(f"  {', '.join(names)}: {rule}")
    for sentence in advice.outside:
        say(f"  Caution: {sentence}")
