"""The worst rows, with what a reader needs to judge them: telling cells and nearest rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucx.auditing.nearest import MOST_NEIGHBORS, nearest_rows
from gpucx.backends.arrays import ceil_div
from gpucx.backends.protocol import Floats, Indices, Queries
from gpucx.data.table import Table
from gpucx.geometry.space import Space
from gpucx.pages.overview import RowMap

MOST_LISTED = 20
_NEIGHBORS, _TELLING_CELLS = 5, 3
_LEAST_LEAD, _LEAST_RATIO = 0.1, 1.5  # of the share with such a cell in one class, over the other
_CLASS_SAMPLE = 200  # rows that stand for a class

Cell = float | str | None


@dataclass(frozen=True)
class Neighbor:
    """A row near a suspect, with its cells in the suspect's telling columns."""

    row: int
    label: Any
    distance: float
    cells: dict[str, Cell]


@dataclass(frozen=True)
class Suspect:
    """A row whose label is more likely wrong than right."""

    row: int
    label: Any
    suggested: Any
    score: float  # the chance that the label is wrong
    cells: dict[str, Cell]  # those that speak most for the suggested class and against its own
    usual_for_label: dict[str, Cell]  # in those columns, the median or the commonest category
    usual_for_suggested: dict[str, Cell]
    neighbors: list[Neighbor]


@dataclass(frozen=True)
class Conflict:
    """A row that repeats an earlier one under another label."""

    row: int
    label: Any
    duplicate_of: int
    other_label: Any


class Exhibits(NamedTuple):
    """What a page shows of the rows that were audited."""

    suspects: list[Suspect]
    map: RowMap


def exhibits_of(
    space: Space, chance_wrong: Floats, suggested: Indices, numbers: Indices, places: Indices
) -> Exhibits:
    """`suggested` holds class numbers, and `places` each row's class as the page lists them."""
    flagged = chance_wrong > 0.5
    worst = np.flatnonzero(flagged)
    worst = worst[np.argsort(-chance_wrong[worst], kind="stable")[:MOST_LISTED]]
    suspects = _described(space, worst, chance_wrong, suggested, numbers) if len(worst) else []
    return Exhibits(suspects, RowMap.of(space, places, numbers, flagged, worst))


def conflicts_of(table: Table, first: Indices, numbers: Indices) -> list[Conflict]:
    """The first few, given the `first` of each row's duplicates."""
    names, labels = pd.Series(table.classes).tolist(), table.labels
    rows = np.flatnonzero(labels != labels[first])[:MOST_LISTED]
    return [
        Conflict(int(numbers[row]), names[labels[row]], int(numbers[other]), names[labels[other]])
        for row, other in zip(rows, first[rows], strict=True)
    ]


def _described(
    space: Space, worst: Indices, chance_wrong: Floats, suggested: Indices, numbers: Indices
) -> list[Suspect]:
    table, names, suspects = space.table, pd.Series(space.table.classes).tolist(), []
    depth = min(MOST_NEIGHBORS, len(space.counts) - 1)
    lists = space.pool.index.nearest(Queries(space.pattern[worst]), depth)
    for row, sums, patterns in zip(worst, *lists, strict=True):
        classes = table.labels[row], suggested[row]
        own, other = (_sample_of(table.members[label], row) for label in classes)
        columns = _telling_columns(space, row, own, other)
        found = nearest_rows(space.pattern, row, patterns, space.metric.distances(sums), _NEIGHBORS)
        usual = partial(_usual, table, columns)
        suspects.append(
            Suspect(
                row=int(numbers[row]),
                label=names[table.labels[row]],
                suggested=names[suggested[row]],
                score=float(chance_wrong[row]),
                cells=usual([row]),
                usual_for_label=usual(own),
                usual_for_suggested=usual(other),
                neighbors=[
                    Neighbor(
                        int(numbers[near]), names[table.labels[near]], float(apart), usual([near])
                    )
                    for near, apart in zip(*found, strict=True)
                ],
            )
        )
    return suspects


def _sample_of(members: Indices, without: int) -> Indices:
    others = members[members != without] if len(members) > 1 else members
    return others[:: ceil_div(len(others), _CLASS_SAMPLE)]


def _telling_columns(space: Space, row: int, own: Indices, other: Indices) -> Indices:
    """Where the row's value is commonest among the `other` rows, as against its `own` class's.

    A number counts as the same if it is within half a standard deviation, and a gap as another gap.
    """
    points, rows = space.points, np.concatenate([[row], own, other])
    values = points.rows[space.pattern[rows]]
    gaps = np.isnan(space.table.cells[rows])[:, points.sources]
    reach = np.where(points.nominal, 0, values.std(axis=0) / 2)
    alike = (np.abs(values[1:] - values[0]) <= reach) & (gaps[1:] == gaps[0])
    in_own, in_other = alike[: len(own)].mean(axis=0), alike[len(own) :].mean(axis=0)
    lead = (in_other - in_own) * (in_other >= _LEAST_RATIO * in_own)
    best = np.argsort(-lead, kind="stable")[:_TELLING_CELLS]
    return pd.unique(points.sources[best[lead[best] > max(_LEAST_LEAD, lead.max() / 3)]])


def _usual(table: Table, columns: Indices, rows: Indices | list[int]) -> dict[str, Cell]:
    """In each column, these rows' commonest category or middle number; None if most are missing."""
    found: dict[str, Cell] = {}
    for column in columns:
        name, values = table.schema.names[column], table.cells[rows, column]
        if levels := table.schema.categories[column]:
            found[name] = [*levels, None][np.bincount(values.astype(np.int64)).argmax()]
        else:
            present = np.sort(values[~np.isnan(values)])
            found[name] = (
                float(present[len(present) // 2]) if 2 * len(present) > len(rows) else None
            )
    return found
