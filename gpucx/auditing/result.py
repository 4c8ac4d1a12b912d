"""The result of an audit."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx import pages
from gpucx.auditing import wording
from gpucx.auditing.nearest import NearestPatterns
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.plain import plain
from gpucx.data.text import compression_notes
from gpucx.data.validation import check_count
from gpucx.geometry.space import Space

_MOST_NEIGHBORS, _MOST_LISTED = 10, 20


class Evidence(NamedTuple):
    """What an audit keeps of its table."""

    y: NDArray
    row_numbers: Indices
    pattern: Indices  # of each row
    nearest: Indices  # (m, k) patterns
    distances: Floats
    parted: Flags  # of the sorted classes

    @classmethod
    def of(cls, space: Space, nearest: NearestPatterns, parted: Flags, numbers: Indices) -> Self:
        patterns, lengths = (
            nearest.patterns[:, :_MOST_NEIGHBORS],
            nearest.lengths[:, :_MOST_NEIGHBORS],
        )
        distances = space.metric.distances(lengths**space.metric.power)
        return cls(space.table.y, numbers, space.pattern, patterns.copy(), distances, parted)


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found. A notebook shows it as a page.

    Attributes
    ----------
    rows : DataFrame
        A row for each of X's, in its order and with its index. Rows are named by position.

        - ``chance_wrong``: that the label is wrong. ``wrong``: whether that is above 0.5.
        - ``sure``: whether the audit is sure enough for `AuditFilter` to remove the row.
        - ``suggested``: the likeliest other label of a wrong row, and else the row's own.
        - ``duplicate_of``: the first row that this one repeats, exactly or nearly; or missing.
        - ``conflict``: whether the row and its duplicates differ in label.
        - ``outlier_score``, and ``outlier``: whether that is above 1.
        - ``in_other``, given a second table: its first row that repeats this one; or missing.
    conclusive : bool
        Whether the classes part well enough to tell wrong labels from overlap. If not, no row is
        ``sure``, the flags are only hints, and the estimates of noise mean little.
    noise_matrix : DataFrame
        The estimated share of each true class (down) that has each label (across).
    other : Series or None
        For each row of the second table, the first row of X that it repeats; or missing.
    compressed_columns : list of str
        The columns that ``scale="auto"`` compressed.
    backend : str
        Where the heavy work ran.

    Examples
    --------
    >>> from gpucx import audit
    >>> found = audit([[x] for x in range(40)], [x < 20 for x in range(40)])
    >>> found.conclusive, found.to_dict()["wrong"]
    (True, 0)
    """

    rows: pd.DataFrame
    conclusive: bool
    noise_matrix: pd.DataFrame
    other: pd.Series | None
    compressed_columns: list[str]
    backend: str
    _evidence: Evidence

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels."""
        return float(self.rows.chance_wrong.mean())

    def neighbors(self, row: int, k: int = 5) -> pd.DataFrame:
        """The k nearest rows, up to 10, to the one at this position: ``row, label, distance``."""
        y, _, pattern, nearest, distances, _ = self._evidence
        own = pattern[check_count(row, "row", 0, len(y) - 1)]
        patterns, apart = np.append(own, nearest[own]), np.append(0, distances[own])
        rows = np.setdiff1d(np.flatnonzero(np.isin(pattern, patterns)), row)
        apart = apart[pd.Index(patterns).get_indexer(pattern[rows])]
        order = np.argsort(apart, kind="stable")[: check_count(k, "k", 1, _MOST_NEIGHBORS)]
        return pd.DataFrame({"row": rows[order], "label": y[rows[order]], "distance": apart[order]})

    def to_dict(self) -> dict[str, Any]:
        """The totals, the same by class, and the worst rows of each kind, as strict JSON values."""
        rows, other = self.rows, self.other
        totals = {
            "conclusive": self.conclusive,
            "noise_rate": self.noise_rate,
            **_counts(rows),
            "other": None if other is None else {"rows": len(other), "shared": int(other.count())},
            "classes": self._by_class(),
        }
        return plain(
            {"backend": self.backend, "verdict": wording.verdict(totals), **totals}
            | {"noise_matrix": self.noise_matrix.to_dict("index"), **self._worst()}
            | {"compressed_columns": self.compressed_columns}
        )

    def to_html(self, title: str = "Audit") -> str:
        """The findings as one self-contained page. Needs the ``report`` extra."""
        return self._page(title, whole_page=True)

    def _repr_html_(self) -> str | None:
        try:
            return self._page("Audit", whole_page=False)
        except ModuleNotFoundError:
            return None  # the notebook then shows the text

    def __repr__(self) -> str:
        return "\n".join(self.to_dict()["verdict"])

    def _page(self, title: str, *, whole_page: bool) -> str:
        values = self.to_dict() | {"notes": compression_notes(self.compressed_columns)}
        return pages.render("auditing/report.html.jinja", title, whole_page=whole_page, **values)

    def _by_class(self) -> dict[Any, dict[str, Any]]:
        classes, found = self.noise_matrix.index, {}
        for place, own in self.rows.groupby(classes.get_indexer(self._evidence.y)):
            suggested = next(iter(own.suggested[own.wrong].mode()), None)
            parts = self._evidence.parted[place]
            found[classes[place]] = _counts(own) | {"suggested": suggested, "parts": parts}
        return found

    def _worst(self) -> dict[str, list[dict[str, Any]]]:
        y, numbers = self._evidence.y, self._evidence.row_numbers
        rows = self.rows.reset_index(drop=True).assign(row=numbers, label=y)
        suspects = rows[rows.wrong].nlargest(_MOST_LISTED, "chance_wrong")
        neighbors = [self.neighbors(row) for row in suspects.index]
        suspects = suspects[["row", "label", "suggested", "chance_wrong"]].assign(
            neighbors=[near.assign(row=numbers[near.row]).to_dict("records") for near in neighbors]
        )
        repeats = rows.dropna(subset="duplicate_of")
        first = repeats.duplicate_of.to_numpy(np.int64)
        repeats = repeats.assign(duplicate_of=numbers[first], other_label=y[first])
        conflicts = repeats[repeats.label != repeats.other_label].head(_MOST_LISTED)
        outliers = rows[rows.outlier].nlargest(_MOST_LISTED, "outlier_score")
        listed = {
            "suspects": suspects,
            "worst_conflicts": conflicts[["row", "label", "duplicate_of", "other_label"]],
            "worst_outliers": outliers[["row", "label", "outlier_score"]],
        }
        return {name: part.to_dict("records") for name, part in listed.items()}


def _counts(rows: pd.DataFrame) -> dict[str, int]:
    return {
        "rows": len(rows),
        "wrong": int(rows.wrong.sum()),
        "sure": int(rows.sure.sum()),
        "duplicates": int(rows.duplicate_of.count()),
        "conflicts": int(rows.conflict.sum()),
        "outliers": int(rows.outlier.sum()),
    }
