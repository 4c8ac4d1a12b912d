"""The result of an audit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import pandas as pd
from numpy.typing import NDArray

from gpucx import pages
from gpucx.auditing import wording
from gpucx.auditing.nearest import MOST_NEIGHBORS, NearestPatterns, nearest_rows
from gpucx.auditing.suspects import MOST_LISTED, Conflict, Exhibits
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data.plain import plain
from gpucx.data.text import compression_notes
from gpucx.data.validation import check_count
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview

_TEMPLATE = "auditing/report.html.jinja"


class Neighborhoods(NamedTuple):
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
            nearest.patterns[:, :MOST_NEIGHBORS],
            nearest.lengths[:, :MOST_NEIGHBORS],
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
    _neighborhoods: Neighborhoods
    _overview: Overview
    _exhibits: Exhibits
    _conflicts: list[Conflict]

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels."""
        return float(self.rows.chance_wrong.mean())

    def neighbors(self, row: int, k: int = 5) -> pd.DataFrame:
        """The k nearest rows, up to 10, to the one at this position: ``row, label, distance``."""
        y, _, pattern, nearest, distances, _ = self._neighborhoods
        own = pattern[check_count(row, "row", 0, len(y) - 1)]
        k = check_count(k, "k", 1, MOST_NEIGHBORS)
        rows, apart = nearest_rows(pattern, row, nearest[own], distances[own], k)
        return pd.DataFrame({"row": rows, "label": y[rows], "distance": apart})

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

    def to_html(self, title: str = "Audit", *, notes: Sequence[str] = ()) -> str:
        """The findings as one self-contained page. Needs the ``report`` extra.

        `notes` are sentences on where the table came from, to show with what was read.
        """
        return pages.render(_TEMPLATE, title, self._page_values(notes))

    def _repr_html_(self) -> str | None:
        return pages.fragment(_TEMPLATE, "Audit", self._page_values(()))

    def __repr__(self) -> str:
        return "\n".join(self.to_dict()["verdict"])

    def _page_values(self, notes: Sequence[str]) -> dict[str, Any]:
        reading = [*notes, *compression_notes(self.compressed_columns)]
        shown = {"overview": self._overview, "exhibits": self._exhibits, "reading": reading}
        return self.to_dict() | shown

    def _by_class(self) -> dict[Any, dict[str, Any]]:
        classes, found = self.noise_matrix.index, {}
        for place, own in self.rows.groupby(classes.get_indexer(self._neighborhoods.y)):
            suggested = next(iter(own.suggested[own.wrong].mode()), None)
            parts = self._neighborhoods.parted[place]
            found[classes[place]] = _counts(own) | {"suggested": suggested, "parts": parts}
        return found

    def _worst(self) -> dict[str, list[dict[str, Any]]]:
        y, numbers = self._neighborhoods.y, self._neighborhoods.row_numbers
        rows = self.rows.reset_index(drop=True).assign(row=numbers, label=y)
        outliers = rows[rows.outlier].nlargest(MOST_LISTED, "outlier_score")
        suspects = [asdict(suspect) for suspect in self._exhibits.suspects]
        return {
            "suspects": [{"chance_wrong": one.pop("score")} | one for one in suspects],
            "worst_conflicts": [asdict(conflict) for conflict in self._conflicts],
            "worst_outliers": outliers[["row", "label", "outlier_score"]].to_dict("records"),
        }


def _counts(rows: pd.DataFrame) -> dict[str, int]:
    return {
        "rows": len(rows),
        "wrong": int(rows.wrong.sum()),
        "sure": int(rows.sure.sum()),
        "duplicates": int(rows.duplicate_of.count()),
        "conflicts": int(rows.conflict.sum()),
        "outliers": int(rows.outlier.sum()),
    }
