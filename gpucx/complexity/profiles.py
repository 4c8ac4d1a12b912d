"""Measuring how hard a labelled table is to classify."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Indices
from gpucx.complexity.adjacency import require_adjacency
from gpucx.complexity.catalog import CONVENTIONS, GRAPH_MEASURES, PAIR_MEASURES, row_values
from gpucx.complexity.editing import editing_gain
from gpucx.complexity.subject import Subject
from gpucx.data.sampling import generator, stratified_sample
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option, check_pairable
from gpucx.errors import remark
from gpucx.geometry.points import check_metric
from gpucx.geometry.space import Space
from gpucx.progress import track

_FOOTPRINT = 16  # times the table, at the peak of the linear SVMs
_USUAL_METRICS = {"classic": "euclidean", "survey": "manhattan"}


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
    compressed_columns : list of str
        The columns that ``scale="auto"`` compressed.
    backend : str
        Where it ran.

    Examples
    --------
    >>> result = profile([[0], [1], [5], [7], [2.5]], list("aabbb"), measures=["N3"])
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
    compressed_columns: list[str]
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
    names = _check_measures(convention, measures)
    distance = check_metric(_USUAL_METRICS[convention] if metric is None else metric)
    table = Table.of(X, y).without_dates()
    if PAIR_MEASURES.intersection(names):
        check_pairable(
            len(table.classes), "each F and L measure", "Leave those out with measures=."
        )
    rng = generator(random_state)
    seed, rows = int(rng.integers(2**63)), None
    if sample is not None and check_count(sample, "sample", len(table.classes)) < len(table):
        rows = stratified_sample(table.labels, sample, rng)
        table = table.take(rows)
    table = table.dense(_FOOTPRINT, backend)
    if len(lone := table.classes[table.sizes == 1]):
        others = f", like {len(lone) - 1} more" if len(lone) > 1 else ""
        remark(
            f"Class {str(lone[0])!r} has only one row{others}. Its spread and its distance to its "
            "own class count as 0.",
            OneRowClassWarning,
            stacklevel=2,
        )

    def job(chosen: Backend) -> Profile:
        subject = Subject(Space(chosen, table, distance, scale), convention == "classic", seed)
        return profile_of(subject, names, rows)

    work = table.all_pairs_work if GRAPH_MEASURES.intersection(names) else 3 * table.work
    return run_on(backend, job, work=work, verbose=verbose)


def profile_of(subject: Subject, names: list[str], sample: Indices | None = None) -> Profile:
    """These measures of a subject, which is the rows `sample` of the user's table, or all."""
    table, convention = subject.table, "classic" if subject.classic else "survey"
    if GRAPH_MEASURES.intersection(names):
        require_adjacency(subject)

    def measure(chosen: list[str]) -> dict[str, float]:
        steps = track(chosen, len(chosen), "Measures", even=False)
        return {name: float(CONVENTIONS[convention][name].compute(subject)) for name in steps}

    # The F and L measures need no device, so they run while a device searches.
    on_host = [name for name in names if name in PAIR_MEASURES]
    compressed = subject.space.compressed  # fits the scaling, which both sides need
    with subject.backend.beside(lambda: measure(on_host)) as host_values:
        values = measure([name for name in names if name not in on_host])
        gain = editing_gain(subject) if "N3" in names else None
        values |= host_values()
    positions = pd.Index(range(len(table)) if sample is None else sample, name="row")
    return Profile(
        {name: values[name] for name in names},
        convention,
        per_row=pd.DataFrame(row_values(subject, names), positions),
        editing_gain=gain,
        n_columns=table.width,
        class_sizes=table.sizes[table.class_order],
        sample=sample,
        compressed_columns=compressed,
        backend=subject.backend.name,
    )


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
