"""`audit`: validate the user's table, run the three checks, and assemble the result."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpucx.auditing.duplicates import DuplicateGroups
from gpucx.auditing.hints import Hints
from gpucx.auditing.labels import judge_labels
from gpucx.auditing.neighborhoods import NearestRows, Neighborhoods
from gpucx.auditing.outliers import outlier_scores
from gpucx.auditing.result import Audit
from gpucx.auditing.settings import AuditSettings
from gpucx.auditing.suspects import Exhibits, list_conflicts
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.types import Indices
from gpucx.data.sampling import Random, check_random_state
from gpucx.data.table import Table
from gpucx.data.validation import check_row_numbers
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview


def audit(
    X: Any,
    y: Any,
    *,
    other: Any = None,
    probabilities: Any = None,
    estimator: Any = None,
    verified: Any = None,
    original: Any = None,
    metric: str = "euclidean",
    scale: str | None = "auto",
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Audit:
    """Find the wrong labels, the duplicates and the outliers of a table. Nothing is removed.

    Nearest neighbours, kernel ridge regression and boosted trees predict each row's class without
    seeing its label. The most confidently predicted rows show how often labels are wrong, and
    Bayes' rule then gives the probability that each one is. The data alone cannot tell a wrong
    label from a correct but surprising one, so check flagged rows before you remove them.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. They may include categories, missing values, dates, free text and vectors.
        Identifiers are left out, with a warning.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    other : array-like or DataFrame, optional
        A second table, such as a test set, to search for rows of X. A frame's columns are found
        by name.
    probabilities : array-like of shape (n, K), optional
        Your model's out-of-fold probabilities, to combine with the audit's own predictions. The
        columns are the labels in sorted order; a frame's columns are found by name.
    estimator : classifier with ``predict_proba``, optional
        A model whose 5-fold cross-validated predictions are combined with the audit's own. It is
        fitted to the scaled and encoded columns.
    verified : array-like of bool, optional
        The rows whose labels a person has checked, and corrected in `y`. They are never flagged.
    original : array-like of shape (n,), optional
        The labels before those corrections. The checked rows then recalibrate the estimates for the
        others, and `Audit.noise_range` becomes a 95% interval.
    metric : {"euclidean", "manhattan", "cosine"}, default="euclidean"
        The distance between rows.
    scale : {"auto", "minmax", "standard", None}, default="auto"
        How numeric columns are scaled, as in `gpucx.filters.NoiseFilter`.
    row_numbers : array-like of shape (n,), optional
        What to call each row in `Audit.to_dict` and the report. By default, its position from 0.
    random_state : int, Generator or None
        Seeds the samples, the folds and the models.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where everything but the growing of trees runs.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> y[[3, 7, 20, 33, 60]] = 2, 2, 1, 1, 0
    >>> result = audit(X, y)
    >>> result.rows.query("wrong").suggested.to_dict()
    {3: 0, 7: 0, 20: 0, 33: 0, 60: 1}
    >>> result.neighbors(60, 3).label.tolist()
    [1, 1, 1]
    >>> result.rows.duplicate_of.dropna().to_dict()
    {142: 101}
    """
    host_table = Table.from_input(X, y, dates=True).to_dense(backend)
    distance = check_metric(metric)
    hints = Hints.from_arguments(
        host_table,
        backend,
        estimator=estimator,
        probabilities=probabilities,
        verified=verified,
        original=original,
    )
    row_numbers = check_row_numbers(row_numbers, len(host_table))
    rng = check_random_state(random_state)
    other_table = None
    if other is not None:
        used_columns = np.flatnonzero(host_table.schema.used)
        other_table = Table.from_second_input(
            X, host_table.schema, used_columns, other, "other"
        ).to_dense(backend)

    def job(chosen: Backend) -> Audit:
        table = host_table.to_backend(chosen)
        space = Space(chosen, table.drop_unused_columns(), distance, scale)
        # The generator is copied so that a retry on the CPU draws the same numbers.
        result = audit_space(space, hints, AuditSettings(), deepcopy(rng), row_numbers, other_table)
        if isinstance(X, pd.DataFrame):
            result.rows.index = X.index
        if table.dates is not None:  # the space lacks the date columns, which the report lists
            result = replace(result, _overview=Overview.from_table(table))
        return result

    return run_on(backend, job, work=host_table.search_cost, verbose=verbose)


def audit_space(
    space: Space,
    hints: Hints,
    settings: AuditSettings,
    rng: Random,
    row_numbers: Indices,
    other_table: Table | None = None,
) -> Audit:
    """Audit a table that is already scaled and on a backend, as a `Space`.

    The space caches its neighbour search, so `analyze` can reuse it for later steps. It merges
    rows with equal values and label into *patterns*, and `space.pattern` is each row's pattern.
    """
    table = space.table
    target = table.target
    neighborhoods = Neighborhoods.search(space, settings)
    findings = judge_labels(neighborhoods, hints, settings, rng)
    duplicates = DuplicateGroups.find(neighborhoods, settings)
    scores = outlier_scores(neighborhoods, settings)[space.pattern]

    groups = duplicates.groups[space.pattern]
    first_duplicates = _first_index(groups, groups)  # the first row of each row's group
    is_repeat = first_duplicates < np.arange(len(table))
    group_has_conflict = np.bincount(groups, target.codes != target.codes[first_duplicates]) > 0
    columns = {
        "chance_wrong": findings.chance_wrong,
        "wrong": findings.wrong,
        "suggested": target.classes[findings.suggested],
        "duplicate_of": _nullable(np.where(is_repeat, first_duplicates, -1)),
        "outlier_score": scores,
        "outlier": scores > 1,
        "sure": findings.sure,
        "conflict": group_has_conflict[groups],
    }
    other = None
    if other_table is not None:
        matches = duplicates.match(space, other_table)
        other_groups = np.where(matches < 0, -1, duplicates.groups[matches])
        columns["in_other"] = _nullable(_first_index(groups, other_groups))
        other = pd.Series(_nullable(_first_index(other_groups, groups)))

    nearest = NearestRows.from_neighborhoods(neighborhoods, row_numbers, settings.stored_neighbors)
    return Audit(
        rows=pd.DataFrame(columns, copy=False),
        conclusive=findings.conclusive,
        noise_range=findings.noise_range,
        other=other,
        compressed_columns=space.compressed_columns,
        backend=space.backend.name,
        _settings=settings,
        _findings=findings,
        _verified=np.zeros(len(table), bool) if hints.verified is None else hints.verified,
        _has_dates=table.dates is not None,
        _nearest=nearest,
        _overview=Overview.from_table(table),
        _exhibits=Exhibits.from_findings(space, findings, nearest, settings),
        _conflicts=list_conflicts(target, first_duplicates, row_numbers, settings.max_listed_rows),
    )


def _first_index(values: Indices, array: Indices) -> Indices:
    """The index at which each value first occurs in `array`, or -1. The value -1 never matches."""
    first = np.full(max(values.max(), array.max()) + 2, -1)  # the extra last entry is for -1
    first[array[::-1]] = np.arange(len(array))[::-1]  # reversed, so the lowest is written last
    first[-1] = -1
    return first[values]


def _nullable(rows: Indices) -> pd.arrays.IntegerArray:
    """Row positions as a pandas column, with -1 turned into a missing value."""
    return pd.arrays.IntegerArray(rows, rows < 0)
