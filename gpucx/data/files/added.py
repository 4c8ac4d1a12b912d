"""The columns that gpucx adds to a table. They give its labels away, so none is learned from."""

import re

from gpucx.data.files.cells import Cells

ADDED = "added by gpucx"
# For each kind of output: the columns that prove it, and the others that it may have.
_OUTPUTS = [
    ("chance_wrong outlier_score", "wrong suggested duplicate_of outlier sure conflict in_other"),
    ("noise_score suggested_label", "row"),
    ("true_label suggested reason", "row fingerprint"),
    ("prediction probability", r"probability_.+"),
]
_COPY = r"(?: \(\d+\))?"  # how a name that was taken is told apart


def added_columns(cells: Cells) -> list[str]:
    """A lone column with such a name is the user's own. Of two with one name, the later is ours."""
    names, found = cells.table.column_names, []

    def called(pattern: str) -> list[str]:
        return list(filter(re.compile(pattern + _COPY).fullmatch, names))

    for proofs, others in _OUTPUTS:
        if times := min(len(called(name)) for name in proofs.split()):
            for pattern in f"{proofs} {others}".split():
                own = sorted(called(pattern), key=len)
                found += own if pattern.endswith(".+") else own[-times:]
    return found
