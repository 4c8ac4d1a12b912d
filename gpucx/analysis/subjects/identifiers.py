"""Find a column that identifies subjects who have several rows each, such as a customer number.

Such a column has many values that recur, and rows with the same value tend to share a label. A name
like ``patient_id`` is further evidence. Without one, the labels must agree much more strongly.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpucx.analysis.subjects.criteria import can_split_by, groups_leak_labels
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.arrays import to_host
from gpucx.backends.types import Indices
from gpucx.data.table import Table
from gpucx.data.values.dates import holds_compact_dates

_SUBJECT_WORDS = (
    "account|applicant|author|borrower|case|client|cust|customer|device|donor|driver|employee"
    "|household|member|participant|patient|person|player|respondent|session|speaker|student"
    "|subj|subject|subscriber|user|visitor|writer"
)
_SUBJECT_SUFFIXES = "id|no|nr|num|number|key|code|name|ref"
_SUBJECT_NAME = re.compile(
    rf"[cpu]?id|nr|mrn|{_SUBJECT_WORDS}|(.*[\W_])?({_SUBJECT_WORDS})[\W_]*({_SUBJECT_SUFFIXES})",
    re.I,
)


class Identifier(NamedTuple):
    """A column that may identify subjects."""

    name: str
    groups: Indices  # each row's subject
    has_identifier_name: bool  # also true of a column that was already left out as an identifier


def find_identifier(
    table: Table, left_out: dict[str, pd.Series], kept: Collection[str], settings: SubjectSettings
) -> Identifier | None:
    """Return the best column whose groups leak labels, or None.

    `left_out` holds the identifier columns that were dropped from the table, and `kept` names the
    columns that the user wants kept. The best has an identifier's name and is not kept; among
    equals, it has the fewest groups.
    """
    candidates = [Identifier(name, _to_groups(values), True) for name, values in left_out.items()]
    if table.n_columns > 1:
        candidates += _candidate_columns(table, settings)
    if not candidates:
        return None
    # Exact copies of a row would make any column seem to predict the label, so they are skipped.
    _, rows = np.unique(table.observation_ids, return_index=True)
    leaking = [
        column
        for column in candidates
        if _leaks_labels(column, rows, table.labels[rows], column.name in left_out, settings)
    ]

    def rank(column: Identifier) -> tuple[bool, int]:
        is_doubtful = not column.has_identifier_name or column.name in kept
        return is_doubtful, column.groups.max()  # the lowest is the best

    return min(leaking, key=rank, default=None)


def _candidate_columns(table: Table, settings: SubjectSettings) -> Iterator[Identifier]:
    """The table's columns that look like identifiers, judging by a sample and without labels.

    A nominal column needs many categories. A numeric one needs whole or recurring values, none of
    them common. Without an identifier's name, it must also hold codes, and not words or dates.
    """
    schema = table.schema
    n_sampled = min(len(table), settings.screening_rows)
    rows = np.random.default_rng(0).choice(len(table), n_sampled, replace=False)
    ascending = np.sort(to_host(table.matrix[np.sort(rows)]), axis=0)
    is_whole = (np.nan_to_num(ascending) % 1 == 0).all(axis=0)
    recurs = (ascending[1:] == ascending[:-1]).any(axis=0)
    # A value is common past twice the limit on a subject's rows, to allow for sampling error.
    max_run = max(2, round(2 * settings.max_subject_fraction * n_sampled))
    has_common_value = (ascending[max_run:] == ascending[:-max_run]).any(axis=0) & schema.numeric
    n_categories = np.array([len(categories) for categories in schema.categories])
    is_possible = np.where(
        schema.nominal,
        n_categories >= settings.min_subjects,
        (is_whole | recurs) & ~has_common_value,
    )
    is_possible &= ~schema.in_vector

    # Of those columns, try the ones with the most distinct values.
    n_steps = np.count_nonzero(ascending[1:] > ascending[:-1], axis=0)
    most_varied = np.argsort(-n_steps, kind="stable")
    for column in most_varied[is_possible[most_varied]][: settings.max_identifier_columns].tolist():
        name = schema.names[column]
        categories = schema.categories[column]
        has_identifier_name = bool(_SUBJECT_NAME.fullmatch(name))
        if has_identifier_name or (
            _all_contain_digits(categories) and not holds_compact_dates(ascending[:, column])
        ):
            values = pd.Series(to_host(table.matrix[:, column]))
            if categories:  # the last codes are for missing and unseen values, which name nobody
                n_real_categories = len(categories) - (None in categories)
                values = values.where(values < n_real_categories)
            yield Identifier(name, _to_groups(values), has_identifier_name)


def _to_groups(values: pd.Series) -> Indices:
    """Number the distinct values, in ascending order if numeric. Each missing one is a group."""
    groups = pd.factorize(values, sort=values.dtype.kind == "f")[0]
    missing = groups < 0
    groups[missing] = groups.max() + 1 + np.arange(missing.sum())
    return groups


def _leaks_labels(
    column: Identifier, rows: Indices, labels: Indices, is_left_out: bool, settings: SubjectSettings
) -> bool:
    """Whether, among these rows, the column's groups leak labels and can be kept whole in a split.

    The less else marks the column as an identifier, the more strongly its labels must agree.
    """
    groups = np.unique(column.groups[rows], return_inverse=True)[1]
    sizes = np.bincount(groups)
    if not can_split_by(groups, labels, settings):
        return False
    typical_size = np.median(sizes[groups])
    if column.has_identifier_name:
        max_error_ratio = 1 if is_left_out else settings.max_error_ratio
    elif 2 <= typical_size <= settings.neighbors:  # which is also the most rows of a subject
        for_small, for_large = settings.max_unnamed_error_ratios
        is_small = typical_size <= settings.max_small_subject_rows
        max_error_ratio = for_small if is_small else for_large
    else:
        return False

    # Take two random rows of each group that has two, and a row of another group to compare with.
    rng = np.random.default_rng(0)
    by_group = rng.permutation(len(groups))
    by_group = by_group[np.argsort(groups[by_group], kind="stable")]
    starts = (np.cumsum(sizes) - sizes)[sizes > 1]
    # An unnamed column may be a measurement, whose size predicts the label. A row with the adjacent
    # value then predicts it just as well, so that is the one to compare with.
    non_matches = rng.permutation(starts) if column.has_identifier_name else starts - 1
    triples = by_group[np.array([starts, starts + 1, non_matches])]
    return groups_leak_labels(labels[triples], max_error_ratio, settings)


def _all_contain_digits(categories: list[str | None]) -> bool:
    """Whether the categories look like codes, such as "C17". True if there are none."""
    return all(re.search(r"\d", category) for category in categories if category is not None)
