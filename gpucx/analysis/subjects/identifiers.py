"""A column whose values recur, each with its own label: a customer's number, say."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucx.analysis.subjects.evidence import can_split_by, mates_give_labels_away
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.protocol import Indices
from gpucx.data.table import Table
from gpucx.data.times import holds_compact_dates

_SUBJECT = (
    "account|applicant|author|borrower|case|client|cust|customer|device|donor|driver|employee"
    "|household|member|participant|patient|person|player|respondent|session|speaker|student"
    "|subj|subject|subscriber|user|visitor|writer"
)
_SUFFIX = "id|no|nr|num|number|key|code|name|ref"
_SUBJECT_NAME = re.compile(
    rf"[cpu]?id|nr|mrn|{_SUBJECT}|(.*[\W_])?({_SUBJECT})[\W_]*({_SUFFIX})", re.I
)
_ROWS_TO_SCREEN = 500


class Identifier(NamedTuple):
    name: str
    groups: Indices  # of each row
    is_named: bool  # whether its name, too, says that it is an identifier


def repeating_identifier(
    table: Table, left_out: dict[str, pd.Series], kept: Collection[str], settings: SubjectSettings
) -> Identifier | None:
    """The column that most evidently names subjects. `left_out` has the cells of identifiers."""
    candidates = [Identifier(name, _groups(cells), True) for name, cells in left_out.items()]
    if table.width > 1:
        candidates += _candidates(table, settings)
    if not candidates:
        return None
    rows = np.unique(table.observations, return_index=True)[1]  # copies prove nothing
    found = [
        one
        for one in candidates
        if _gives_labels_away(one, rows, table.labels[rows], one.name in left_out, settings)
    ]
    return min(
        found,
        key=lambda one: (not one.is_named or one.name in kept, one.groups.max()),
        default=None,
    )


def _candidates(table: Table, settings: SubjectSettings) -> Iterator[Identifier]:
    """The table's own columns in which values recur, but none is common."""
    schema, rng = table.schema, np.random.default_rng(0)
    rows = rng.choice(len(table), min(len(table), _ROWS_TO_SCREEN), replace=False)
    values = np.sort(to_host(table.cells[np.sort(rows)]), axis=0)
    run = max(2, round(2 * settings.largest_subject * len(values)))
    is_whole = (np.nan_to_num(values) % 1 == 0).all(axis=0)
    recurs = (values[1:] == values[:-1]).any(axis=0)
    has_common_value = (values[run:] == values[:-run]).any(axis=0) & schema.numeric
    many_levels = np.array([len(own) >= settings.least_subjects for own in schema.categories])
    possible = np.where(schema.nominal, many_levels, (is_whole | recurs) & ~has_common_value)
    possible &= ~schema.in_vector
    variety = np.count_nonzero(values[1:] > values[:-1], axis=0)
    order = np.argsort(-variety, kind="stable")
    for column in order[possible[order]][: settings.most_identifier_columns].tolist():
        name, levels = schema.names[column], schema.categories[column]
        is_named = bool(_SUBJECT_NAME.fullmatch(name))
        if is_named or (_are_codes(levels) and not holds_compact_dates(values[:, column])):
            cells = pd.Series(to_host(table.cells[:, column]))
            if levels:  # a missing or unseen category names no subject
                cells = cells.where(cells < len(levels) - (None in levels))
            yield Identifier(name, _groups(cells), is_named)


def _groups(cells: pd.Series) -> Indices:
    """Numbers are taken in ascending order. A row with a missing cell is alone."""
    groups = pd.factorize(cells, sort=cells.dtype.kind == "f")[0]
    missing = groups < 0
    groups[missing] = groups.max() + 1 + np.arange(missing.sum())
    return groups


def _gives_labels_away(
    found: Identifier, rows: Indices, labels: Indices, left_out: bool, settings: SubjectSettings
) -> bool:
    """The less else marks a column as an identifier, the more surely it must fix the label."""
    groups = np.unique(found.groups[rows], return_inverse=True)[1]
    sizes = np.bincount(groups)
    if not can_split_by(groups, labels, settings):
        return False
    usual_size = np.median(sizes[groups])
    if found.is_named:
        error_ratio = 1 if left_out else settings.most_error_ratio
    elif 2 <= usual_size <= settings.neighbors:
        small, large = settings.most_code_error_ratios
        error_ratio = small if usual_size <= settings.small_subject_rows else large
    else:
        return False
    rng = np.random.default_rng(0)
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    starts = (np.cumsum(sizes) - sizes)[sizes > 1]
    # A measure's label may follow from its size, so its outsider has the next value.
    outsiders = rng.permutation(starts) if found.is_named else starts - 1
    triples = order[np.array([starts, starts + 1, outsiders])]
    return mates_give_labels_away(labels[triples], error_ratio, settings)


def _are_codes(levels: list[str | None]) -> bool:
    return all(re.search(r"\d", level) for level in levels if level is not None)
