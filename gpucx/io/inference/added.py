"""The columns that gpucx adds to a table. They give its labels away, so none is learned from."""

import re

from gpucx.io.cells import RawTable

ADDED = "added by gpucx"
# For each kind of output: names that are gpucx's own, and then names that anyone might use.
_OUTPUTS = [
    ("chance_wrong", "wrong suggested duplicate_of outlier_score outlier sure conflict in_other"),
    ("", "noise_score suggested_label row"),
    ("", "true_label suggested reason fingerprint row"),
]
_LEAST_COMMON_NAMES = 3  # that prove an output
OLD = " (old)"  # after the name of an earlier prediction
_COPY = r"(?: \(\d+\))?(?: \(old\))*"  # how a name that was taken is told apart
_PREDICTIONS = re.compile(
    rf"(?m)^probability{_COPY}\n(?:(?:probability_.+|reason_\d{_COPY})\n)*prediction{_COPY}$"
)


def prediction_columns(names: list[str]) -> list[str]:
    """Those that `predict` wrote."""
    return [name for run in _PREDICTIONS.findall("\n".join(names)) for name in run.split("\n")]


def added_columns(cells: RawTable) -> list[str]:
    """A common name, such as `wrong`, is the user's own if it stands alone.

    Of two columns with one name, the later is ours.
    """
    names = cells.table.column_names
    found = prediction_columns(names)
    for own, common in _OUTPUTS:
        called = [
            sorted(filter(re.compile(name + _COPY).fullmatch, names), key=len)
            for name in f"{own} {common}".split()
        ]
        counts = sorted(map(len, called), reverse=True)
        if times := max(len(called[0]) if own else 0, counts[_LEAST_COMMON_NAMES - 1]):
            found += [name for matches in called for name in matches[-times:]]
    return list(dict.fromkeys(name for name in found if name in names))
