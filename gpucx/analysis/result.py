"""The result of an analysis."""

from dataclasses import dataclass
from typing import Any

from gpucx.analysis import report, wording
from gpucx.analysis.findings import (
    Data,
    Filtering,
    Scores,
    Selection,
    Stage,
    Trial,
    leading_backend,
)
from gpucx.analysis.model import Model
from gpucx.complexity import Profile
from gpucx.data.plain import plain
from gpucx.efficacy import Recommendations


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` or `train` found. A notebook shows it as the report.

    Attributes
    ----------
    data : Data
        ``rows``, ``columns``, ``training_rows``, ``test_rows`` and ``classes``.
    complexity : Profile
        The classic measures of the training rows.
    advice : Recommendations
        Whether each filter is expected to help.
    validation : list of Trial
        Validation ``accuracy`` with and without the ``filter`` and ``selection``.
    filter : Filtering
        Its ``name``, whether it was ``used`` and the ``reason``, how many rows it ``flagged`` and
        ``removed``, and the worst ``suspects``.
    features : Selection
        Whether selection was ``used`` and the ``reason``, the ``selected`` columns, and every
        column's ``relevance`` and the ``clusters``.
    svm : dict
        The learned ``C``, ``d``, ``r`` and ``sigma``, and the count of ``support_vectors``.
    test : Scores or None
        ``accuracy``, ``balanced_accuracy``, the ``baseline`` and the ``confusion`` matrix.
    stages : list of Stage
        The ``name``, ``seconds`` and ``backend`` of each stage.
    notes : list of str
        Cautions about this table.
    model : Model
        Predicts new rows, and can be saved.

    Examples
    --------
    >>> from gpucx import analyze
    >>> analysis = analyze([[x] for x in range(40)], [x < 20 for x in range(40)])
    >>> analysis.to_dict()["features"]["selected"]
    ['x0']
    """

    data: Data
    complexity: Profile
    advice: Recommendations
    validation: list[Trial]
    filter: Filtering
    features: Selection
    svm: dict[str, float]
    test: Scores | None
    stages: list[Stage]
    notes: list[str]
    model: Model

    @property
    def backend(self) -> str:
        """Where the heavy work ran."""
        return leading_backend(stage.backend for stage in self.stages)

    @property
    def verdict(self) -> list[str]:
        """The findings in plain sentences."""
        return [
            wording.performance(self.data, self.test),
            wording.difficulty(self.complexity["N3"]),
            self.filter.reason,
            self.features.reason,
        ]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model, as strict JSON values. An infinite measure is None."""
        found = vars(self) | {"complexity": dict(self.complexity), "advice": dict(self.advice)}
        del found["model"]
        return plain({"backend": self.backend, "verdict": self.verdict} | found)

    def to_html(self, title: str = "Analysis") -> str:
        """The report, as one self-contained page. Needs the ``report`` extra."""
        return report.render(self, title, whole_page=True)

    def _repr_html_(self) -> str | None:
        try:
            return report.render(self, "Analysis", whole_page=False)
        except ModuleNotFoundError:
            return None  # the notebook then shows the text

    def __repr__(self) -> str:
        return "\n".join([*self.verdict, *self.notes])
