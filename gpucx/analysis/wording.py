"""The findings of an analysis in plain sentences."""

import numpy as np
from numpy.typing import NDArray

from gpucx.analysis.findings import Data, Scores, Trial
from gpucx.analysis.stages import TRIAL_ROWS
from gpucx.backends.protocol import Indices
from gpucx.data.text import counted, listing

_FEW_TEST_ROWS = 50
_UNTRIED = "no row could be spared to validate it"


def performance(data: Data, test: Scores | None) -> str:
    """How good the model is."""
    if test is None:
        return f"The model was built from all {counted(data.rows, 'row')}, so none is left to test."
    guessing = f"always guessing the commonest class gets {test.baseline:.1%}"
    return (
        f"The model labels {test.accuracy:.1%} of {counted(data.test_rows, 'held-out row')} "
        f"correctly (balanced accuracy {test.balanced_accuracy:.1%}); "
        + (f"{guessing}." if test.accuracy > test.baseline else f"{guessing}, so it is no better.")
    )


def difficulty(n3: float) -> str:
    """How hard the table is, from the share of rows that 1-NN gets wrong."""
    degree = "little" if n3 < 0.1 else "moderately" if n3 < 0.25 else "heavily"
    return (
        f"The classes overlap {degree}: for {n3:.1%} of the training rows, the most similar row "
        "has another label."
    )


def filter_reason(flagged: int, sure: int, conclusive: bool, trials: list[Trial]) -> str:
    """Why the model was, or was not, trained without the rows that the audit is sure of."""
    if not trials:
        return f"Filtering is left out: {_UNTRIED}."
    if not sure:
        found = (
            "is sure of no wrong label" if conclusive else "cannot tell wrong labels from overlap"
        )
        said, removed = f"The audit {found}, so no row is removed.", 0
    else:
        used, effect = _effect(trials, "filter")
        removed = sure * used
        said = (
            f"The audit removed {counted(sure, 'row')} as wrongly labelled; that {effect}."
            if used
            else f"The audit's filter is left out: it {effect}."
        )
    return said + f" Worth a look: {counted(flagged - removed, 'row')}." * (flagged > removed)


def selection_reason(selected: int, columns: int, trials: list[Trial]) -> str:
    """Why the model does, or does not, read only the selected columns."""
    if not trials:
        return f"Feature selection is left out: {_UNTRIED}."
    kept = f"{selected:,} of {counted(columns, 'column')}"
    used, effect = _effect(trials, "selection")
    if used:
        return f"Feature selection kept {kept}; it {effect}."
    return f"Feature selection, which would keep {kept}, is left out: it {effect}."


def notes(classes: NDArray, training: Indices, test: Indices, spared: Indices) -> list[str]:
    """Cautions, from the class codes of the training rows, the test rows and the spared classes."""
    untested = np.setdiff1d(training, test) if len(test) else test
    about_classes = {
        "These classes have only one training row": np.flatnonzero(np.bincount(training) == 1),
        "These classes are too small to have a test row, so no score covers them": untested,
        "The filter would have emptied these classes, so it keeps them whole": spared,
    }
    said = [
        f"{text}: {listing(classes[codes].tolist())}."
        for text, codes in about_classes.items()
        if len(codes)
    ]
    if 0 < len(test) < _FEW_TEST_ROWS:
        said.append(f"With only {counted(len(test), 'test row')}, the test scores are rough.")
    if len(training) > TRIAL_ROWS:
        said.append(f"The stages were validated on a sample of {TRIAL_ROWS:,} training rows.")
    return said


def advice_caveat(outside: tuple[str, ...]) -> list[str]:
    """One caution, if the table is unlike those that the advice was learned on."""
    return [f"The advice on filtering is less sure here. {' '.join(outside)}"] if outside else []


def _effect(trials: list[Trial], stage: str) -> tuple[bool, str]:
    """Whether a stage was chosen, and what it does with the other stage as chosen."""
    chosen = next(trial for trial in trials if trial.chosen)
    other = "selection" if stage == "filter" else "filter"
    without, with_it = (t.accuracy for t in trials if getattr(t, other) == getattr(chosen, other))
    if with_it == without:
        return True, f"leaves validation accuracy at {without:.1%}"
    change = "raises" if with_it > without else "lowers"
    digits = 1 if abs(with_it - without) > 0.001 else 2
    span = f"from {without:.{digits}%} to {with_it:.{digits}%}"
    return with_it > without, f"{change} validation accuracy {span}"
