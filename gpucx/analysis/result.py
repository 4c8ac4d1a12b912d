"""The result of an analysis, and its text, JSON and HTML forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpucx import pages
from gpucx._utils.json_values import json_safe
from gpucx._utils.text import printable
from gpucx.analysis import wording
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
    chosen_trial,
)
from gpucx.analysis.importance import Importance
from gpucx.analysis.model import Model
from gpucx.analysis.settings import AnalysisSettings
from gpucx.analysis.summary import summarize
from gpucx.auditing import Audit
from gpucx.auditing.wording import CAVEAT
from gpucx.complexity import Profile
from gpucx.complexity.reference import reference_sets
from gpucx.efficacy import Recommendations
from gpucx.pages.overview import Overview

_TEMPLATE = "analysis/report.html.jinja"
_MAX_MISTAKES_LISTED = 10


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` or `train` found.

    Printing it gives a short summary. A notebook shows the full report.

    Attributes
    ----------
    goal : str
        "balanced" or "accuracy".
    data : Data
        ``rows``, ``columns``, ``training_rows``, ``test_rows``, ``classes``, the ``method`` of
        testing, the classes' ``overlap``, and ``calendar``: the date column behind `latest`.
    complexity : Profile
        The classic measures of the training rows.
    advice : Recommendations
        Whether each filter is expected to help.
    audit : Audit
        The audit of the training rows, indexed by their positions in X.
    validation : list of Trial
        The validation ``accuracy``, ``balanced_accuracy``, ``auc``, ``log_loss`` and ``brier``
        score of a quick fit: first plain, then with the ``filter``, then with ``selection``.
    filter : Filtering
        Its ``name``, whether it was ``used`` and the ``reason``, how many rows it ``audited``,
        ``flagged`` and ``removed``, whether it was ``conclusive``, and the worst ``suspects``.
    duplicates : Repeats
        How many training ``rows`` duplicate another, how many are in ``conflicts`` over the
        label, the ``worst_conflicts``, and how many were ``set_aside`` to prevent a leak.
    subjects : Subjects or None
        Inferred groups of rows, such as one patient's: the ``evidence``, the ``columns`` or
        ``classes`` that show it, how many ``groups`` and ``rows``, and the scores on further rows
        of groups ``seen`` in training.
    features : Selection
        Whether selection was ``used`` and the ``reason``, the ``selected`` columns, and every
        column's ``relevance``, the ``clusters`` and the ``redundant`` columns; on a wide table the
        selection's ``stability``; and the ``giveaways``, which alone predict the label almost
        perfectly.
    models : list of MemberScores
        For the SVM and the trees, if tried: the ``name``, the ``weight`` in the blend (0 if it was
        dropped), the ``training_rows``, and its validation scores alone.
    svm : dict or None
        The learned ``C``, ``d``, ``r`` and ``sigma``, and the count of ``support_vectors``. None
        with ``model="trees"``.
    test : Scores or None
        ``balanced_accuracy`` with its ``interval``, ``accuracy``, their baselines, each class's
        ``recall`` and ``precision``, the ``auc``, the ``confusion`` matrix, the ``curves``, and
        for two classes a table of ``thresholds``.
    latest : Scores or None
        The same scores on the latest rows, for a model trained on earlier ones. Only if X has
        dates, and `groups`, `time` and `test` were not given.
    stages : list of Stage
        The ``name``, ``seconds``, ``host_seconds`` and ``backend`` of each stage.
    notes : list of str
        Cautions and remarks about this table.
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
    _settings: AnalysisSettings
    _column_notes: list[str]  # the notes on which columns are learned from, and how
    _routine_notes: list[str]  # the notes that the summary leaves out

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
        """All the findings, in plain sentences."""
        sentences = [*self._performance(), *self._leak_cautions()]
        if self.model.cutoff:
            sentences.append(wording.decision_rule(self.model))
        sentences += wording.members(self.models, self.goal)
        sentences += [self._overlap(), self.filter.reason]
        if self.filter.flagged:
            sentences.append(CAVEAT)
        sentences.append(self.features.reason)
        if self.features.stability:
            sentences.append(wording.selection_stability(self.features.stability, self._settings))
        return sentences

    def _performance(self) -> list[str]:
        """Sentences on the test scores, or on why there are none."""
        if self.test and self.data.method:
            return wording.performance(self.test, self.goal, self.data.method)
        return [wording.untested(self.data)]

    def _leak_cautions(self) -> list[str]:
        """Reasons why the score may not hold on the rows that the user will predict."""
        cautions = []
        if self.subjects:
            cautions += wording.inferred_groups(self.subjects, self.goal, is_tested=bool(self.test))
        if self.latest:
            cautions.append(
                wording.score_on_latest_rows(self.latest, self.data.calendar, self.goal)
            )
        if self.features.giveaways:
            cautions.append(wording.giveaways(self.features.giveaways))
        return cautions

    def _overlap(self) -> str:
        """A sentence on how much the classes overlap."""
        scores = self.test or chosen_trial(self.validation)
        balanced_error = 1 - scores.balanced_accuracy if scores else None
        return wording.class_overlap(self.data, balanced_error, self._settings)

    def to_dict(self) -> dict[str, Any]:
        """All but `model` and `audit`, as strict JSON values. An infinite measure is None."""
        fields = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        del fields["model"], fields["audit"]
        fields |= {"complexity": dict(self.complexity), "advice": self.advice.to_dict()}
        fields |= {"positive": self.model.positive, "threshold": self.model.threshold}
        return json_safe({"backend": self.backend, "verdict": self.verdict} | fields)

    def to_html(self, title: str = "Analysis", *, notes: Sequence[str] = ()) -> str:
        """The report, as one self-contained page. Needs the ``report`` extra.

        `notes` are sentences on where the table came from, to show with what was read.
        """
        return pages.render(_TEMPLATE, title, self._page_values(notes))

    def _repr_html_(self) -> str | None:
        return pages.fragment(_TEMPLATE, "Analysis", self._page_values(()))

    def _page_values(self, notes: Sequence[str]) -> dict[str, Any]:
        """The variables of the HTML template."""
        return vars(self) | {
            "overview": self._overview,
            "exhibits": self.audit._exhibits,
            "reading_notes": notes,
            "importance": self.importance,
            "verdict": self.verdict,
            "columns_checked": self.data.training_rows >= self._settings.min_column_check_rows,
            "measure_name": wording.MEASURE_NAMES[self.goal],
            "mistakes": self.test.commonest_mistakes(_MAX_MISTAKES_LISTED) if self.test else [],
            "n_references": len(reference_sets()),
        }

    def __repr__(self) -> str:
        lines = []
        for heading, sentences in summarize(self, "python").items():
            lines += [heading, *(f"  {printable(sentence)}" for sentence in sentences)]
        return "\n".join([*lines, "  For every finding, see .verdict, .notes or .to_html()."])
