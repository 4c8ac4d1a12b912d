"""What ``clean`` and ``select`` share: setting up their step, and scoring it honestly."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx.cli.printing import heading, say, show_rows
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    from gpucx.analysis.effect import Effect
    from gpucx.data.table import Table

_CLEAR_LOSS = 0.01

Validate = Annotated[
    bool, typer.Option("--validate/--no-validate", help="Cross-validate the effect on a model.")
]


def configure(step: Any, **parameters: Any) -> None:
    """Set those of these parameters that were given and that the step has."""
    own = step.get_params()
    step.set_params(**{k: v for k, v in parameters.items() if k in own and v is not None})


def validated(step: Any, table: "Table", seed: int) -> "Effect | None":
    """The step's effect, on its own backend."""
    from gpucx.analysis.effect import effect_of

    with progress_bars(True):
        return effect_of(step, table, seed)


def show_effect(effect: "Effect | None", step: str, *, asked: bool) -> None:
    """Print the honest scores, and why not to take any from the output."""
    heading("Effect on a model")
    if effect:
        say(f"  An SVM, cross-validated on {effect.rows:,} rows with {step} inside the folds:")
        changes = {"accuracy": effect.accuracy, "balanced accuracy": effect.balanced_accuracy}
        rows = [[name, change.before, change.after] for name, change in changes.items()]
        show_rows(["", "without", f"with {step}"], rows)
        if any(change.after < change.before - _CLEAR_LOSS for change in changes.values()):
            say(f"  This model is better without {step}.")
    else:
        say("  Not measured" + ": there are too few rows, or too many classes" * asked + ".")
    say(
        f"  Scores on the output run high wherever {step} changed the table, as it has seen the "
        "labels of any test rows. For a true score, run gpucx analyze on the original file."
    )
