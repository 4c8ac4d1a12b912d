"""`Model`: predict from a user's table, explain the predictions, and save or load the model.

A prediction takes four steps. The model's columns are picked out of the table, parsed, and checked
against training. Each *member* (an SVM, boosted trees or both) scores the rows. The calibration
blends those scores into probabilities. A threshold or the *goal* (plain or balanced accuracy) then
picks the class.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

from gpucx._utils.text import find_name, quoted, quoted_list
from gpucx.analysis.model import archive, contents, migrations
from gpucx.analysis.model.alignment import expand_to_user_columns, select_model_columns
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.cutoff import Cutoff, Preference, default_positive
from gpucx.analysis.model.drift import ColumnSummary
from gpucx.analysis.model.explanation import column_contributions
from gpucx.analysis.model.fingerprints import Fingerprints
from gpucx.analysis.model.members import Member, SvmMember
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data import TableEncoder
from gpucx.data.derived import Recipe
from gpucx.data.encoder import fitted_schema
from gpucx.data.labels import match_labels
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.values import Conventions
from gpucx.errors import warn_about_data
from gpucx.io.reading import ReadingRecord
from gpucx.svm.model import Machines


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The model that `analyze` or `train` built. It holds no device arrays, so it runs anywhere.

    Attributes
    ----------
    classes : ndarray
        The labels that it can predict.
    target : str or None
        The name of the label column.
    positive, threshold
        With two classes: the positive one, and the probability from which it is predicted.
    positions, width : list of int and int
        Where `columns` stood in the training table, and how many columns that had.
    named : bool
        Whether the training table had column names. If not, columns are matched by position.
    members, calibration
        The SVM, the trees or both, each with a ``name``; and how their scores become probabilities.
    encoder, machines
        The first member's fitted `TableEncoder` for `columns`, and the SVM's arrays or None.
    reading
        The options with which the training file was read, if it was trained from a file.

    Examples
    --------
    >>> from io import BytesIO
    >>> from gpucx.analysis import train
    >>> X = pd.DataFrame({"size": [1, 2, 3, 8, 9, 10]})
    >>> file = BytesIO()
    >>> train(X, list("aaabbb")).model.save(file)
    >>> Model.load(file).predict(pd.DataFrame({"id": [71, 72], "size": [9, 2]})).tolist()
    ['b', 'a']
    """

    members: tuple[Member, ...]
    calibration: Calibration | None  # None in a version 1 model, whose pairwise SVMs vote
    classes: NDArray
    positions: list[int]
    width: int
    named: bool
    target: str | None
    recipes: dict[str, Recipe] = field(default_factory=dict)  # derive columns from text and dates
    preference: Preference | None = None  # the positive class and threshold given in training
    summary: ColumnSummary | None = None  # older files lack this and the fingerprints
    fingerprints: Fingerprints | None = None
    reading: ReadingRecord = field(default_factory=ReadingRecord)
    dates_as_seconds: bool = False  # true of a version 1 model

    @property
    def encoder(self) -> TableEncoder:
        return self.members[0].encoder

    @cached_property
    def schema(self) -> Schema:
        """The types of its columns, and how the training file wrote missing values and numbers."""
        schema = fitted_schema(self.encoder)
        reading = self.reading
        decimal = reading.decimal or reading.proven_decimal or schema.conventions.decimal
        conventions = Conventions(reading.missing, reading.match_case, decimal)
        return replace(schema, conventions=conventions, recipes=self.recipes)

    @property
    def machines(self) -> Machines | None:
        svms = (member for member in self.members if isinstance(member, SvmMember))
        return next((svm.machines for svm in svms), None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it reads."""
        return list(self.schema.inputs)

    @property
    def nominal(self) -> list[bool]:
        """Which of `columns` hold categories."""
        return [bool(categories) for categories in self.categories]

    @property
    def categories(self) -> list[list[str | None]]:
        """The categories that each of `columns` had in training; None stands for a missing cell."""
        known = dict(zip(self.schema.names, self.schema.categories, strict=True))
        return [known.get(name, []) for name in self.columns]

    @property
    def goal(self) -> str:
        """What its decisions aim at: "balanced" accuracy, or plain "accuracy"."""
        return self.calibration.goal if self.calibration else "accuracy"

    @property
    def positive(self) -> Any:
        """The class given in training; else the one called 1, true or yes; else the rarer one."""
        return pd.Series(self.classes).tolist()[self.cutoff.positive] if self.cutoff else None

    @property
    def threshold(self) -> float | None:
        """The threshold that was given in training, or else the best one for the `goal`."""
        return self.cutoff.threshold if self.cutoff else None

    @property
    def cutoff(self) -> Cutoff | None:
        """The index of `positive`, and `threshold`. None unless there are two classes."""
        if self.calibration is None or len(self.classes) != 2:
            return None
        default = Preference(default_positive(self.classes, self.calibration.shares))
        positive, threshold = self.preference or default
        if threshold is None:
            threshold = self.calibration.threshold(positive)
        return Cutoff(positive, threshold)

    @property
    def work_per_row(self) -> float:
        """The cost of predicting one row, in multiply-adds."""
        return sum(member.work_per_row for member in self.members)

    def predict(
        self,
        X: Any,
        *,
        threshold: float | None = None,
        positive: Any = None,
        check: bool = True,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> NDArray:
        """Predict the label of each row. Missing values and unseen categories are allowed.

        The columns of a frame, a dict or a list of dicts are found by name, in any order, and
        others are ignored. Any other table must have all the columns of the training table, in
        their order.

        If the goal is balanced accuracy, each probability is divided by its class's frequency, so a
        rare class may be predicted although it is not the likeliest. With two classes, a
        `threshold` replaces the model's own. It applies to the class `positive`, which defaults to
        the positive class given in training, or else to ``classes[1]``.

        Unless `check` is False, the rows are compared with the training rows. With ten rows or
        more, a column that is wholly empty or has only unseen categories raises ValueError. A
        column that is far outside its training range gives a warning.
        """
        # A version 1 model has no probabilities, so its pairwise SVMs vote.
        if self.calibration is None and threshold is None and self.machines:
            rows = self.encoder.transform(self._parse(select_model_columns(self, X), check))
            return self.classes[self.machines.predict(rows, backend=backend, verbose=verbose)]
        preference = self.preference
        if threshold is not None:
            preference = self._preference_for(threshold, positive)
        probabilities = self._probabilities(select_model_columns(self, X), check, backend, verbose)
        return self.classes[self._require_calibration().decide(probabilities, preference)]

    def predict_proba(
        self, X: Any, *, check: bool = True, backend: BackendLike = "auto", verbose: bool = False
    ) -> Floats:
        """The calibrated probability of each class, in the order of `classes`, for each row."""
        return self._probabilities(select_model_columns(self, X), check, backend, verbose)

    def decide(self, probabilities: Floats) -> Indices:
        """For each row of probabilities, the index in `classes` that `predict` would choose."""
        return self._require_calibration().decide(probabilities, self.preference)

    def explain(
        self,
        X: Any,
        *,
        member: str | None = None,
        check: bool = True,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        """How much each value contributes to its row's predicted class, as a frame like X.

        Contributions are in log-odds. They are relative to a baseline row, which has the medians
        and commonest categories of the likeliest other class. A row's contributions add up to its
        log-odds minus the baseline's. Columns that the model does not read get 0. With `member`,
        "svm" or "trees", only that member's term in the blend is explained.

        This costs about two predictions for each of the model's columns.
        """
        frame = select_model_columns(self, X)
        table = self._parse(frame, check)
        if member is not None:
            member = find_name(member, [known.name for known in self.members], "member")

        # Columns that are derived from one of the user's columns are explained as one group. So are
        # a vector's components, which then share its contribution equally.
        input_of_column = self.schema.input_indices  # an *input* is one of the user's columns
        group_keys = input_of_column[self.schema.vector_starts]  # one for all of a vector's columns
        _, column_groups = np.unique(group_keys, return_inverse=True)
        _, first_column_of_input = np.unique(input_of_column, return_index=True)
        group_of_input = column_groups[first_column_of_input]

        def job(chosen: Backend) -> Floats:
            return self.group_contributions(table.to_backend(chosen), column_groups, member)

        n_groups = column_groups.max() + 1
        work = 2 * n_groups * len(table) * self.work_per_row
        by_group = run_on(backend, job, work=work, verbose=verbose)
        by_input = (by_group / np.bincount(group_of_input))[:, group_of_input]
        return expand_to_user_columns(self, pd.DataFrame(by_input, frame.index, self.columns), X)

    def group_contributions(
        self, table: Table, column_groups: Indices, only: str | None = None
    ) -> Floats:
        """How much each group of columns adds to the log-odds of each row's predicted class.

        `column_groups` numbers each column's group. `only` names a member, to explain it alone.
        """
        calibration = self._require_calibration()
        table = table.recode_categories(fitted_schema(self.encoder))

        def logits(rows: Table) -> Floats:
            rows = rows.to_backend(table.backend)
            zeros = np.zeros((len(rows), len(self.classes)))
            scores = [
                member.scores(rows) if only in (None, member.name) else zeros
                for member in self.members
            ]
            return calibration.logits(scores)

        probabilities = calibration.probabilities([member.scores(table) for member in self.members])
        predicted = self.decide(probabilities)
        # Each row is compared with a typical row of its likeliest other class.
        probabilities[np.arange(len(table)), predicted] = -1
        runners_up = probabilities.argmax(axis=1)
        baselines = self._typical_rows()
        return column_contributions(logits, table, baselines, runners_up, predicted, column_groups)

    def trained_on(self, X: Any) -> Flags:
        """Mark the rows that the model was trained on, going by their values in `columns`.

        If the columns have few possible values, new rows often equal training rows by coincidence.
        No row is then marked unless more match than that explains. A model from an older file
        without fingerprints marks none.
        """
        table = self._parse(select_model_columns(self, X), check=False)
        if self.fingerprints is None:
            return np.zeros(len(table), bool)
        return self.fingerprints.recognise(table)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Balanced or plain accuracy, whichever is its `goal`."""
        truth = match_labels(np.asarray(y), self.classes)[0]
        predicted = match_labels(self.predict(X), self.classes)[0]
        measure = balanced_accuracy_score if self.goal == "balanced" else accuracy_score
        return float(measure(truth, predicted, sample_weight=sample_weight))

    # The next four are what scikit-learn's inspection tools and scorers ask of a classifier.

    @property
    def classes_(self) -> NDArray:
        """scikit-learn's name for `classes`."""
        return self.classes

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Always raises TypeError: a model is trained once, by `analyze` or `train`."""
        raise TypeError("A Model is already trained. Use gpucx.analysis.train for a new one.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        inputs = InputTags(allow_nan=True, categorical=True, string=True)
        target = TargetTags(required=True)
        return Tags("classifier", target, classifier_tags=ClassifierTags(), input_tags=inputs)

    def unseen(self, X: Any) -> dict[str, float]:
        """For each nominal column with unseen categories, the fraction of rows that have one."""
        return self.schema.unseen_category_shares(select_model_columns(self, X))

    def save(self, file: archive.File) -> None:
        """Write the model to a path, atomically, or to a binary file. No pickle is involved."""
        archive.write(file, *contents.serialize(self))

    @classmethod
    def load(cls, file: archive.File) -> Self:
        """Read what `save` wrote. Raises ValueError if it is damaged or from a newer gpucx."""
        with archive.read(file) as saved:
            return cls(**contents.deserialize(*migrations.migrate(*saved)))

    def _preference_for(self, threshold: float, positive: Any) -> Preference | None:
        """Validate `predict`'s threshold, and warn if it may be meant for the other class."""
        was_chosen = positive is not None or self.preference is not None
        if positive is None:
            positive = self.classes[self.preference.positive if self.preference else -1]
        preference = Preference.from_arguments(self.classes, positive, threshold)
        # With no choice made, the threshold is for `classes[1]`, as in scikit-learn.
        if not was_chosen and self.cutoff and self.cutoff.positive != 1:
            warn_about_data(
                f"This threshold is for {quoted(positive)}, but the model's own is for "
                f"{quoted(self.positive)}. Say which you mean with positive=.",
                stacklevel=3,
            )
        return preference

    def _require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise ValueError(
                "This model was saved by an early gpucx, and has no probabilities. Train it again."
            )
        return self.calibration

    def _parse(self, frame: pd.DataFrame, check: bool) -> Table:
        """Convert a frame of the model's columns, and optionally check it for drift."""
        table = Table.unlabelled(frame, self.schema)
        if check and self.summary:
            errors, warnings = self.summary.check_drift(table, frame)
            if errors:
                advice = "To predict anyway, pass check=False (--no-check)."
                raise ValueError(" ".join([*errors, advice]))
            for warning in warnings:
                warn_about_data(warning, stacklevel=4)
        return table

    def _probabilities(
        self, frame: pd.DataFrame, check: bool, backend: BackendLike, verbose: bool
    ) -> Floats:
        calibration = self._require_calibration()
        table = self._parse(frame, check)

        def job(chosen: Backend) -> Floats:
            scores = [member.scores(table.to_backend(chosen)) for member in self.members]
            return calibration.probabilities(scores)

        return run_on(backend, job, work=len(table) * self.work_per_row, verbose=verbose)

    def _typical_rows(self) -> Floats:
        """A baseline row for each class, for `explain`."""
        if self.summary:
            return self.summary.typical
        # For an older file, the most neutral row has missing numbers and unseen categories.
        neutral = [len(categories) or np.nan for categories in self.schema.categories]
        return np.array([neutral] * len(self.classes), np.float64)

    def __repr__(self) -> str:
        classes = quoted_list(self.classes.tolist())
        return f"Model(columns: {quoted_list(self.columns)}; classes: {classes})"
