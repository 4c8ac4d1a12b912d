"""`Audit`: the result of an audit, as data frames, JSON values, sentences and an HTML report."""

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
from gpucx.auditing.labels import LabelFindings
from gpucx.auditing.neighborhoods import NearestRows
from gpucx.auditing.review import rows_to_check
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.suspects import Conflict, Exhibits, Suspect
from gpucx.backends.types import Flags, Indices
from gpucx.data.sampling import check_random_state
from gpucx.data.validation import check_count
from gpucx.pages.overview import Overview

_TEMPLATE = "auditing/report.html.jinja"


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found. A notebook shows it as an HTML report.

    Attributes
    ----------
    rows : DataFrame
        A row for each of X's, in its order and with its index. Other rows are given by position.

        - ``chance_wrong``: the probability that the label is wrong, assuming that a surprising
          label is an error and not a true outcome.
        - ``wrong``: whether the row is worth checking. These flags aim at the best F1.
        - ``sure``: whether the audit is sure enough for `AuditFilter` to remove the row.
        - ``suggested``: the likeliest other label if the row is ``wrong``; otherwise its own.
        - ``duplicate_of``: the first row that this one repeats, exactly or nearly; or missing.
        - ``conflict``: whether the row and its duplicates differ in label.
        - ``outlier_score``: how far the row lies from the others.
        - ``outlier``: whether that score is above 1.
        - ``in_other``, given a second table: its first row that repeats this one; or missing.
    conclusive : bool
        Whether the classes are separable enough to tell wrong labels from overlap. If not, no row
        is ``sure``, and the estimates of noise are rough.
    noise_range : (float, float)
        A low and a high estimate of `noise_rate`. The low one counts the labels that are clearly
        wrong, and the high one all that the audit's models disagree with. Given `original` labels,
        it is a 95% interval based on the checked rows.
    other : Series or None
        For each row of the second table, the first row of X that it repeats; or missing.
    compressed_columns : list of str
        The columns whose long tails ``scale="auto"`` compressed.
    backend : str
        Where the heavy work ran.

    Examples
    --------
    >>> from gpucx import audit
    >>> result = audit([[x] for x in range(40)], [x < 20 for x in range(40)])
    >>> result.conclusive, result.to_dict()["wrong"]
    (True, 0)
    """

    rows: pd.DataFrame
    conclusive: bool
    noise_range: tuple[float, float]
    other: pd.Series | None
    compressed_columns: list[str]
    backend: str
    _settings: AuditSettings
    _findings: LabelFindings
    _verified: Flags
    _has_dates: bool
    _nearest: NearestRows
    _overview: Overview
    _exhibits: Exhibits
    _conflicts: list[Conflict]
    _positions: Indices | None = None  # in the user's table, if only some of its rows were audited

    @property
    def noise_rate(self) -> float:
        """The estimated share of wrong labels."""
        return float(self.rows.chance_wrong.mean())

    @cached_property
    def noise_matrix(self) -> pd.DataFrame:
        """The estimated probability of each label (columns), given each true class (rows)."""
        classes = pd.Index(self._nearest.target.classes)
        matrix = self._findings.noise_matrix.toarray()
        return pd.DataFrame(matrix, classes.rename("true"), classes.rename("label"))

    @property
    def suspects(self) -> list[Suspect]:
        """The 20 worst flagged rows, with their nearest rows and the values that set them apart."""
        return self._exhibits.suspects

    @property
    def conflicts(self) -> list[Conflict]:
        """The first 20 rows that duplicate an earlier one, but have a different label."""
        return self._conflicts

    def to_check(self, random_state: Any = 0) -> pd.DataFrame:
        """The flagged rows, worst first, then a small random sample of the others.

        It has ``row``, ``label``, ``suggested`` and a ``reason`` in words, and is indexed by
        position. After checking them, mark the rows in a mask and pass it to `audit` as
        ``verified``.
        """
        rng = check_random_state(random_state)
        sheet = rows_to_check(self._findings, self._nearest, self._verified, self._settings, rng)
        return sheet if self._positions is None else sheet.set_axis(self._positions[sheet.index])

    def neighbors(self, row: int, k: int = 5) -> pd.DataFrame:
        """The k nearest rows, up to 10, to the one at this position: ``row, label, distance``."""
        target = self._nearest.target
        positions = np.arange(len(target)) if self._positions is None else self._positions
        matches = np.flatnonzero(positions == check_count(row, "row", 0, int(positions.max())))
        if not len(matches):
            raise ValueError(f"Row {row} was not audited, as it is not a training row.")
        k = check_count(k, "k", 1, self._settings.stored_neighbors)
        rows, distances = self._nearest.query(int(matches[0]), k)
        labels = target.classes[target.codes[rows]]
        return pd.DataFrame({"row": positions[rows], "label": labels, "distance": distances})

    def to_dict(self) -> dict[str, Any]:
        """The totals, overall and by class, and the worst rows of each kind, as JSON values."""
        totals = self._totals()
        return json_safe(
            {
                "backend": self.backend,
                "verdict": wording.verdict(totals),
                **totals,
                "noise_matrix": self._noise_matrix_as_dict(),
                **self._worst_rows(),
                "compressed_columns": self.compressed_columns,
            }
        )

    def to_html(self, title: str = "Audit", *, notes: Sequence[str] = ()) -> str:
        """The findings as one self-contained page. Needs the ``report`` extra.

        `notes` are sentences on where the table came from, to show beside its description.
        """
        return pages.render(_TEMPLATE, title, self._template_context(notes))

    def _repr_html_(self) -> str | None:
        return pages.fragment(_TEMPLATE, "Audit", self._template_context(()))

    def __repr__(self) -> str:
        return "\n".join(wording.verdict(self._totals()))

    def _template_context(self, notes: Sequence[str]) -> dict[str, Any]:
        return self.to_dict() | {
            "overview": self._overview,
            "exhibits": self._exhibits,
            "reading": [*notes, *compression_notes(self.compressed_columns)],
        }

    def _totals(self) -> dict[str, Any]:
        """The entries of `to_dict` that the verdict is written from."""
        target = self._nearest.target
        class_names = target.class_values
        class_counts = {
            total: np.bincount(target.codes, mask, len(class_names))
            for total, mask in _masks_by_total(self.rows).items()
        }
        suggestions = self._commonest_suggestions()
        by_class = {}
        for code in np.sort(target.code_by_label).tolist():  # the classes that have rows
            by_class[class_names[code]] = {
                **{total: int(counts[code]) for total, counts in class_counts.items()},
                "suggested": class_names[suggestions[code]] if code in suggestions else None,
                # Whether the class is separable enough from the others to be judged.
                "parts": self._findings.is_class_conclusive[code],
            }
        other = None
        if self.other is not None:
            other = {"rows": len(self.other), "shared": int(self.other.count())}
        return {
            "conclusive": self.conclusive,
            "noise_rate": self.noise_rate,
            "noise_range": self.noise_range,
            "verified": int(self._verified.sum()),
            "dates": self._has_dates,
            **{total: int(counts.sum()) for total, counts in class_counts.items()},
            "other": other,
            "classes": by_class,
        }

    def _commonest_suggestions(self) -> dict[int, int]:
        """For each class code with flagged rows, the code that is most often suggested for them."""
        rows = pd.DataFrame(
            {"label": self._nearest.target.codes, "suggested": self._findings.suggested}
        )
        pair_counts = rows[self._findings.wrong].groupby(["label", "suggested"]).size()
        # In ascending order, a label's commonest pair comes last and overwrites the others.
        return dict(pair_counts.sort_values(kind="stable").index.tolist())

    def _noise_matrix_as_dict(self) -> dict[Any, dict[Any, float]]:
        """``{true class: {label: probability}}``. With many classes, the zeros are left out."""
        class_names = self._nearest.target.class_values
        if len(class_names) <= self._settings.max_dense_classes:
            return self.noise_matrix.to_dict("index")
        matrix = self._findings.noise_matrix.tolil()
        return {
            name: {class_names[code]: value for code, value in zip(codes, values, strict=True)}
            for name, codes, values in zip(class_names, matrix.rows, matrix.data, strict=True)
        }

    def _worst_rows(self) -> dict[str, list[dict[str, Any]]]:
        """The entries of `to_dict` that list the worst suspects, conflicts and outliers."""
        target = self._nearest.target
        rows = self.rows.reset_index(drop=True).assign(
            row=self._nearest.row_numbers, label=target.classes[target.codes]
        )
        outliers = rows[rows.outlier].nlargest(self._settings.max_listed_rows, "outlier_score")
        suspects = [asdict(suspect) for suspect in self._exhibits.suspects]
        return {
            "suspects": [{"chance_wrong": suspect.pop("score")} | suspect for suspect in suspects],
            "worst_conflicts": [asdict(conflict) for conflict in self._conflicts],
            "worst_outliers": outliers[["row", "label", "outlier_score"]].to_dict("records"),
        }


def renumber_rows(audit: Audit, positions: Indices) -> Audit:
    """Renumber an audit of some of a table's rows, by their `positions` in the whole table."""
    rows = audit.rows.set_axis(positions)
    rows["duplicate_of"] = renumber_references(rows.duplicate_of, positions)
    return replace(audit, rows=rows, _positions=positions)


def renumber_references(references: pd.Series, numbers: Indices | pd.Index) -> Any:
    """Replace each row position with that row's number. Missing values stay missing."""
    return pd.array(numbers, "Int64").take(references.fillna(-1).to_numpy(int), allow_fill=True)


def _masks_by_total(rows: pd.DataFrame) -> dict[str, Any]:
    """For each total in `Audit.to_dict`, the mask of the rows that it counts."""
    return {
        "rows": np.ones(len(rows)),
        "wrong": rows.wrong,
        "sure": rows.sure,
        "duplicates": rows.duplicate_of.notna(),
        "conflicts": rows.conflict,
        "outliers": rows.outlier,
    }
