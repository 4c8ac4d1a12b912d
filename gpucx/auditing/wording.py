"""The findings of an audit in plain sentences."""

from typing import Any

from gpucx._utils.text import pluralize, quoted_list

CAVEAT = (
    "No table can tell a wrong label from a surprising true outcome: these figures hold only if "
    "the labels can be wrong."
)
INCONCLUSIVE = (
    "Inconclusive: the classes overlap too much to tell a wrong label from a row that is hard to "
    "classify, so no row should be removed unchecked."
)


def verdict(totals: dict[str, Any]) -> list[str]:
    """From the totals of `Audit.to_dict`."""
    said = _labels(totals)
    if totals["wrong"]:
        said.append(CAVEAT)
    if totals["verified"]:
        said.append(
            f"Checked by a person, and so not flagged: {pluralize(totals['verified'], 'row')}."
        )
    if totals["dates"]:
        said.append(
            "A label that its date explains is spared, so leave dates out to find a bad batch."
        )
    unclear = [label for label, one in totals["classes"].items() if not one["parts"]]
    if unclear and totals["conclusive"]:
        said.append(
            f"These classes overlap others or are too small to judge: {quoted_list(unclear)}."
        )
    said.append(_repeats(totals["duplicates"], totals["conflicts"]))
    if other := totals["other"]:
        rows = pluralize(other["rows"], "row")
        said.append(f"Also in this table: {other['shared']:,} of the other table's {rows}.")
    return [*said, f"Outliers: {pluralize(totals['outliers'], 'row')}."]


def _labels(totals: dict[str, Any]) -> list[str]:
    flagged, (low, high) = pluralize(totals["wrong"], "row"), totals["noise_range"]
    share = f"About {totals['noise_rate']:.1%} of the labels look wrong ({low:.1%} to {high:.1%})"
    if not totals["conclusive"]:
        checking = (
            f"From {low:.1%} to {high:.1%} of the labels may be wrong. Worth checking: {flagged}."
        )
        return [INCONCLUSIVE, checking] if totals["wrong"] else [INCONCLUSIVE]
    if not totals["wrong"]:
        return [f"{share}, and no row stands out."]
    return [f"{share}. Worth checking: {flagged}, of which {totals['sure']:,} may be removed."]


def _repeats(duplicates: int, conflicts: int) -> str:
    said = f"Duplicates, exact or near: {pluralize(duplicates, 'row')}."
    return f"{said} Labels conflict among {conflicts:,} rows that repeat." if conflicts else said
