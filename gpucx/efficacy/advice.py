"""Whether filtering is likely to help, read off a table's complexity."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gpucx.backends import BackendLike
from gpucx.complexity import Profile, profile
from gpucx.complexity.catalog import CLASSIC
from gpucx.data.table import Table
from gpucx.efficacy.rules import EDITING_GAIN, Study, extent_of, predictors_of

_MOST_ROWS = 10_000
_MOST_CLASSES = 50  # for the F and L measures, which take every pair of them
_ROW_REACH = 10  # the study samples its problems down, so rows may exceed theirs by this factor
_EXTENTS = {
    "rows": "The number of rows",
    "columns": "The number of columns",
    "classes": "The number of classes",
    "imbalance": "The ratio of the largest class to the smallest",
}


@dataclass(frozen=True)
class Advice:
    """What the rules say of one filter.

    Attributes
    ----------
    recommended : bool
        Whether the filter is expected to give 1-NN a significant gain.
    rule : str
        The rule that fired, in plain words.
    confidence : float
        That rule's precision on held-out data sets.
    expected_gain : float
        The filter's mean gain in balanced accuracy on the study's problems under that rule.
    reason : str
        This table's values that made the rule fire, as a clause.
    """

    recommended: bool
    rule: str
    confidence: float
    expected_gain: float
    reason: str


@dataclass(frozen=True, eq=False)
class Recommendations(Mapping[str, Advice]):
    """`Advice` for each filter, by name, from the one whose rules gained most on held-out data.

    Attributes
    ----------
    best : str or None
        The first filter that is recommended.
    summary : str
        The advice in a sentence, with the value that decided it, and how far to trust it.
    outside : tuple of str
        A sentence for each way in which the table lies outside the range that the rules were
        learned on. If there is any, trust `measure` over the advice.
    backend : str
        Where the measures were computed.
    """

    _advice: dict[str, Advice]
    outside: tuple[str, ...]
    backend: str

    @property
    def best(self) -> str | None:
        return next((name for name in self if self[name].recommended), None)

    @property
    def summary(self) -> str:
        leading, helped = self[self.best or next(iter(self))], "a nearest-neighbour classifier"
        claim = (
            f"Filtering is likely to help {helped}, and {self.best} most"
            if self.best
            else f"No filter is likely to help {helped}"
        )
        trust = (
            "That is only a hint, as this table is unlike those that the rule was learned on."
            if self.outside
            else f"On other data sets that rule was right {leading.confidence:.0%} of the time."
        )
        return f"{claim}: {leading.reason}. {trust}"

    def to_dict(self) -> dict[str, Any]:
        """JSON values: ``summary``, ``filters`` (name to advice), ``best`` and ``outside``."""
        filters = {name: asdict(advice) for name, advice in self.items()}
        verdict = {"summary": self.summary, "best": self.best, "outside": list(self.outside)}
        return verdict | {"filters": filters}

    def __getitem__(self, name: str) -> Advice:
        return self._advice[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._advice)

    def __len__(self) -> int:
        return len(self._advice)


def advise(
    X: Any,
    y: Any,
    *,
    study: Study | None = None,
    metric: str = "euclidean",
    scale: str | None = "auto",
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Recommendations:
    """Say, for each filter, whether it is likely to help 1-NN on this table.

    Only the measures that the rules read are computed, on at most 10,000 rows; and if they include
    an F or L measure, on the 50 largest classes.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n, d)
        The features. Nominal columns and missing cells are welcome.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    study : Study, optional
        Rules of your own, from `run_study` or `Study.load`.
    metric, scale
        As the filter will have them. The rules were learned with the defaults.
    random_state : int, Generator or None
        Seeds the sample and the random measures.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the measures are computed.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Recommendations

    References
    ----------
    Sáez, Luengo and Herrera (2013), Predicting noise filtering efficacy with data complexity
    measures for nearest neighbor classification. The method is theirs; the rules are relearned.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gpucx.data import add_label_noise
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> advise(X, y)["ENN"].recommended
    False
    >>> advise(X, add_label_noise(y, 0.15, random_state=0))["ENN"].recommended
    True
    """
    study = study or Study.load()
    table = Table.of(X, y)
    sizes, measures = table.sizes, _measures_for(study)
    if len(sizes) > _MOST_CLASSES and any(CLASSIC.measures[name].by_pairs for name in measures):
        largest = np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]
        table = table.take(np.flatnonzero(np.isin(table.labels, largest)))
    measured = profile(
        table,
        None,
        measures=measures,
        metric=metric,
        scale=scale,
        sample=max(_MOST_ROWS, len(sizes)),
        random_state=random_state,
        backend=backend,
        verbose=verbose,
    )
    return advise_from(replace(measured, class_sizes=sizes), study=study)


def advise_from(profile: Profile, *, study: Study | None = None) -> Recommendations:
    """Give `advise`'s advice from a classic profile, without measuring again.

    Parameters
    ----------
    profile : Profile
        In the classic convention, with all the measures that the rules read.
    study : Study, optional
        Rules of your own.

    Returns
    -------
    Recommendations

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> advise_from(profile(*load_wine(return_X_y=True))).best is None
    True
    """
    study = study or Study.load()
    read = _predictors_read(study)
    values = extent_of(profile.class_sizes, profile.n_columns) | predictors_of(profile)
    if profile.convention != "classic" or not values.keys() >= set(read):
        needed = ", ".join(_measures_for(study))
        raise ValueError(f"The rules need a classic profile with the measures {needed}.")
    advice = {
        name: Advice(rule.recommended, str(rule), rule.precision, rule.gain, rule.reason(values))
        for name in sorted(study.rules, key=lambda name: -study.validation[name]["gain_by_rules"])
        for rule in study.rules[name]
        if all(condition.holds(values) for condition in rule.conditions)
    }
    outside = []
    for name in [*_EXTENTS, *read]:
        low, high = study.ranges[name]
        if not low <= values[name] <= high * (_ROW_REACH if name == "rows" else 1):
            outside.append(
                f"{_EXTENTS.get(name, name)} is {values[name]:,.6g}, but the rules were learned "
                f"between {low:,.4g} and {high:,.4g}."
            )
    return Recommendations(advice, tuple(outside), profile.backend)


def _measures_for(study: Study) -> list[str]:
    """What a profile must be asked for. The editing gain comes with N3."""
    return sorted({*_predictors_read(study), "N3"} - {EDITING_GAIN})


def _predictors_read(study: Study) -> list[str]:
    rules = [rule for rules in study.rules.values() for rule in rules]
    return sorted({condition.measure for rule in rules for condition in rule.conditions})
