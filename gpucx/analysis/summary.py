"""The short summary of an analysis that `print` and the command line show.

It answers a user's first questions, in about one screen. `Analysis.verdict` and `Analysis.notes`
hold the full account.
"""

from typing import TYPE_CHECKING, Literal

from gpucx._utils.text import pluralize, quoted, quoted_list
from gpucx.analysis import wording
from gpucx.analysis.findings import Filtering, chosen_trial
from gpucx.auditing.wording import CAVEAT

if TYPE_CHECKING:
    from gpucx.analysis.result import Analysis

Interface = Literal["python", "command"]

_MAX_SUSPECTS_LISTED = 3
_MAX_COLUMNS_LISTED = 5

# Each possible next step, as it is taken from Python and from the command line.
_NEXT_STEPS: dict[str, dict[Interface, str]] = {
    "rethink": dict.fromkeys(
        ("python", "command"),
        "Check that the target is the right column. If so, add rows or more informative columns.",
    ),
    "review": {
        "python": "To check the flagged labels, list them with .audit.to_check().",
        "command": "To check the flagged labels, run gpucx audit with --review check.xlsx.",
    },
    "threshold": {
        "python": "To trade missed cases against false alarms, pass positive= with threshold= or "
        "cost=.",
        "command": "To trade missed cases against false alarms, add --positive CLASS with "
        "--threshold or --cost.",
    },
    "use tested model": {
        "python": "To label new rows, call .model.predict(X).",
        "command": "To save a model that labels new rows, run gpucx train.",
    },
    "use trained model": {
        "python": "To label new rows, call .model.predict(X). For a fair score, call analyze.",
        "command": "To label new rows, run gpucx predict. For a fair score, run gpucx analyze.",
    },
}


def summarize(
    analysis: "Analysis", interface: Interface, row_unit: str = "row"
) -> dict[str, list[str]]:
    """The sentences under each heading. A file's rows may go by another `row_unit`, like "line"."""
    sections = {
        "How good is the model?": _quality(analysis),
        "Cautions": _cautions(analysis),
        "Do any labels look wrong?": _labels(analysis.filter, row_unit),
        "Which columns matter?": _columns(analysis),
        "What next?": [_NEXT_STEPS[step][interface] for step in _next_steps(analysis)],
    }
    return {heading: sentences for heading, sentences in sections.items() if sentences}


def _quality(analysis: "Analysis") -> list[str]:
    """The test scores, or else the validation score, and how much the classes overlap."""
    sentences = analysis._performance()
    trial = chosen_trial(analysis.validation)
    if trial and not analysis.test:
        sentences.append(wording.validation_score(trial, analysis.goal))
    return [*sentences, analysis._overlap()]


def _cautions(analysis: "Analysis") -> list[str]:
    """Reasons to doubt the score, and every note that is neither routine nor about a column."""
    other_notes = {*analysis._column_notes, *analysis._routine_notes}
    notes = [note for note in analysis.notes if note not in other_notes]
    return [*analysis._leak_cautions(), *notes]


def _labels(filtering: Filtering, row_unit: str) -> list[str]:
    """How many rows the audit flagged, whether they were removed, and the most suspect few."""
    if not filtering.flagged:
        if filtering.conclusive:
            return ["None of the training rows is flagged."]
        return ["The classes overlap too much to tell, and no row is flagged."]
    audited = pluralize(filtering.audited, "training row")
    finding = f"Flagged: {filtering.flagged:,} of {audited}."
    if filtering.removed:
        finding += f" The model was trained without {filtering.removed:,} of them."
    else:
        finding += " None was removed."
    if not filtering.conclusive:
        finding += " These are only hints, as the classes overlap."
    suspects = [
        f"  {row_unit.capitalize()} {suspect.row} is labelled {quoted(suspect.label)}, but looks "
        f"like {quoted(suspect.suggested)}."
        for suspect in filtering.suspects[:_MAX_SUSPECTS_LISTED]
    ]
    return [finding, *suspects, CAVEAT]


def _columns(analysis: "Analysis") -> list[str]:
    """The most informative columns, and any selection among them."""
    # `Analysis.importance` can take seconds to compute, whereas relevance is already known.
    features = analysis.features
    relevant = [name for name, relevance in features.relevance.items() if relevance]
    if relevant:
        best = quoted_list(relevant[:_MAX_COLUMNS_LISTED])
        sentences = [f"Most informative by themselves: {best}."]
    else:
        sentences = ["No column says anything about the label by itself."]
    if features.used:
        sentences.append(
            f"The model does better with only {len(features.selected):,} of the "
            f"{analysis.data.columns:,} columns: {quoted_list(features.selected)}."
        )
    if features.stability:
        sentences.append(wording.selection_stability(features.stability, analysis._settings))
    return [*sentences, *analysis._column_notes]


def _next_steps(analysis: "Analysis") -> list[str]:
    """The keys of the `_NEXT_STEPS` that apply."""
    test = analysis.test
    if test and len(test.recall) > 1 and not test.beats_guessing(analysis.goal):
        return ["rethink"]
    steps = []
    if analysis.filter.flagged:
        steps.append("review")
    preference = analysis.model.preference
    if analysis.model.cutoff and (preference is None or preference.threshold is None):
        steps.append("threshold")
    return [*steps, "use tested model" if test else "use trained model"]
