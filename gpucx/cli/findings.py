"""Printing the findings that several commands share: measures, suspect rows and test scores."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

from gpucx._utils.text import digits_to_distinguish, format_cell, quoted, shorten
from gpucx.cli.printing import FormattedNumber, print_heading, print_text, show_classes, show_table

if TYPE_CHECKING:
    from gpucx.analysis.findings import Scores
    from gpucx.complexity import Profile

_MAX_NEIGHBORS_SHOWN = 3
_MAX_VALUE_CHARACTERS = 30
_MAX_TEXT_CHARACTERS = 160


def show_measures(profile: "Profile", title: str) -> None:
    """Print each complexity measure, and how it ranks among the reference data sets."""
    from gpucx.complexity.reference import reference_sets

    print_heading(title)
    rows = [
        [
            name,
            profile[name],
            FormattedNumber(f"{standing.harder_than:.0%}"),
            profile.descriptions[name],
        ]
        for name, standing in profile.standings.items()
    ]
    show_table(["measure", "value", "harder than", "meaning"], rows)
    print_text(
        f"  'Harder than' is the share of {len(reference_sets())} real data sets that are easier "
        "by that measure."
    )


def show_suspects(audit: dict[str, Any], probability_key: str, row_unit: str, limit: int) -> None:
    """Print the most suspect rows, each with its most telling values and its nearest rows.

    `audit` is JSON, in which `probability_key` names a suspect's probability of a wrong label.
    `row_unit` is what the file's rows are called, such as "line".
    """
    suspects = audit["suspects"][:limit]
    if not suspects:
        return
    caveat = "" if audit["conclusive"] else " (only hints, as the classes overlap)"
    print_heading(f"Most suspect rows{caveat}")
    for suspect in suspects:
        score = min(suspect[probability_key], 0.99)  # 1.00 would claim certainty
        print_text(
            f"  {row_unit.capitalize()} {suspect['row']} is labelled {quoted(suspect['label'])}, "
            f"but looks like {quoted(suspect['suggested'])} (score {score:.2f})."
        )
        for line in _evidence_lines(suspect, row_unit):
            print_text(f"      {line}")


def _evidence_lines(suspect: dict[str, Any], row_unit: str) -> list[str]:
    """One line of values and nearest rows; or with free text, a line for each row's text."""
    # Each value gets enough digits to differ from the usual one for the row's label.
    usual = suspect["usual_for_label"]
    values = ", ".join(
        f"{_shortened(name)} = {_shortened(value, digits_to_distinguish(value, usual[name]))}"
        for name, value in suspect["cells"].items()
    )
    neighbors = suspect["neighbors"][:_MAX_NEIGHBORS_SHOWN]
    if suspect["text"]:
        neighbor_texts = (
            f"near {row_unit} {row['row']} ({_shortened(row['label'])}): {_free_text(row)}"
            for row in neighbors
        )
        return [*filter(None, [_free_text(suspect), values]), *neighbor_texts]
    # Consecutive neighbours share their label, as in "12, 40 (cat), 7 (dog)".
    nearest = ", ".join(
        f"{', '.join(str(row['row']) for row in rows)} ({_shortened(label)})"
        for label, rows in groupby(neighbors, key=lambda row: row["label"])
    )
    return ["; ".join(filter(None, [values, f"nearest {row_unit}s {nearest}"]))]


def _free_text(row: dict[str, Any]) -> str:
    """A row's text columns on one line."""
    joined = " | ".join(" ".join(text.split()) for text in row["text"].values() if text)
    return shorten(joined, _MAX_TEXT_CHARACTERS)


def _shortened(value: object, digits: int = 4) -> str:
    return shorten(format_cell(value, digits), _MAX_VALUE_CHARACTERS)


def show_test_scores(classes: list[Any], test: "Scores") -> None:
    """Print each tested class's scores and, with two classes, the scores at each threshold."""
    rows = [
        [
            str(label),
            sum(counts),
            sum(counts) - counts[code],
            test.recall[label],
            test.precision.get(label, FormattedNumber("-")),
        ]
        for code, (label, counts) in enumerate(zip(classes, test.confusion, strict=True))
        if any(counts)
    ]
    show_classes(["class", "rows", "missed", "recall", "precision"], rows)
    if test.curves and len(test.thresholds) > 1:
        print_heading(f"Thresholds on the probability of {quoted(test.curves.positive)}")
        rows = [
            [
                FormattedNumber(f"{line.threshold:.3g}"),
                line.flagged,
                FormattedNumber(f"{line.precision:.1%}"),
                FormattedNumber(f"{line.recall:.1%}"),
                FormattedNumber(f"{line.lift:.1f}"),
                "in use" if line.chosen else "",
            ]
            for line in test.thresholds
        ]
        show_table(["threshold", "rows flagged", "precision", "recall", "lift", ""], rows)
