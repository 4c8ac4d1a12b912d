"""The findings that several commands print."""

from itertools import groupby
from typing import TYPE_CHECKING, Any

from gpucx._utils.text import cell_text, digits_apart, quoted, shorten
from gpucx.cli.printing import Figure, heading, say, show_classes, show_rows

if TYPE_CHECKING:
    from gpucx.analysis.findings import Scores
    from gpucx.complexity import Profile

_NEIGHBORS_SHOWN, _LONGEST, _LONGEST_TEXT = 3, 30, 160


def show_measures(measured: "Profile", title: str) -> None:
    """Each measure, with its place among real data sets."""
    from gpucx.complexity.reference import reference_sets

    heading(title)
    lines = [
        [name, measured[name], Figure(f"{standing.harder_than:.0%}"), measured.descriptions[name]]
        for name, standing in measured.standings.items()
    ]
    show_rows(["measure", "value", "harder than", "meaning"], lines)
    say(f"  'Harder than' is a share of {len(reference_sets())} real data sets.")


def show_suspects(found: dict[str, Any], chance: str, unit: str, most: int) -> None:
    """The worst rows of an audit's JSON, in which `chance` says how likely a label is wrong."""
    if suspects := found["suspects"][:most]:
        caveat = "" if found["conclusive"] else " (only hints, as the classes overlap)"
        heading(f"Most suspect rows{caveat}")
    for one in suspects:
        say(
            f"  {unit.capitalize()} {one['row']} is labelled {quoted(one['label'])}, but looks "
            f"like {quoted(one['suggested'])} (score {min(one[chance], 0.99):.2f})."
        )
        cells = ", ".join(
            f"{_short(name)} = {_short(cell, digits_apart(cell, one['usual_for_label'][name]))}"
            for name, cell in one["cells"].items()
        )
        if one["text"]:
            _show_texts(one, cells, unit)
            continue
        by_label = groupby(one["neighbors"][:_NEIGHBORS_SHOWN], key=lambda near: near["label"])
        nearest = ", ".join(
            f"{', '.join(str(near['row']) for near in run)} ({_short(label)})"
            for label, run in by_label
        )
        say(f"      {cells}{'; ' * bool(cells)}nearest {unit}s {nearest}")


def _show_texts(suspect: dict[str, Any], cells: str, unit: str) -> None:
    def text(row: dict[str, Any]) -> str:
        whole = " | ".join(" ".join(own.split()) for own in row["text"].values() if own)
        return shorten(whole, _LONGEST_TEXT)

    for line in filter(None, [text(suspect), cells]):
        say(f"      {line}")
    for near in suspect["neighbors"][:_NEIGHBORS_SHOWN]:
        say(f"      near {unit} {near['row']} ({_short(near['label'])}): {text(near)}")


def show_test(classes: list[Any], test: "Scores") -> None:
    """A line for each class that was tested and, of two classes, for each threshold."""
    lines = [
        [
            str(label),
            sum(row),
            sum(row) - row[place],
            test.recall[label],
            test.precision.get(label, Figure("-")),
        ]
        for place, (label, row) in enumerate(zip(classes, test.confusion, strict=True))
        if any(row)
    ]
    show_classes(["class", "rows", "missed", "recall", "precision"], lines)
    if test.curves and len(test.thresholds) > 1:
        heading(f"Thresholds for {quoted(test.curves.positive)}")
        lines = [
            [
                Figure(f"{one.threshold:.3g}"),
                one.flagged,
                *(Figure(f"{share:.1%}") for share in (one.precision, one.recall)),
                Figure(f"{one.lift:.1f}"),
                "in use" if one.chosen else "",
            ]
            for one in test.thresholds
        ]
        show_rows(["threshold", "rows flagged", "precision", "recall", "lift", ""], lines)


def _short(value: object, digits: int = 4) -> str:
    return shorten(cell_text(value, digits), _LONGEST)
