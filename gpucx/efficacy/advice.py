"""Predict whether each noise filter will help 1-NN on a table, without running the filters.

The table's complexity is measured, and the rules of a `Study` are applied to it. The advice also
says when the table is unlike those that the rules were learned from.

The rules test *predictors*: the complexity measures, and the *editing gain*. That is how much 1-NN
gains in a quick trial that ignores the rows whose labels disagree with their neighbours.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gpucx.backends import BackendLike
from gpucx.complexity import Profile, profile
from gpucx.complexity.catalog import CLASSIC
from gpucx.data.table import Table
from gpucx.efficacy.rules import (
    EDITING_GAIN,
    Study,
    describe_measure,
    format_points,
    predictor_values,
    table_size_values,
)
from gpucx.efficacy.settings import DEFAULT_SETTINGS

# How messages name each of `table_size_values`.
_SIZE_NAMES = {
    "rows": "The number of rows",
    "columns": "The number of columns",
    "classes": "The number of classes",
    "imbalance": "The size ratio of the largest class to the smallest",
}


@dataclass(frozen=True)
class Advice:
    """The advice on one filter.

    Attributes
    ----------
    recommended : bool
        Whether the filter is expected to give 1-NN a significant gain.
    rule : str
        The rule that applies to this table, in plain words.
    confidence : float
        How often that rule was right on data sets that it was not learned from.
    expected_gain : float
        The filter's mean gain in balanced accuracy on the study's problems where that rule applies.
    reason : str
        Why the rule applies, with this table's values, as a clause.
    """

    recommended: bool
    rule: str
    confidence: float
    expected_gain: float
    reason: str


@dataclass(frozen=True, eq=False)
class Recommendations(Mapping[str, Advice]):
    """`Advice` for each filter by name, ordered by how much following it gained in validation.

    Attributes
    ----------
    best : str or None
        The first filter that is recommended.
    summary : str
        The advice in a few sentences: what to do, why, and how reliable that is.
    outside : tuple of str
        A sentence for each way in which the table is unlike those that the rules were learned from.
        If there is any, check the advice with `measure`.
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
        helped = "a nearest-neighbour classifier"
        if self.best:
            advice = self[self.best]
            conclusion = (
                f"Filtering is likely to help {helped}, and the best choice is {self.best}."
            )
        else:
            advice = next(iter(self.values()))
            conclusion = f"No filter is likely to help {helped}."
        reason = f"{advice.reason[0].upper()}{advice.reason[1:]}."
        if self.outside:
            reliability = (
                "Take this only as a hint, because this table is unlike those that the advice was "
                "learned from."
            )
        else:
            reliability = (
                f"On other data sets, this advice was right {advice.confidence:.0%} of the time."
            )
        return f"{conclusion} {reason} {reliability}"

    def to_dict(self) -> dict[str, Any]:
        """JSON values: ``summary``, ``filters`` (name to advice), ``best`` and ``outside``."""
        return {
            "summary": self.summary,
            "best": self.best,
            "outside": list(self.outside),
            "filters": {name: asdict(advice) for name, advice in self.items()},
        }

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

    Only the measures that the rules use are computed, on a sample of at most 10,000 rows. If they
    include an F or L measure, only the 50 largest classes are measured.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n, d)
        The features. It may have nominal columns and missing values.
    y : array-like of shape (n,)
        The labels, of two classes or more.
    study : Study, optional
        Rules of your own, from `run_study` or `Study.load`.
    metric, scale
        The values that you will give the filter. The rules were learned with the defaults.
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
    table = Table.from_input(X, y)
    class_sizes = table.class_sizes
    measures = _measures_needed(study)
    max_classes = DEFAULT_SETTINGS.max_advice_classes
    # A measure that is computed for every pair of classes would be slow with many of them.
    if len(class_sizes) > max_classes and any(CLASSIC.measures[name].by_pairs for name in measures):
        largest = np.argsort(-class_sizes, kind="stable")[:max_classes]
        table = table.training_subset(np.flatnonzero(np.isin(table.labels, largest)))
    measured = profile(
        table,
        None,
        measures=measures,
        metric=metric,
        scale=scale,
        sample=max(DEFAULT_SETTINGS.max_advice_rows, len(class_sizes)),
        random_state=random_state,
        backend=backend,
        verbose=verbose,
    )
    # Compare the whole table with the study's, not the part of it that was measured.
    return advise_from(replace(measured, class_sizes=class_sizes), study=study)


def advise_from(profile: Profile, *, study: Study | None = None) -> Recommendations:
    """Give `advise`'s advice from a classic profile, without measuring again.

    Parameters
    ----------
    profile : Profile
        In the classic convention, with all the measures that the rules use.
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
    predictors = _predictors_used(study)
    values = table_size_values(profile) | predictor_values(profile)
    has_all_predictors = values.keys() >= set(predictors)
    if profile.convention != "classic" or not has_all_predictors:
        needed = ", ".join(_measures_needed(study))
        raise ValueError(
            f"To give advice, the rules need a classic profile that includes {needed}. Call "
            "advise(X, y), which computes what they need."
        )

    # Exactly one rule of each filter applies. The filters that gained most in validation go first.
    advice = {}
    for name in sorted(study.rules, key=lambda name: -study.validation[name]["gain_by_rules"]):
        for rule in study.rules[name]:
            if all(condition.holds(values) for condition in rule.conditions):
                advice[name] = Advice(
                    rule.recommended, str(rule), rule.precision, rule.gain, rule.reason(values)
                )

    outside = []
    for name in [*_SIZE_NAMES, *predictors]:
        low, high = study.ranges[name]
        max_value = high * DEFAULT_SETTINGS.max_row_ratio if name == "rows" else high
        if not low <= values[name] <= max_value:
            outside.append(_describe_out_of_range(name, values[name], low, high))
    return Recommendations(advice, tuple(outside), profile.backend)


def _describe_out_of_range(name: str, value: float, low: float, high: float) -> str:
    """A sentence that compares one of a table's values with its range in the study."""
    if name == EDITING_GAIN:
        observation = f"The gain in the quick trial is {format_points(value)} percentage points"
        study_range = f"{format_points(low)} to {format_points(high)}"
    else:
        observation = f"{_SIZE_NAMES.get(name) or describe_measure(name)} is {value:,.6g}"
        study_range = f"{low:,.4g} to {high:,.4g}"
    return f"{observation}, but in the tables that the advice was learned from it is {study_range}."


def _measures_needed(study: Study) -> list[str]:
    """The measures to compute for a study's rules. N3 also gives the editing gain."""
    return sorted({*_predictors_used(study), "N3"} - {EDITING_GAIN})


def _predictors_used(study: Study) -> list[str]:
    """The measures, and perhaps the editing gain, that any of a study's rules tests."""
    rules = [rule for filter_rules in study.rules.values() for rule in filter_rules]
    return sorted({condition.measure for rule in rules for condition in rule.conditions})
