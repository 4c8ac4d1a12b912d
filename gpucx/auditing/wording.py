"""Put the totals of an audit into the sentences of its verdict."""

from typing import Any

from gpucx._utils.text import pluralize, quoted_list

CAVEAT = (
    "The data alone cannot tell a wrong label from a correct but surprising one. If your labels "
    "are recorded facts, the flagged rows are unusual rather than wrong."
)
INCONCLUSIVE = (
    "Inconclusive: the classes overlap too much to tell a wrong label from a row that is hard to "
    "classify, so no row should be removed unchecked."
)


def verdict(totals: dict[str, Any]) -> list[str]:
    """The verdict's paragraphs. `totals` has the counts of `Audit.to_dict`."""
    lines = _describe_labels(totals)
    if totals["wrong"]:
        lines.append(CAVEAT)
    if totals["verified"]:
        verified = pluralize(totals["verified"], "row")
        lines.append(f"Already checked by a person, and so never flagged: {verified}.")
    if totals["dates"]:
        lines.append(
            "A label that can be predicted from its row's date is not treated as wrong. To find a "
            "batch that was mislabelled at one time, audit again without the date columns."
        )
    # "parts" is whether a class is separable enough from the others to be judged.
    unclear = [label for label, counts in totals["classes"].items() if not counts["parts"]]
    if unclear and totals["conclusive"]:
        lines.append(
            "The results are unreliable for these classes, which overlap others or are too small "
            f"to judge: {quoted_list(unclear)}."
        )
    lines.append(_describe_duplicates(totals["duplicates"], totals["conflicts"]))
    if other := totals["other"]:
        other_rows = pluralize(other["rows"], "row")
        lines.append(f"In both tables: {other['shared']:,} of the other table's {other_rows}.")
    outliers = pluralize(totals["outliers"], "row")
    lines.append(f"Outliers (far from all other rows, or with an extreme value): {outliers}.")
    return lines


def _describe_labels(totals: dict[str, Any]) -> list[str]:
    """The paragraphs on how many labels look wrong, and how many rows to check or remove."""
    low, high = totals["noise_range"]
    to_check = f"Worth checking: {pluralize(totals['wrong'], 'row')}"
    if not totals["conclusive"]:
        if not totals["wrong"]:
            return [INCONCLUSIVE]
        estimate = f"From {low:.1%} to {high:.1%} of the labels may be wrong"
        return [INCONCLUSIVE, f"{estimate}. {to_check}."]

    rate = totals["noise_rate"]
    estimate = f"About {rate:.1%} of the labels look wrong (plausibly {low:.1%} to {high:.1%})"
    if not totals["wrong"]:
        return [f"{estimate}. No row is suspicious enough to flag."]
    if not totals["sure"]:
        return [f"{estimate}. {to_check}. The audit is not sure enough to remove any."]
    return [f"{estimate}. {to_check}. The audit is sure enough to remove {totals['sure']:,}."]


def _describe_duplicates(n_duplicates: int, n_conflicts: int) -> str:
    line = f"Duplicates (exact or near copies of an earlier row): {pluralize(n_duplicates, 'row')}."
    if n_conflicts:
        line += f" Counting the originals, {n_conflicts:,} rows have a copy with a different label."
    return line
