"""Describe the worst flagged rows, the *suspects*, so that a person can judge them.

Each comes with its nearest rows, and with its values in a few *key columns*: those in which it is
typical of the suggested class and not of its labelled class.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucx.auditing.labels import LabelFindings
from gpucx.auditing.neighborhoods import NearestRows
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.types import Indices
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.geometry.space import Space
from gpucx.pages.overview import RowMap

ValuesByColumn = dict[str, float | str | None]  # None is a missing value


@dataclass(frozen=True)
class Neighbor:
    """A row near a suspect."""

    row: int
    label: Any
    distance: float
    cells: ValuesByColumn  # its values in the suspect's key columns
    text: dict[str, str | None]  # its values in the columns of free text


@dataclass(frozen=True)
class Suspect:
    """A row whose label is flagged."""

    row: int
    label: Any
    suggested: Any
    score: float  # the probability that the label is wrong
    cells: ValuesByColumn  # its values in the columns that point most to the suggested class
    usual_for_label: ValuesByColumn  # that class's median or commonest category in those columns
    usual_for_suggested: ValuesByColumn
    neighbors: list[Neighbor]
    text: dict[str, str | None]  # its values in the columns of free text


@dataclass(frozen=True)
class Conflict:
    """A row that duplicates an earlier one, but has a different label."""

    row: int
    label: Any
    duplicate_of: int
    other_label: Any


class Exhibits(NamedTuple):
    """What the HTML report shows of single rows: the suspects, and a scatter plot of the rows."""

    suspects: list[Suspect]
    map: RowMap

    @classmethod
    def from_findings(
        cls, space: Space, findings: LabelFindings, nearest: NearestRows, settings: AuditSettings
    ) -> "Exhibits":
        """Describe the worst flagged rows, and sample the rows to plot."""
        worst = findings.flagged_worst_first()[: settings.max_listed_rows]
        codes = space.table.target.codes
        row_map = RowMap.sample(space, codes, nearest.row_numbers, findings.wrong, worst)
        return cls(_describe_suspects(space, worst, findings, nearest, settings), row_map)


def list_conflicts(
    target: Target, first_duplicates: Indices, row_numbers: Indices, max_rows: int
) -> list[Conflict]:
    """The first conflicts. `first_duplicates` is the first row of each row's duplicate group."""
    class_names = target.class_values
    codes = target.codes
    rows = np.flatnonzero(codes != codes[first_duplicates])[:max_rows]
    return [
        Conflict(
            row=int(row_numbers[row]),
            label=class_names[codes[row]],
            duplicate_of=int(row_numbers[first]),
            other_label=class_names[codes[first]],
        )
        for row, first in zip(rows, first_duplicates[rows], strict=True)
    ]


def _describe_suspects(
    space: Space,
    rows: Indices,
    findings: LabelFindings,
    nearest: NearestRows,
    settings: AuditSettings,
) -> list[Suspect]:
    """Compare each of these rows with samples of its labelled and its suggested class."""
    table = space.table
    target = table.target
    class_names = target.class_values

    def describe(row: int) -> Suspect:
        classes = target.codes_to_labels(np.array([target.codes[row], findings.suggested[row]]))
        labelled_rows, suggested_rows = (
            _subsample(target.rows_by_label[label], row, settings.comparison_rows)
            for label in classes
        )
        columns = _key_columns(space, row, labelled_rows, suggested_rows, settings)
        neighbor_rows, distances = nearest.query(row, settings.shown_neighbors)
        neighbors = [
            Neighbor(
                row=int(nearest.row_numbers[neighbor]),
                label=class_names[target.codes[neighbor]],
                distance=float(distance),
                cells=_typical_values(table, columns, [neighbor]),
                text=_free_text(table, neighbor),
            )
            for neighbor, distance in zip(neighbor_rows, distances, strict=True)
        ]
        return Suspect(
            row=int(nearest.row_numbers[row]),
            label=class_names[target.codes[row]],
            suggested=class_names[findings.suggested[row]],
            score=float(findings.chance_wrong[row]),
            cells=_typical_values(table, columns, [row]),
            usual_for_label=_typical_values(table, columns, labelled_rows),
            usual_for_suggested=_typical_values(table, columns, suggested_rows),
            neighbors=neighbors,
            text=_free_text(table, row),
        )

    return [describe(row) for row in rows]


def _free_text(table: Table, row: int) -> dict[str, str | None]:
    return {} if table.texts is None else dict(zip(table.text_names, table.texts[row], strict=True))


def _subsample(rows: Indices, excluded: int, max_rows: int) -> Indices:
    """Evenly spaced entries of `rows`, without `excluded` unless it is the only one."""
    others = rows[rows != excluded] if len(rows) > 1 else rows
    return others[:: ceil_div(len(others), max_rows)]


def _key_columns(
    space: Space, row: int, labelled_rows: Indices, suggested_rows: Indices, settings: AuditSettings
) -> Indices:
    """The columns where the row's value is commoner in the suggested class than in its own.

    Two numbers count as the same value if they are within half a standard deviation, and a missing
    value matches only another missing value. The best column comes first.
    """
    xp = space.backend.xp
    points = space.points
    rows = np.concatenate([[row], labelled_rows, suggested_rows])
    # `points` has a scaled row for each set of equal rows, which `space.pattern` gives. Its column
    # j comes from the user's column ``points.sources[j]``.
    values = points.rows[space.pattern[rows]]
    missing = xp.isnan(space.backend.asarray(space.table.matrix[rows]))[:, points.sources]
    tolerance = values.std(axis=0) / 2 * xp.asarray(~points.nominal)  # 0 for categories
    matches = (abs(values[1:] - values[0]) <= tolerance) & (missing[1:] == missing[0])
    n_labelled = len(labelled_rows)
    in_labelled = to_host(matches[:n_labelled].sum(axis=0)) / n_labelled
    in_suggested = to_host(matches[n_labelled:].sum(axis=0)) / len(suggested_rows)

    difference = in_suggested - in_labelled
    difference[in_suggested < settings.min_frequency_ratio * in_labelled] = 0
    # One component of an embedding means nothing to a reader.
    difference[space.table.schema.in_vector[points.sources]] = 0
    best = np.argsort(-difference, kind="stable")[: settings.shown_columns]
    # A column that is far weaker than the best one would only distract.
    min_difference = max(settings.min_frequency_difference, difference.max() / 3)
    return pd.unique(points.sources[best[difference[best] > min_difference]])


def _typical_values(table: Table, columns: Indices, rows: Indices | list[int]) -> ValuesByColumn:
    """These rows' commonest category or median in each column, or None if that is mostly missing.

    For a single row, these are simply its values.
    """
    typical: ValuesByColumn = {}
    for column in columns:
        name = table.schema.names[column]
        categories = table.schema.categories[column]
        values = to_host(table.matrix[np.asarray(rows), column])
        if categories:
            commonest_code = np.bincount(values.astype(np.int64)).argmax()
            typical[name] = [*categories, None][commonest_code]  # the last code means missing
        else:
            present = np.sort(values[~np.isnan(values)])
            is_mostly_present = 2 * len(present) > len(rows)
            typical[name] = float(present[len(present) // 2]) if is_mostly_present else None
    return typical
