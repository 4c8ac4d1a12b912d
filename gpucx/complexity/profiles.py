"""Measuring how hard a labelled table is to classify."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Indices
from gpucx.complexity.adjacency import require_adjacency
from gpucx.complexity.catalog import CONVENTIONS
from gpucx.complexity.editing import editing_gain
from gpucx.complexity.result import Profile
from gpucx.complexity.subject import Convention, Measure, Subject
from gpucx.data.sampling import check_random_state, stratified_sample
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option, check_pairable
from gpucx.errors import warn_about_data
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.progress import track


class OneRowClassWarning(UserWarning):
    """A class has a single row, so it has no spread and no neighbour of its own."""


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
        The features. Nominal columns and missing cells are welcome.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    convention : {"classic", "survey"}
        The 14 measures of Ho and Basu as DCoL and KEEL compute them, or the 22 of Lorena et al. as
        ECoL 0.2 does.
    measures : list of str, optional
        Compute only these.
    metric : {"euclidean", "manhattan", "cosine"}, optional
        By default the convention's own: Euclidean for "classic", Manhattan for "survey".
    scale : {"auto", "minmax", "standard", None}
        How numeric columns are scaled for distances. "minmax" gives the published values. "auto"
        first compresses, for every measure, any column whose tail squashes its bulk; under
        "cosine" it is None.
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
        At once, if the graph behind Density, ClsCoef and Hubs cannot fit in memory.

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
    rules = CONVENTIONS[convention]
    wanted = _check_measures(rules, measures)
    distance = check_metric(rules.metric if metric is None else metric)
    table = Table.of(X, y).without_left_out()
    if any(measure.by_pairs for measure in wanted.values()):
        check_pairable(
            len(table.classes), "each F and L measure", "Leave those out with measures=."
        )
    rng = check_random_state(random_state)
    seed, rows = int(rng.integers(2**63)), None
    if sample is not None and check_count(sample, "sample", len(table.classes)) < len(table):
        rows = stratified_sample(table.labels, sample, rng)
        table = table.take(rows)
    table = table.dense(backend)
    if len(lone := table.classes[table.sizes == 1]):
        others = f", like {len(lone) - 1} more" if len(lone) > 1 else ""
        warn_about_data(
            f"Class {str(lone[0])!r} has only one row{others}. Its spread and its distance to its "
            "own class count as 0.",
            OneRowClassWarning,
            stacklevel=2,
        )

    def job(chosen: Backend) -> Profile:
        return _measured(Subject(Space(chosen, table, distance, scale), rules, seed), wanted, rows)

    on_graph = any(measure.on_graph for measure in wanted.values())
    work = table.all_pairs_work if on_graph else 3 * table.work
    return run_on(backend, job, work=work, verbose=verbose)


def classic_profile_in(space: Space, seed: int, most_pairs: int | None = None) -> Profile:
    """The classic measures of a space, whose search others may share."""
    rules = CONVENTIONS["classic"]
    return _measured(Subject(space, rules, seed, most_pairs), dict(rules.measures), None)


def _measured(subject: Subject, wanted: dict[str, Measure], sample: Indices | None) -> Profile:
    """These measures of a subject, which is the rows `sample` of the user's table, or all."""
    table = subject.table
    if any(measure.on_graph for measure in wanted.values()):
        require_adjacency(subject)

    steps = track(wanted.items(), len(wanted), "Measures", even=False)
    values = {name: float(measure.compute(subject)) for name, measure in steps}
    gain = editing_gain(subject) if "N3" in wanted else None
    per_row: dict[str, Any] = {}
    for name, measure in subject.convention.measures.items():
        if name in wanted and measure.per_row:
            per_row |= measure.per_row(subject)
    positions = pd.Index(range(len(table)) if sample is None else sample, name="row")
    return Profile(
        values,
        subject.convention.name,
        per_row=pd.DataFrame(per_row, positions),
        editing_gain=gain,
        n_columns=table.width,
        class_sizes=table.target.counts[np.sort(table.target.present)],
        sample=sample,
        compressed_columns=subject.space.compressed,
        backend=subject.backend.name,
    )


def _check_measures(convention: Convention, names: Iterable[str] | None) -> dict[str, Measure]:
    known = convention.measures
    names = [names] if isinstance(names, str) else list(known if names is None else names)
    if not names:
        raise ValueError("measures is empty: name at least one, or pass None for all.")
    for name in names:
        check_option(name, f"A measure of the {convention.name} convention", known)
    return {name: known[name] for name in names}
