"""The public `profile` function: validate a table, run the chosen measures, and collect them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.types import Indices
from gpucx.complexity.adjacency import require_adjacency
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.editing import editing_gain
from gpucx.complexity.result import Profile
from gpucx.complexity.subject import Convention, Measure, Subject
from gpucx.data.sampling import check_random_state, stratified_sample
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option, check_pairwise_class_count
from gpucx.errors import warn_about_data
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.progress import track


class OneRowClassWarning(UserWarning):
    """A class has a single row, so it has no variance and no neighbour of the same class."""


def profile(
    X: Any,
    y: Any,
    *,
    convention: str = "classic",
    measures: Iterable[str] | None = None,
    metric: str | None = None,
    scale: str | None = "auto",
    sample: int | None = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Profile:
    """Measure how hard it is to tell a table's classes apart.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n, d)
        The features. It may have nominal columns and missing values.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    convention : {"classic", "survey"}
        The 14 measures of Ho and Basu as DCoL and KEEL compute them, or the 22 of Lorena et al. as
        ECoL 0.2 does.
    measures : list of str, optional
        The names of the measures to compute. By default all.
    metric : {"euclidean", "manhattan", "cosine"}, optional
        By default the convention's own: Euclidean for "classic", Manhattan for "survey".
    scale : {"auto", "minmax", "standard", None}
        How numeric columns are scaled for distances. "minmax" gives the published values. "auto"
        is min-max too, but first compresses any column with a few extreme values that would squeeze
        the others together. That applies to every measure. Under "cosine", "auto" means None.
    sample : int, optional
        Measure a stratified subsample of this many rows.
    random_state : int, Generator or None
        Seeds the subsample and the interpolated rows of N4 and L3.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the distances are computed.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Profile
        A mapping from name to value. No value is NaN; the classic F1 and N2 can be infinite.

    Raises
    ------
    MemoryBudgetError
        Before any work, if the neighbour graph for Density, ClsCoef and Hubs cannot fit in memory.

    References
    ----------
    Ho and Basu (2002), Complexity measures of supervised classification problems.
    Lorena et al. (2019), How complex is your classification problem?

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> profile(X, y, convention="survey", measures=["F1", "N3", "LSC"])
    Profile(survey: F1=0.05863, N3=0.06, LSC=0.8164)
    """
    check_option(convention, "convention", CONVENTIONS)
    chosen_convention = CONVENTIONS[convention]
    chosen_measures = _check_measures(chosen_convention, measures)
    checked_metric = check_metric(chosen_convention.metric if metric is None else metric)
    table = Table.from_input(X, y).drop_unused_columns()
    if any(measure.by_pairs for measure in chosen_measures.values()):
        check_pairwise_class_count(
            len(table.classes), "each F and L measure", "Leave those out with measures=."
        )
    rng = check_random_state(random_state)
    seed = int(rng.integers(2**63))
    sampled_rows = None
    if sample is not None and check_count(sample, "sample", low=len(table.classes)) < len(table):
        sampled_rows = stratified_sample(table.labels, sample, rng)
        table = table.training_subset(sampled_rows)
    table = table.to_dense(backend)
    _warn_about_one_row_classes(table)

    def job(backend: Backend) -> Profile:
        subject = Subject(Space(backend, table, checked_metric, scale), chosen_convention, seed)
        return _compute_profile(subject, chosen_measures, sampled_rows)

    # The estimated cost decides whether "auto" uses a GPU.
    needs_graph = any(measure.on_graph for measure in chosen_measures.values())
    work = table.all_pairs_cost if needs_graph else 3 * table.search_cost
    return run_on(backend, job, work=work, verbose=verbose)


def classic_profile_of_space(space: Space, seed: int, max_pairs: int | None = None) -> Profile:
    """All the classic measures of a `Space`: a scaled table, whose neighbour search is reused.

    With `max_pairs`, the F and L measures average over that many random pairs of classes.
    """
    classic = CONVENTIONS["classic"]
    return _compute_profile(Subject(space, classic, seed, max_pairs), dict(classic.measures), None)


def _compute_profile(
    subject: Subject, measures: dict[str, Measure], sampled_rows: Indices | None
) -> Profile:
    """Run the measures. If the subject is a sample, `sampled_rows` has its positions in X."""
    table = subject.table
    if any(measure.on_graph for measure in measures.values()):
        require_adjacency(subject)

    steps = track(measures.items(), len(measures), "Measures", even=False)
    values = {name: float(measure.compute(subject)) for name, measure in steps}
    gain = editing_gain(subject) if "N3" in measures else None
    per_row: dict[str, Any] = {}
    for name, measure in subject.convention.measures.items():
        if name in measures and measure.per_row:
            per_row |= measure.per_row(subject)
    positions = pd.Index(range(len(table)) if sampled_rows is None else sampled_rows, name="row")
    return Profile(
        values,
        subject.convention.name,
        per_row=pd.DataFrame(per_row, positions),
        editing_gain=gain,
        n_columns=table.n_columns,
        # Only the classes that have rows, in the order of the sorted labels.
        class_sizes=table.target.counts[np.sort(table.target.code_by_label)],
        sample=sampled_rows,
        compressed_columns=subject.space.compressed_columns,
        backend=subject.backend.name,
    )


def _warn_about_one_row_classes(table: Table) -> None:
    one_row_classes = table.classes[table.class_sizes == 1]
    if not len(one_row_classes):
        return
    others = ""
    if len(one_row_classes) == 2:
        others = ", as does 1 other class"
    elif len(one_row_classes) > 2:
        others = f", as do {len(one_row_classes) - 1:,} other classes"
    warn_about_data(
        f"Class {str(one_row_classes[0])!r} has only one row{others}. The measures take its "
        "variance, and the distance to its nearest row of the same class, to be 0.",
        OneRowClassWarning,
        stacklevel=3,
    )


def _check_measures(convention: Convention, names: Iterable[str] | None) -> dict[str, Measure]:
    """The convention's measures with these names, or all of them for None."""
    if names is None:
        return dict(convention.measures)
    names = [names] if isinstance(names, str) else list(names)
    if not names:
        raise ValueError("measures is empty: name at least one, or pass None for all.")
    for name in names:
        check_option(name, f"A measure of the {convention.name} convention", convention.measures)
    return {name: convention.measures[name] for name in names}
