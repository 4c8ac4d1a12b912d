"""What ``clean`` and ``select`` share. Their *step* is a noise filter or a feature selector."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucx.cli.printing import print_heading, print_text, show_table
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    from gpucx.analysis.effect import Effect
    from gpucx.data.table import Table

Validate = Annotated[
    bool, typer.Option("--validate/--no-validate", help="Cross-validate the effect on a model.")
]


@dataclass(frozen=True)
class StepSettings:
    """The thresholds past which ``clean`` and ``select`` add a caution."""

    min_clear_loss: float = 0.01  # a smaller drop in a cross-validated score is usually noise
    doubtful_noise_score: float = 0.25  # that of a kept row whose votes are evenly split
    heavy_removal_share: float = 0.25  # a class that loses more is probably just hard to classify


STEP_SETTINGS = StepSettings()


def set_supported_params(step: Any, **parameters: Any) -> None:
    """Set each of these parameters that is not None and that the step has."""
    supported = step.get_params()
    given = {name: value for name, value in parameters.items() if value is not None}
    step.set_params(**{name: value for name, value in given.items() if name in supported})


def cross_validate_step(step: Any, table: "Table", seed: int) -> "Effect | None":
    """Measure the step's effect on a model, with a progress bar."""
    from gpucx.analysis.effect import measure_effect

    with progress_bars(True):
        return measure_effect(step, table, seed)


def show_effect(effect: "Effect | None", step_name: str, *, was_requested: bool) -> None:
    """Print the cross-validated scores, and a warning against scoring the output file."""
    print_heading("Effect on a model")
    if effect:
        print_text(
            f"  An SVM, cross-validated on {effect.rows:,} rows, with {step_name} fitted on the "
            "training folds only:"
        )
        changes = {"accuracy": effect.accuracy, "balanced accuracy": effect.balanced_accuracy}
        rows = [[name, change.before, change.after] for name, change in changes.items()]
        show_table(["", "without", f"with {step_name}"], rows)
        worst_loss = max(change.before - change.after for change in changes.values())
        if worst_loss > STEP_SETTINGS.min_clear_loss:
            print_text(f"  This model is better without {step_name}.")
    elif was_requested:
        print_text("  Not measured: there are too few rows, or too many classes.")
    else:
        print_text("  Not measured.")
    print_text(
        f"  Do not test a model on the output: its scores would run high, because {step_name} used "
        "every row's label. For a fair score, run gpucx analyze on the original file."
    )
