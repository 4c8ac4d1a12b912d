"""Measuring how hard a labelled table is to classify."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Indices
from gpucx.complexity.adjacency import require_adjacency
from gpucx.complexity.catalog import CONVENTIONS, GRAPH_MEASURES, PAIR_MEASURES, row_values
from gpucx.complexity.neighborhood import editing_gain
from gpucx.complexity.table import Table, encode
from gpucx.data.containers import take_rows
from gpucx.data.sampling import stratified_sample
from gpucx.data.validation import check_count, check_option, check_pairable, encode_labels
from gpucx.progress import track


class OneRowClassWarning(UserWarning):
    """A class has a single row, so it has no spread and no neighbour of its own."""


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Mapping[str, float]):
    """A table's complexity measures, by name.

    Attributes
    ----------
    convention : {"classic", "survey"}
        The conventions share names, but not values or directions.
    harder : dict
        For each measure, whether "high" or "low" values mean a harder problem.
    descriptions : dict
        Each measure in a few words.
    per_row : DataFrame
        Indexed by position in X, with the columns behind the measures that were computed:
        ``boundary`` (N1), ``friend_distance`` and ``enemy_distance`` (N2), ``misclassified`` (N3)
        and ``local_set`` (LSC).
    editing_gain : float or None
        If N3 was computed: what leave-one-out 1-NN gains in balanced accuracy by passing over
        neighbours that their own neighbours outvote. The advice on filters rests on it.
    n_rows, n_columns, n_classes : int
        The size of what was measured.
    class_sizes : ndarray
        Its rows in each class, in the order of the sorted labels.
    sample : ndarray or None
        The positions of the rows that were measured, if they were not all.
    backend : str
        Where it ran.

    Examples
    --------
    >>> result = profile([[0], [1], [4], [5], [2]], list("aabbb"), measures=["N3"])
    >>> result
    Profile(classic: N3=0.2)
    >>> result.per_row.query("misclassified").index.tolist()
    [4]
    """

    _values: dict[str, float]
    convention: str
    per_row: pd.DataFrame
    editing_gain: float | None
    n_columns: int
    class_sizes: Indices
    sample: Indices | None
    backend: str

    @property
    def n_rows(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def n_classes(self) -> int:
        return len(self.class_sizes)

    @property
    def harder(self) -> dict[str, str]:
        return {name: CONVENTIONS[self.convention][name].harder for name in self}

    @property
    def descriptions(self) -> dict[str, str]:
        return {name: CONVENTIONS[self.convention][name].description for name in self}

    def to_frame(self) -> pd.DataFrame:
        """One row per measure: its value, the harder direction and a description."""
        columns = {"value": self._values, "harder": self.harder, "description": self.descriptions}
        return pd.DataFrame(columns).rename_axis("measure")

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.4g}" for name, value in self.items())
        return f"Profile({self.convention}: {values})"


def profile(
    X: Any,
    y: Any,
    *,
    convention: str = "classic",
    measures: Iterable[str] | None = None,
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
    names = _check_measures(convention, measures)
    features = encode(X)
    classes, codes = encode_labels(y, len(features.rows))
    if PAIR_MEASURES.intersection(names):
        check_pairable(len(classes), "each F and L measure", "Leave those out with measures=.")
    rng = np.random.default_rng(random_state)
    seed, rows = int(rng.integers(2**63)), None
    if sample is not None and check_count(sample, "sample", len(classes)) < len(codes):
        rows = stratified_sample(codes, sample, rng)
        X, codes = take_rows(X, rows), codes[rows]
        features = encode(X)
    sizes = np.bincount(codes)
    if len(lone := classes[sizes == 1]):
        others = f", like {len(lone) - 1} more" if len(lone) > 1 else ""
        warnings.warn(
            f"Class {str(lone[0])!r} has only one row{others}. Its spread and its distance to its "
            "own class count as 0.",
            OneRowClassWarning,
            stacklevel=2,
        )

    def job(chosen: Backend) -> Profile:
        table = Table(X, features, codes, convention == "classic", seed, chosen)
        if GRAPH_MEASURES.intersection(names):
            require_adjacency(table)
        values = {
            name: float(CONVENTIONS[convention][name].compute(table))
            for name in track(names, len(names), "Measures")
        }
        positions = pd.Index(range(len(table)) if rows is None else rows, name="row")
        per_row = pd.DataFrame(row_values(table, names), positions)
        editing = editing_gain(table) if "N3" in names else None
        return Profile(values, convention, per_row, editing, table.width, sizes, rows, chosen.name)

    return run_on(backend, job, work=3 * len(codes) * features.rows.size, verbose=verbose)


def _check_measures(convention: str, measures: Iterable[str] | None) -> list[str]:
    check_option(convention, "convention", CONVENTIONS)
    known = CONVENTIONS[convention]
    if measures is None:
        return list(known)
    names = [measures] if isinstance(measures, str) else list(dict.fromkeys(measures))
    if not names:
        raise ValueError("measures is empty: name at least one, or pass None for all.")
    for name in names:
        check_option(name, f"A measure of the {convention} convention", known)
    return names
