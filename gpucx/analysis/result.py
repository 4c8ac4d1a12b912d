"""The result of an analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpucx import pages
from gpucx._utils.json_values import json_safe
from gpucx.analysis import wording
from gpucx.analysis.columns import LEAST_ROWS
from gpucx.analysis.findings import (
    Data,
    Filtering,
    MemberScores,
    Repeats,
    Scores,
    Selection,
    Stage,
    Subjects,
    Trial,
)
from gpucx.analysis.importance import Importance
from gpucx.analysis.model import Model
from gpucx.auditing import Audit
from gpucx.auditing.wording import CAVEAT
from gpucx.complexity import Profile
from gpucx.complexity.reference import reference_sets
from gpucx.efficacy import Recommendations
from gpucx.pages.overview import Overview

_TEMPLATE = "analysis/report.html.jinja"
_MOST_MISTAKES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` or `train` found. A notebook shows it as the report.

    Attributes
    ----------
    goal : str
        "balanced" or "accuracy".
    data : Data
        ``rows``, ``columns``, ``training_rows``, ``test_rows``, ``classes``, the ``method`` of
        testing, the classes' ``overlap``, and the date column, or ``calendar``, of `latest`.
    complexity : Profile
        The classic measures of the training rows.
    advice : Recommendations
        Whether each filter is expected to help.
    audit : Audit
        Of every training row. Its rows go by their positions in X.
    validation : list of Trial
        A pilot's validation ``accuracy``, ``balanced_accuracy``, ``auc``, ``log_loss`` and
        ``brier`` score: as it is, then with the ``filter``, then with ``selection``.
    filter : Filtering
        Its ``name``, whether it was ``used`` and the ``reason``, how many rows it ``audited``,
        ``flagged`` and ``removed``, whether it was ``conclusive``, and the worst ``suspects``.
    duplicates : Repeats
        How many training ``rows`` repeat another's cells, how many are in ``conflicts`` over the
        label, the ``worst_conflicts``, and how many were ``set_aside`` to prevent a leak.
    subjects : Subjects or None
        Rows that evidently belong together: the ``evidence``, the ``columns`` or ``classes`` that
        show it, how many ``groups`` and ``rows``, and the scores on ``seen`` subjects.
    features : Selection
        Whether selection was ``used`` and the ``reason``, the ``selected`` columns, and every
        column's ``relevance``, the ``clusters`` and the ``redundant`` columns; on a wide table the
        selection's ``stability``; and the ``giveaways``, which alone all but tell the label.
    models : list of MemberScores
        The ``name`` of each member that was tried, its ``weight`` in the blend, which is 0 if it
        was dropped, its ``training_rows``, and the same validation scores for it alone.
    svm : dict or None
        The learned ``C``, ``d``, ``r`` and ``sigma``, and the count of ``support_vectors``. None
        with ``model="trees"``.
    test : Scores or None
        ``balanced_accuracy`` with its ``interval``, ``accuracy``, their baselines, each class's
        ``recall`` and ``precision``, the ``auc``, the ``confusion`` matrix, the ``curves``, and
        for two classes a table of ``thresholds``.
    latest : Scores or None
        The same for a model of the earlier rows on the latest, if X has dates and no split was
        named.
    stages : list of Stage
        The ``name``, ``seconds``, ``host_seconds`` and ``backend`` of each stage.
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

    goal: str
    data: Data
    complexity: Profile
    advice: Recommendations
    audit: Audit
    validation: list[Trial]
    filter: Filtering
    duplicates: Repeats
    subjects: Subjects | None
    features: Selection
    models: list[MemberScores]
    svm: dict[str, float] | None
    test: Scores | None
    latest: Scores | None
    stages: list[Stage]
    notes: list[str]
    model: Model
    _overview: Overview
    _importance: Importance

    @property
    def importance(self) -> dict[str, float]:
        """Each column's share of what the model relies on, highest first. See `Model.explain`."""
        return self._importance.shares

    @property
    def backend(self) -> str:
        """Where the heavy work ran."""
        return self.stages[0].backend

    @property
    def verdict(self) -> list[str]:
        """The findings in plain sentences."""
        test, features = self.test, self.features
        said = [wording.untested(self.data)]
        if test and self.data.method:
            said = wording.performance(test, self.goal, self.data.method)
        if self.subjects:
            said += wording.subjects(self.subjects, self.goal, tested=bool(test))
        if self.model.cutoff:
            said.append(wording.decision(self.model))
        if self.latest:
            said.append(wording.drift(self.latest, self.data.calendar, self.goal))
        if features.giveaways:
            said.append(wording.giveaway(features.giveaways))
        said += wording.members(self.models, self.goal)
        said += [wording.difficulty(self.data, self._balanced_error()), self.filter.reason]
        said += [CAVEAT, features.reason] if self.filter.flagged else [features.reason]
        return said + ([wording.steadiness(features.stability)] if features.stability else [])

    def _balanced_error(self) -> float | None:
        scores = self.test or next((trial for trial in self.validation if trial.chosen), None)
        return 1 - scores.balanced_accuracy if scores else None

    def to_dict(self) -> dict[str, Any]:
        """All but `model` and `audit`, as strict JSON values. An infinite measure is None."""
        found = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        found |= {"complexity": dict(self.complexity), "advice": self.advice.to_dict()}
        del found["model"], found["audit"]
        found |= {"positive": self.model.positive, "threshold": self.model.threshold}
        return json_safe({"backend": self.backend, "verdict": self.verdict} | found)

    def to_html(self, title: str = "Analysis", *, notes: Sequence[str] = ()) -> str:
        """The report, as one self-contained page. Needs the ``report`` extra.

        `notes` are sentences on where the table came from, to show with what was read.
        """
        return pages.render(_TEMPLATE, title, self._page_values(notes))

    def _repr_html_(self) -> str | None:
        return pages.fragment(_TEMPLATE, "Analysis", self._page_values(()))

    def _page_values(self, notes: Sequence[str]) -> dict[str, Any]:
        return vars(self) | {
            "overview": self._overview,
            "exhibits": self.audit._exhibits,
            "reading": notes,
            "importance": self.importance,
            "verdict": self.verdict,
            "columns_checked": self.data.training_rows >= LEAST_ROWS,
            "aim": wording.MEASURES[self.goal],
            "mistakes": self.test.mistakes(_MOST_MISTAKES) if self.test else [],
            "references": len(reference_sets()),
        }

    def __repr__(self) -> str:
        return "\n".join([*self.verdict, *self.notes])
