"""A trained model that predicts from a user's table, and can be saved."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

from gpucx._utils.text import find_name, quoted, quoted_list
from gpucx.analysis.model import archive, contents, explanation, migrations
from gpucx.analysis.model.alignment import in_given_columns, needed_columns
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.cutoff import Cutoff, Preference, usual_positive
from gpucx.analysis.model.drift import ColumnSummary
from gpucx.analysis.model.fingerprints import Fingerprints
from gpucx.analysis.model.members import Member, SvmMember
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Flags, Floats, Indices
from gpucx.data import TableEncoder
from gpucx.data.derived import Recipe
from gpucx.data.encoder import schema_of
from gpucx.data.labels import codes_among
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.values import Conventions
from gpucx.errors import warn_about_data
from gpucx.io.reading import Reading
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
        Of two classes: the one that is sought, and the probability from which it is predicted.
    positions, width : list of int and int
        Where `columns` stood in the training table, and how many columns that had.
    named : bool
        Whether the training table had column names. If not, columns are matched by position.
    members, calibration
        The SVM, the boosted trees or both, each with its ``name``; and their map to probabilities.
    encoder, machines
        The first member's fitted `TableEncoder` for `columns`, and the SVM's arrays or None.
    reading
        How the training file was read, if it was one.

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
    calibration: Calibration | None  # without one, the SVM's machines vote
    classes: NDArray
    positions: list[int]
    width: int
    named: bool
    target: str | None
    recipes: dict[str, Recipe] = field(default_factory=dict)  # for its text and dates
    preference: Preference | None = None
    summary: ColumnSummary | None = None
    fingerprints: Fingerprints | None = None
    reading: Reading = field(default_factory=Reading)
    dates_as_seconds: bool = False  # see `migrations`

    @property
    def encoder(self) -> TableEncoder:
        return self.members[0].encoder

    @cached_property
    def schema(self) -> Schema:
        """Of `columns`, with what their cells meant in the training file."""
        schema, reading = schema_of(self.encoder), self.reading
        decimal = reading.decimal or reading.proven_decimal or schema.conventions.decimal
        conventions = Conventions(reading.missing, reading.match_case, decimal)
        return replace(schema, conventions=conventions, recipes=self.recipes)

    @property
    def machines(self) -> Machines | None:
        return next((one.machines for one in self.members if isinstance(one, SvmMember)), None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it reads."""
        return list(self.schema.inputs)

    @property
    def nominal(self) -> list[bool]:
        """Which of `columns` hold categories."""
        return [bool(levels) for levels in self.categories]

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
        """The class that was named, or is called 1, true or yes, or is the rarer of two."""
        return pd.Series(self.classes).tolist()[self.cutoff.positive] if self.cutoff else None

    @property
    def threshold(self) -> float | None:
        """The one that was given in training, or else the one that suits the `goal`."""
        return self.cutoff.threshold if self.cutoff else None

    @property
    def cutoff(self) -> Cutoff | None:
        """`positive` and `threshold`, or None unless there are two classes."""
        if self.calibration is None or len(self.classes) != 2:
            return None
        usual = usual_positive(self.classes, self.calibration.shares)
        positive, threshold = self.preference or (usual, None)
        return Cutoff(
            positive, self.calibration.threshold(positive) if threshold is None else threshold
        )

    @property
    def work(self) -> float:
        """For one row, as `backends.effort` counts."""
        return sum(member.work for member in self.members)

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
        """The label of each row. Missing cells and unseen categories are welcome.

        The columns of a frame, a dict or a list of dicts are found by name, in any order, and
        others are ignored. Any other table must have all the columns of the training table, in
        their order.

        For the goal of balanced accuracy, a rare class is predicted where it is likelier than
        usual, so that need not be the likeliest class. With two classes, a `threshold` takes the
        place of the model's own. It is for the class `positive`, or the one that training named, or
        else ``classes[1]``.

        The rows are compared with those of training, unless `check` is False. Of ten rows or more,
        a column that is wholly empty or wholly unknown raises ValueError. A column that is far
        outside its range gives a warning.
        """
        if self.calibration is None and threshold is None and self.machines:
            rows = self.encoder.transform(self._table(needed_columns(self, X), check))
            return self.classes[self.machines.predict(rows, backend=backend, verbose=verbose)]
        preference = self.preference if threshold is None else self._given(threshold, positive)
        probabilities = self._probabilities(needed_columns(self, X), check, backend, verbose)
        return self.classes[self._calibrated().decide(probabilities, preference)]

    def predict_proba(
        self, X: Any, *, check: bool = True, backend: BackendLike = "auto", verbose: bool = False
    ) -> Floats:
        """The calibrated probability of each class, in the order of `classes`, for each row."""
        return self._probabilities(needed_columns(self, X), check, backend, verbose)

    def decide(self, probabilities: Floats) -> Indices:
        """The index in `classes` of what `predict` makes of these probabilities."""
        return self._calibrated().decide(probabilities, self.preference)

    def explain(
        self,
        X: Any,
        *,
        member: str | None = None,
        check: bool = True,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        """How far each cell pushes its row towards the predicted class, as a frame like X.

        A push is in log-odds, against a typical row of the next likeliest class: one of medians and
        commonest categories. A row's pushes add up to its log-odds less that row's. Columns that it
        does not read have 0. `member`, "svm" or "trees", explains only that one's part of a blend.

        It takes two predictions for each of the model's columns.
        """
        frame = needed_columns(self, X)
        table = self._table(frame, check)
        if member is not None:
            member = find_name(member, [one.name for one in self.members], "member")

        # A vector's components move together, and then share their push.
        inputs = self.schema.input_of
        players = np.unique(inputs[self.schema.leaders], return_inverse=True)[1]
        of_input = players[np.unique(inputs, return_index=True)[1]]

        def job(chosen: Backend) -> Floats:
            return self.pushes(table.on(chosen), players, member)

        work = 2 * (players.max() + 1) * len(table) * self.work
        pushes = run_on(backend, job, work=work, verbose=verbose)
        pushes = (pushes / np.bincount(of_input))[:, of_input]
        return in_given_columns(self, pd.DataFrame(pushes, frame.index, self.columns), X)

    def pushes(self, table: Table, players: Indices, member: str | None = None) -> Floats:
        """`explain` for a table of its own columns; see `explanation.pushes`."""
        calibration, table = self._calibrated(), table.recoded(schema_of(self.encoder))
        silent = [one.name for one in self.members if member not in (None, one.name)]

        def logits(rows: Table) -> Floats:
            rows, nothing = rows.on(table.backend), np.zeros((len(rows), len(self.classes)))
            scores = [nothing if one.name in silent else one.scores(rows) for one in self.members]
            return calibration.logits(scores)

        probabilities = calibration.probabilities([one.scores(table) for one in self.members])
        classes = self.decide(probabilities)
        probabilities[np.arange(len(table)), classes] = -1
        rivals = probabilities.argmax(axis=1)
        return explanation.pushes(logits, table, self._typical_rows(), rivals, classes, players)

    def trained_on(self, X: Any) -> Flags:
        """Which rows it learned from, going by their cells in `columns`.

        Where equal rows are natural, none is marked unless more match than new rows would. A model
        from a release that kept no fingerprints marks none.
        """
        table = self._table(needed_columns(self, X), check=False)
        if self.fingerprints is None:
            return np.zeros(len(table), bool)
        return self.fingerprints.recognise(table)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Balanced or plain accuracy, whichever is its `goal`."""
        truth = codes_among(np.asarray(y), self.classes)[0]
        predicted = codes_among(self.predict(X), self.classes)[0]
        measure = balanced_accuracy_score if self.goal == "balanced" else accuracy_score
        return float(measure(truth, predicted, sample_weight=sample_weight))

    # What scikit-learn's inspection tools and scorers ask of a fitted classifier.

    @property
    def classes_(self) -> NDArray:
        """scikit-learn's name for `classes`."""
        return self.classes

    def fit(self, X: Any, y: Any) -> NoReturn:
        """Always raises TypeError: a model is trained once, by `analyze` or `train`."""
        raise TypeError("A Model is already trained. gpucx.analysis.train makes another.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        inputs = InputTags(allow_nan=True, categorical=True, string=True)
        target = TargetTags(required=True)
        return Tags("classifier", target, classifier_tags=ClassifierTags(), input_tags=inputs)

    def unseen(self, X: Any) -> dict[str, float]:
        """For each nominal column with categories that training did not have, their share."""
        return self.schema.unseen(needed_columns(self, X))

    def save(self, file: archive.File) -> None:
        """Write the model to a path, atomically, or to a binary file. No pickle is involved."""
        archive.write(file, *contents.of(self))

    @classmethod
    def load(cls, file: archive.File) -> Self:
        """Read what `save` wrote. Raises ValueError if it is damaged or from a newer gpucx."""
        with archive.reading(file) as saved:
            return cls(**contents.model_fields(*migrations.migrated(*saved)))

    def _given(self, threshold: float, positive: Any) -> Preference | None:
        is_named = positive is not None or self.preference is not None
        if positive is None:
            positive = self.classes[self.preference.positive if self.preference else -1]
        given = Preference.of(self.classes, positive, threshold)
        if not is_named and self.cutoff and self.cutoff.positive != 1:
            warn_about_data(
                f"This threshold is for {quoted(positive)}, but the model's own is for "
                f"{quoted(self.positive)}. Say which you mean with positive=.",
                stacklevel=3,
            )
        return given

    def _calibrated(self) -> Calibration:
        if self.calibration is None:
            raise ValueError("This model is from before gpucx had probabilities. Train it again.")
        return self.calibration

    def _table(self, frame: pd.DataFrame, check: bool) -> Table:
        table = Table.unlabelled(frame, self.schema)
        if check and self.summary:
            faults, warnings = self.summary.drift(table, frame)
            if faults:
                cure = "If that is right, predict with check=False (--no-check)."
                raise ValueError(" ".join([*faults, cure]))
            for warning in warnings:
                warn_about_data(warning, stacklevel=4)
        return table

    def _probabilities(
        self, frame: pd.DataFrame, check: bool, backend: BackendLike, verbose: bool
    ) -> Floats:
        calibration = self._calibrated()
        table = self._table(frame, check)

        def job(chosen: Backend) -> Floats:
            return calibration.probabilities([one.scores(table.on(chosen)) for one in self.members])

        return run_on(backend, job, work=len(table) * self.work, verbose=verbose)

    def _typical_rows(self) -> Floats:
        """Without a summary, missing numbers and unseen categories are the most neutral cells."""
        if self.summary:
            return self.summary.typical
        neutral = [len(levels) or np.nan for levels in self.schema.categories]
        return np.array([neutral] * len(self.classes), np.float64)

    def __repr__(self) -> str:
        classes = quoted_list(self.classes.tolist())
        return f"Model(columns: {quoted_list(self.columns)}; classes: {classes})"
