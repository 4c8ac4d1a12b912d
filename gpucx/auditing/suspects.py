"""The worst rows, with what a reader needs to judge them: telling cells and nearest rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpucx.auditing.labels import Judgement
from gpucx.auditing.neighborhoods import NearestRows
from gpucx.backends.arrays import ceil_div, to_host
from gpucx.backends.protocol import Indices
from gpucx.data.table import Table
from gpucx.data.target import Target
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
    text: dict[str, str | None]


@dataclass(frozen=True)
class Suspect:
    """A row whose label is flagged."""

    row: int
    label: Any
    suggested: Any
    score: float  # the probability that the label is wrong
    cells: dict[str, Cell]  # those that speak most for the suggested class and against its own
    usual_for_label: dict[str, Cell]  # in those columns, the median or the commonest category
    usual_for_suggested: dict[str, Cell]
    neighbors: list[Neighbor]
    text: dict[str, str | None]  # its cells of free text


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


def exhibits_of(space: Space, found: Judgement, nearest: NearestRows) -> Exhibits:
    worst = np.flatnonzero(found.wrong)
    worst = worst[np.argsort(-found.chance_wrong[worst], kind="stable")[:MOST_LISTED]]
    row_map = RowMap.of(space, space.table.target.codes, nearest.numbers, found.wrong, worst)
    return Exhibits(_described(space, worst, found, nearest), row_map)


def conflicts_of(target: Target, first: Indices, numbers: Indices) -> list[Conflict]:
    """The first few, given the `first` of each row's duplicates."""
    names, codes = pd.Series(target.classes).tolist(), target.codes
    rows = np.flatnonzero(codes != codes[first])[:MOST_LISTED]
    return [
        Conflict(int(numbers[row]), names[codes[row]], int(numbers[other]), names[codes[other]])
        for row, other in zip(rows, first[rows], strict=True)
    ]


def _described(
    space: Space, worst: Indices, found: Judgement, nearest: NearestRows
) -> list[Suspect]:
    table, target, numbers = space.table, space.table.target, nearest.numbers
    names, suspects = pd.Series(target.classes).tolist(), []
    for row in worst:
        classes = target.labels_of(np.array([target.codes[row], found.suggested[row]]))
        own, other = (_sample_of(target.members[label], row) for label in classes)
        columns = _telling_columns(space, row, own, other)
        usual = partial(_usual, table, columns)
        suspects.append(
            Suspect(
                row=int(numbers[row]),
                label=names[target.codes[row]],
                suggested=names[found.suggested[row]],
                score=float(found.chance_wrong[row]),
                cells=usual([row]),
                usual_for_label=usual(own),
                usual_for_suggested=usual(other),
                neighbors=[
                    Neighbor(
                        int(numbers[near]),
                        names[target.codes[near]],
                        float(apart),
                        usual([near]),
                        _text(table, near),
                    )
                    for near, apart in zip(*nearest.to(row, _NEIGHBORS), strict=True)
                ],
                text=_text(table, row),
            )
        )
    return suspects


def _text(table: Table, row: int) -> dict[str, str | None]:
    return {} if table.texts is None else dict(zip(table.text_names, table.texts[row], strict=True))


def _sample_of(members: Indices, without: int) -> Indices:
    others = members[members != without] if len(members) > 1 else members
    return others[:: ceil_div(len(others), _CLASS_SAMPLE)]


def _telling_columns(space: Space, row: int, own: Indices, other: Indices) -> Indices:
    """Where the row's value is commonest among the `other` rows, as against its `own` class's.

    A number counts as the same if it is within half a standard deviation, and a gap as another gap.
    """
    points, rows = space.points, np.concatenate([[row], own, other])
    xp, values = space.backend.xp, points.rows[space.pattern[rows]]
    gaps = xp.isnan(space.backend.asarray(space.table.cells[rows]))[:, points.sources]
    reach = values.std(axis=0) / 2 * xp.asarray(~points.nominal)
    alike = (abs(values[1:] - values[0]) <= reach) & (gaps[1:] == gaps[0])
    in_own, in_other = (
        to_host(side.sum(axis=0)) / len(side) for side in (alike[: len(own)], alike[len(own) :])
    )
    lead = (in_other - in_own) * (in_other >= _LEAST_RATIO * in_own)
    lead[space.table.schema.in_vector[points.sources]] = 0  # one component tells a reader nothing
    best = np.argsort(-lead, kind="stable")[:_TELLING_CELLS]
    return pd.unique(points.sources[best[lead[best] > max(_LEAST_LEAD, lead.max() / 3)]])


def _usual(table: Table, columns: Indices, rows: Indices | list[int]) -> dict[str, Cell]:
    """In each column, these rows' commonest category or middle number; None if most are missing."""
    found: dict[str, Cell] = {}
    for column in columns:
        name, values = table.schema.names[column], to_host(table.cells[np.asarray(rows), column])
        if levels := table.schema.categories[column]:
            found[name] = [*levels, None][np.bincount(values.astype(np.int64)).argmax()]
        else:
            present = np.sort(values[~np.isnan(values)])
            found[name] = (
                float(present[len(present) // 2]) if 2 * len(present) > len(rows) else None
            )
    return found
