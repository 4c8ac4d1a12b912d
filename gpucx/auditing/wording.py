"""The findings of an audit in plain sentences."""

from typing import Any

from gpucx.data.text import counted, listing

INCONCLUSIVE = (
    "Inconclusive: the classes do not part well enough to tell a wrong label from a row that is "
    "hard to classify."
)


def verdict(totals: dict[str, Any]) -> list[str]:
    """From the totals of `Audit.to_dict`."""
    said = [_labels(totals)]
    unclear = [label for label, one in totals["classes"].items() if not one["parts"]]
    if unclear and totals["conclusive"]:
        said.append(f"These classes overlap others or are too small to judge: {listing(unclear)}.")
    said.append(_repeats(totals["duplicates"], totals["conflicts"]))
    if other := totals["other"]:
        rows = counted(other["rows"], "row")
        said.append(f"Also in this table: {other['shared']:,} of the other table's {rows}.")
    return [*said, f"Outliers: {counted(totals['outliers'], 'row')}."]


def _labels(totals: dict[str, Any]) -> str:
    flagged = counted(totals["wrong"], "row")
    if not totals["conclusive"]:
        return INCONCLUSIVE + f" Worth a look all the same: {flagged}." * bool(totals["wrong"])
    share = f"About {totals['noise_rate']:.1%} of the labels look wrong"
    if not totals["wrong"]:
        return f"{share}, and no row stands out."
    return f"{share}. The audit flags {flagged}, and is sure of {totals['sure']:,}."


def _repeats(duplicates: int, conflicts: int) -> str:
    said = f"Duplicates, exact or near: {counted(duplicates, 'row')}."
    return said + f" Labels conflict among {conflicts:,} rows that repeat." * bool(conflicts)
