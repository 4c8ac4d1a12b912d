"""A trained model that predicts from a user's table, and can be saved."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpucx.analysis.model import archive, migrations
from gpucx.analysis.model.alignment import needed_columns
from gpucx.analysis.model.calibration import Calibration
from gpucx.analysis.model.members import MEMBERS, Member, SvmMember
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.protocol import Floats, Indices
from gpucx.data import TableEncoder
from gpucx.data.encoder import schema_of
from gpucx.data.labels import labels_from_json, to_json
from gpucx.data.plain import plain
from gpucx.data.schema import Schema
from gpucx.data.table import Table
from gpucx.data.text import listing
from gpucx.data.validation import check_count
from gpucx.data.values import Conventions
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
    >>> import pandas as pd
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
        return replace(schema, conventions=conventions)

    @property
    def machines(self) -> Machines | None:
        return next((one.machines for one in self.members if isinstance(one, SvmMember)), None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that it reads."""
        return self.encoder.feature_names_in_.tolist()

    @property
    def nominal(self) -> list[bool]:
        """Which of `columns` hold categories."""
        return self.encoder.nominal_.tolist()

    @property
    def categories(self) -> list[list[str | None]]:
        """The categories that each of `columns` had in training; None stands for a missing cell."""
        return self.encoder.categories_

    @property
    def goal(self) -> str:
        """What its decisions aim at: "balanced" accuracy, or plain "accuracy"."""
        return self.calibration.goal if self.calibration else "accuracy"

    def predict(
        self,
        X: Any,
        *,
        threshold: float | None = None,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> NDArray:
        """The label of each row. Missing cells and unseen categories are welcome.

        The columns of a frame, a dict or a list of dicts are found by name, in any order, and
        others are ignored. Any other table must have all the training table's, in their order.

        For the goal of balanced accuracy, a rare class is predicted where it is likelier than
        usual, so that need not be the likeliest class. With two classes, a `threshold` instead
        predicts ``classes[1]`` where its probability is at least that.
        """
        if self.calibration is None and threshold is None and self.machines:
            rows = self.encoder.transform(Table.unlabelled(needed_columns(self, X), self.schema))
            return self.classes[self.machines.predict(rows, backend=backend, verbose=verbose)]
        self.check_threshold(threshold)
        probabilities = self.predict_proba(X, backend=backend, verbose=verbose)
        return self.classes[self.decide(probabilities, threshold)]

    def predict_proba(
        self, X: Any, *, backend: BackendLike = "auto", verbose: bool = False
    ) -> Floats:
        """The calibrated probability of each class, in the order of `classes`, for each row."""
        calibration = self._calibrated()
        table = Table.unlabelled(needed_columns(self, X), self.schema)

        def job(chosen: Backend) -> Floats:
            return calibration.probabilities([one.scores(table.on(chosen)) for one in self.members])

        work = len(table) * sum(member.work for member in self.members)
        return run_on(backend, job, work=work, verbose=verbose)

    def decide(
        self, probabilities: Floats, threshold: float | None = None, positive: int = 1
    ) -> Indices:
        """The place in `classes` of what `predict` makes of these probabilities."""
        if threshold is None:
            return self._calibrated().decide(probabilities)
        return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)

    def check_threshold(self, threshold: Any) -> None:
        """Raise ValueError unless `predict` can take this threshold."""
        if threshold is not None and len(self.classes) != 2:
            raise ValueError(f"A threshold needs two classes, but there are {len(self.classes)}.")
        if threshold is not None and not (
            isinstance(threshold, Real) and 0 <= float(threshold) <= 1
        ):
            raise ValueError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")

    def unseen(self, X: Any) -> dict[str, float]:
        """For each nominal column with categories that training did not have, their share."""
        return self.schema.unseen(needed_columns(self, X))

    def save(self, file: archive.File) -> None:
        """Write the model to a path, atomically, or to a binary file. No pickle is involved."""
        members = []
        arrays: dict[str, NDArray] = {}
        for member in self.members:
            described, own = member.saved()
            members.append({"name": member.name, "encoder": member.encoder.to_dict(), **described})
            arrays |= {f"{member.name}.{name}": array for name, array in own.items()}
        header = {
            "target": self.target,
            "classes": [to_json(label) for label in self.classes],
            "dtype": self.classes.dtype.str,
            "named": self.named,
            "dates_as_seconds": self.dates_as_seconds,
            "width": self.width,
            "positions": self.positions,
            "reading": asdict(self.reading),
            "members": members,
            "calibration": plain(self.calibration),
        }
        archive.write(file, header, arrays)

    @classmethod
    def load(cls, file: archive.File) -> Self:
        """Read what `save` wrote. Raises ValueError if it is damaged or from a newer gpucx."""
        with archive.reading(file) as saved:
            header, arrays = migrations.migrated(*saved)
            labels, width = header["classes"], check_count(header["width"], "width")
            members = tuple(_member(one, arrays, len(labels)) for one in header["members"])
            positions = [check_count(p, "A position", 0, width - 1) for p in header["positions"]]
            calibration, names = header["calibration"], members[0].encoder.feature_names_in_
            if calibration is not None:
                calibration = Calibration.from_dict(calibration, len(members), len(labels))
            if not (
                (calibration or [member.name for member in members] == ["svm"])
                and all(
                    one.encoder.categories_ == members[0].encoder.categories_ for one in members
                )
                and len(set(names)) == len(names) == len(positions)
                and isinstance(labels, list)
                and isinstance(header["named"], bool)
                and isinstance(header["target"], str | None)
            ):
                raise ValueError("Its parts do not fit together.")
            return cls(
                members,
                calibration,
                labels_from_json(labels, header["dtype"]),
                positions,
                width,
                header["named"],
                header["target"],
                Reading.from_dict(header["reading"]),
                header["dates_as_seconds"] is True,
            )

    def _calibrated(self) -> Calibration:
        if self.calibration is None:
            raise ValueError("This model is from before gpucx had probabilities. Train it again.")
        return self.calibration

    def __repr__(self) -> str:
        return f"Model(columns: {listing(self.columns)}; classes: {listing(self.classes.tolist())})"


def _member(saved: dict[str, Any], arrays: dict[str, NDArray], classes: int) -> Member:
    prefix = f"{saved['name']}."
    own = {name.removeprefix(prefix): array for name, array in arrays.items()}
    encoder = TableEncoder.from_dict(saved["encoder"]).set_output(transform="default")
    return MEMBERS[saved["name"]].loaded(encoder, saved, own, classes)
