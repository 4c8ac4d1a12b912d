"""Checks on columns: whether a selection is stable, and which give the label away or repeat."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import mode, rankdata, spearmanr
from sklearn.base import clone

from gpucx.analysis.findings import Redundant
from gpucx.analysis.scoring import mean_per_class
from gpucx.analysis.splits import splits
from gpucx.backends.protocol import Floats, Indices
from gpucx.data.sampling import Random, stratified_sample
from gpucx.data.scaling import fill_gaps
from gpucx.data.table import Table
from gpucx.errors import silenced_warnings
from gpucx.information import su_matrix
from gpucx.progress import track
from gpucx.selection.base import descending

_MOST_ROWS = 4000
_WIDE_COLUMNS, _ROWS_A_COLUMN = 50, 10  # a wide table has at least those, and at most these
_REPEATS, _LEFT_OUT = 2, 0.2
LEAST_ROWS, _CANDIDATES, _GIVEN_AWAY = 30, 20, 0.97
_COMPARED, _ROWS_A_VALUE, _ALIKE = 100, 5, 0.9


def stability(selector: Any, table: Table, rng: Random) -> dict[str, float] | None:
    """For each column that a fitted selector keeps, the share of resamples that keep it too.

    None unless the table is wide. A resample is four fifths of the rows.
    """
    if table.width < max(_WIDE_COLUMNS, len(table) / _ROWS_A_COLUMN):
        return None
    sample = replace(table, times=None).take(stratified_sample(table.labels, _MOST_ROWS, rng))
    parts = [split.train for _ in range(_REPEATS) for split in splits(sample, _LEFT_OUT, rng)]
    if not parts:
        return None
    kept = np.zeros(table.width)
    with silenced_warnings():
        for rows in track(parts, len(parts), "Resampling the selection"):
            kept[clone(selector).fit(sample.take(rows), None).selected_] += 1
    names, shares = table.schema.names_of(selector.selected_), kept[selector.selected_] / len(parts)
    return dict(zip(names, shares.tolist(), strict=True))


def giveaways(table: Table, relevance: Floats, rng: Random) -> list[str]:
    """The columns that alone all but tell the label, on rows that they were not fitted on."""
    sample = replace(table, times=None).take(stratified_sample(table.labels, 5 * _MOST_ROWS, rng))
    folds = list(splits(sample, 0.25, rng))
    if len(sample) < LEAST_ROWS or table.width < 2 or not folds:
        return []
    truth, found = sample.labels[np.concatenate([split.test for split in folds])], []
    order = descending(relevance)
    for column in order[~table.schema.in_vector[order]][:_CANDIDATES]:
        values = np.nan_to_num(sample.cells[:, column].astype(np.float64), nan=-1e300)
        guesses = [
            _looked_up(values[train], sample.labels[train], values[test]) for train, test in folds
        ]
        if mean_per_class(truth, np.concatenate(guesses) == truth) >= _GIVEN_AWAY:
            found.append(table.schema.names[column])
    return found


def redundant(table: Table, relevance: Floats) -> list[Redundant]:
    """Of the most relevant columns, those that nearly repeat a more relevant one."""
    columns = descending(relevance)[:_COMPARED]
    if len(columns := columns[relevance[columns] > 0]) < 2 or len(table) < LEAST_ROWS:
        return []
    rows = stratified_sample(table.labels, _MOST_ROWS, np.random.default_rng(0))
    cells = fill_gaps(table.cells[np.ix_(rows, columns)])
    ranks = rankdata(cells, axis=0)
    ranks -= ranks.mean(axis=0)
    ranks *= table.schema.numeric[columns] / np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)
    unusual = cells != mode(cells).mode
    # Any two columns of mostly different values would seem to determine each other.
    values = np.array([len(np.unique(column)) - 1 for column in cells.T])
    recurring = _ROWS_A_VALUE * values <= unusual.sum(axis=0)
    correlation, shared = np.abs(ranks.T @ ranks), su_matrix(cells * recurring, backend="cpu")

    def likeness(a: int, b: int) -> float:
        if correlation[a, b] < _ALIKE:
            return shared[a, b]
        # Sparse columns correlate through their zeros alone, so they must do so without them too.
        rest = cells[np.ix_(unusual[:, a] | unusual[:, b], [a, b])]
        apart = abs(spearmanr(rest).statistic) if np.ptp(rest, axis=0).all() else 0
        return max(shared[a, b], min(correlation[a, b], apart))

    names, heads, found = table.schema.names_of(columns), [0], []
    for place in range(1, len(columns)):
        alike, head = max(((likeness(place, head), head) for head in heads), key=lambda p: p[0])
        if alike < _ALIKE:
            heads.append(place)
        else:
            found.append(Redundant(names[place], names[head], round(float(alike), 4)))
    return found


def _looked_up(known: Floats, labels: Indices, asked: Floats) -> Indices:
    """The class of which the nearest known value holds the greatest share."""
    levels, place = np.unique(known, return_inverse=True)
    sizes = np.bincount(labels)
    pairs, counts = np.unique(place * len(sizes) + labels, return_counts=True)
    level, label = np.divmod(pairs, len(sizes))
    order = np.argsort(counts / sizes[label], kind="stable")
    leader = np.empty(len(levels), np.int64)
    leader[level[order]] = label[order]  # the last, and so the greatest, stands
    return leader[np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, asked)]
