"""The ``study`` command, which learns rules for when each noise filter helps."""

from pathlib import Path
from typing import Annotated

import typer

from gpucx._utils.text import find_name, pluralize
from gpucx.cli.options import BackendOptions, Force, Json, Seed, output_option
from gpucx.cli.outputs import Outputs
from gpucx.cli.printing import print_heading, print_text, show_json, show_paragraphs, show_table

_SCORE_TITLES = {
    "accuracy": "accuracy of rules",
    "majority_accuracy": "accuracy of guessing",
    "gain_by_rules": "gain by rules",
    "gain_always": "gain if always used",
    "gain_best": "best possible gain",
}


def study(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A folder of two or more data files.")
    ],
    compute: BackendOptions,
    output: Annotated[
        Path,
        output_option("Where to write the rules, as JSON."),
    ] = Path("rules.json"),
    filters: Annotated[
        list[str] | None,
        typer.Option(
            "--filter",
            metavar="NAME",
            help="A filter to study; repeat for more. Default: eight editing filters.",
        ),
    ] = None,
    max_rows: Annotated[
        int, typer.Option(metavar="ROWS", help="Sample larger problems down to this size.")
    ] = 500,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn, from a folder of data files, when each filter helps. A rerun resumes."""
    from gpucx.efficacy.study import PAPER_FILTERS, run_study
    from gpucx.filters import FILTERS

    names = [find_name(name, list(FILTERS), "filter") for name in filters or PAPER_FILTERS]
    outputs = Outputs([output], [], force)
    journal = output.with_name(f"{output.name}.journal")  # the results so far, for a rerun
    with compute.started() as backend:
        result = run_study(
            folder,
            journal=journal,
            filters=names,
            max_rows=max_rows,
            random_state=seed,
            backend=backend,
            verbose=True,
        )
    with outputs.writing() as (temporary,):
        result.save(temporary)
    if as_json:
        return show_json(result.to_dict() | {"output": str(output)})
    problems = pluralize(result.problems, "problem")
    print_text(f"Studied {problems} from {pluralize(len(result.sources), 'file')}.")
    for name, reason in result.skipped.items():
        print_text(f"Skipped {name}: {reason}")
    for name, rules in result.rules.items():
        show_paragraphs(name, map(str, rules))
    print_heading("The rules, tested on held-out files")
    show_table(
        ["filter", *_SCORE_TITLES.values()],
        [[name, *(result.validation[name][key] for key in _SCORE_TITLES)] for name in result.rules],
    )
    print_text("  A gain is the mean change in the balanced accuracy of a nearest-neighbour model.")
    print_text()
    print_text(f"Measures that best predict a gain: {', '.join(result.ranking[:5]) or 'none'}.")
    print_text(f"Wrote {output}. Use it with: gpucx profile DATA --rules {output}")
