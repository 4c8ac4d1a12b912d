"""The result of an audit."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpucx import pages
from gpucx._utils.json_values import json_safe
from gpucx._utils.text import compression_notes
from gpucx.auditing import wording
from gpucx.auditing.labels import Judgement
from gpucx.auditing.neighborhoods import MOST_SHOWN, NearestRows
from gpucx.auditing.review import rows_to_check
from gpucx.auditing.suspects import MOST_LISTED, Conflict, Exhibits, Suspect
from gpucx.backends.protocol import Flags, Indices
from gpucx.data.sampling import check_random_state
from gpucx.data.validation import check_count
from gpucx.pages.overview import Overview

_DENSE_CLASSES = 100  # with more, the noise matrix is written without its zeros
_TEMPLATE = "auditing/report.html.jinja"


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found. A notebook shows it as a page.

    Attributes
    ----------
    rows : DataFrame
        A row for each of X's, in its order and with its index. Rows are named by position.

        - ``chance_wrong``: the probability that the label is wrong, if surprising labels are
          errors and not true outcomes.
        - ``wrong``: whether the row is worth checking. These flags aim at the best F1.
        - ``sure``: whether the audit is sure enough for `AuditFilter` to remove the row.
        - ``suggested``: the likeliest other label of a wrong row, and else the row's own.
        - ``duplicate_of``: the first row that this one repeats, exactly or nearly; or missing.
        - ``conflict``: whether the row and its duplicates differ in label.
        - ``outlier_score``, and ``outlier``: whether that is above 1.
        - ``in_other``, given a second table: its first row that repeats this one; or missing.
    conclusive : bool
        Whether the classes are separable enough to tell wrong labels from overlap. If not, no row
        is ``sure``, and the estimates of noise are rough.
    noise_range : (float, float)
        Around `noise_rate`: from the labels that are clearly wrong to all that the voters dispute.
        Given `original` labels, a 95% interval from what the checks found.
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
    noise_range: tuple[float, float]
    other: pd.Series | None
    compressed_columns: list[str]
    backend: str
    _judgement: Judgement
    _verified: Flags
    _sees_dates: bool
    _nearest: NearestRows
    _overview: Overview
    _exhibits: Exhibits
    _conflicts: list[Conflict]
    _positions: Indices | None = None  # of its rows in the user's table, if they are only some

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels."""
        return float(self.rows.chance_wrong.mean())

    @cached_property
    def noise_matrix(self) -> pd.DataFrame:
        """The estimated share of each true class (down) that has each label (across)."""
        classes = pd.Index(self._nearest.target.classes)
        shares = self._judgement.noise_matrix.toarray()
        return pd.DataFrame(shares, classes.rename("true"), classes.rename("label"))

    @property
    def suspects(self) -> list[Suspect]:
        """The 20 worst flagged rows, with their telling cells and their nearest rows."""
        return self._exhibits.suspects

    @property
    def conflicts(self) -> list[Conflict]:
        """The first 20 rows that repeat an earlier one under another label."""
        return self._conflicts

    def to_check(self, random_state: Any = 0) -> pd.DataFrame:
        """The flagged rows, worst first, then a small random sample of the others.

        It has ``row``, ``label``, ``suggested`` and a ``reason`` in words, and is indexed by
        position. Then mark the checked rows in a mask, and pass that to `audit` as ``verified``.
        """
        rng = check_random_state(random_state)
        found = rows_to_check(self._judgement, self._nearest, self._verified, rng)
        return found if self._positions is None else found.set_axis(self._positions[found.index])

    def neighbors(self, row: int, k: int = 5) -> pd.DataFrame:
        """The k nearest rows, up to 10, to the one at this position: ``row, label, distance``."""
        target = self._nearest.target
        positions = np.arange(len(target)) if self._positions is None else self._positions
        places = np.flatnonzero(positions == check_count(row, "row", 0, int(positions.max())))
        if not len(places):
            raise ValueError(f"Row {row} was not audited, as it is not a training row.")
        rows, distances = self._nearest.to(int(places[0]), check_count(k, "k", 1, MOST_SHOWN))
        labels = target.classes[target.codes[rows]]
        return pd.DataFrame({"row": positions[rows], "label": labels, "distance": distances})

    def to_dict(self) -> dict[str, Any]:
        """The totals, the same by class, and the worst rows of each kind, as strict JSON values."""
        totals = self._totals()
        return json_safe(
            {"backend": self.backend, "verdict": wording.verdict(totals), **totals}
            | {"noise_matrix": self._noise_by_class(), **self._worst()}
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
        return "\n".join(wording.verdict(self._totals()))

    def _page_values(self, notes: Sequence[str]) -> dict[str, Any]:
        reading = [*notes, *compression_notes(self.compressed_columns)]
        shown = {"overview": self._overview, "exhibits": self._exhibits, "reading": reading}
        return self.to_dict() | shown

    def _totals(self) -> dict[str, Any]:
        other, target, found = self.other, self._nearest.target, self._judgement
        names = pd.Series(target.classes).tolist()
        marks = _marks(self.rows)
        counts = {name: np.bincount(target.codes, own, len(names)) for name, own in marks.items()}
        flagged = pd.DataFrame({"label": target.codes, "suggested": found.suggested})[found.wrong]
        pairs = flagged.groupby(["label", "suggested"]).size().sort_values(kind="stable")
        commonest = {label: names[suggested] for label, suggested in pairs.index}
        return {
            "conclusive": self.conclusive,
            "noise_rate": self.noise_rate,
            "noise_range": self.noise_range,
            "verified": int(self._verified.sum()),
            "dates": self._sees_dates,
            **{name: int(own.sum()) for name, own in counts.items()},
            "other": None if other is None else {"rows": len(other), "shared": int(other.count())},
            "classes": {
                names[code]: {name: int(own[code]) for name, own in counts.items()}
                | {"suggested": commonest.get(code), "parts": found.judged[code]}
                for code in np.sort(target.present).tolist()
            },
        }

    def _noise_by_class(self) -> dict[Any, dict[Any, float]]:
        names = pd.Series(self._nearest.target.classes).tolist()
        if len(names) <= _DENSE_CLASSES:
            return self.noise_matrix.to_dict("index")
        shares = self._judgement.noise_matrix.tolil()
        return {
            name: {names[code]: share for code, share in zip(codes, values, strict=True)}
            for name, codes, values in zip(names, shares.rows, shares.data, strict=True)
        }

    def _worst(self) -> dict[str, list[dict[str, Any]]]:
        target, numbers = self._nearest.target, self._nearest.numbers
        rows = self.rows.reset_index(drop=True).assign(
            row=numbers, label=target.classes[target.codes]
        )
        outliers = rows[rows.outlier].nlargest(MOST_LISTED, "outlier_score")
        suspects = [asdict(suspect) for suspect in self._exhibits.suspects]
        return {
            "suspects": [{"chance_wrong": one.pop("score")} | one for one in suspects],
            "worst_conflicts": [asdict(conflict) for conflict in self._conflicts],
            "worst_outliers": outliers[["row", "label", "outlier_score"]].to_dict("records"),
        }


def indexed_by(audit: Audit, positions: Indices) -> Audit:
    """The audit of some of a table's rows, which go by their positions in the whole."""
    rows = audit.rows.set_axis(positions)
    first = rows.duplicate_of.fillna(-1).to_numpy(int)
    rows["duplicate_of"] = pd.array(positions, "Int64").take(first, allow_fill=True)
    return replace(audit, rows=rows, _positions=positions)


def _marks(rows: pd.DataFrame) -> dict[str, Any]:
    """The rows that each total counts."""
    return {
        "rows": np.ones(len(rows)),
        "wrong": rows.wrong,
        "sure": rows.sure,
        "duplicates": rows.duplicate_of.notna(),
        "conflicts": rows.conflict,
        "outliers": rows.outlier,
    }
