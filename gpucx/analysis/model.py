"""A trained encoding, selection and SVM that predicts from a user's table, and can be saved."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpucx.analysis import archive
from gpucx.backends import BackendLike
from gpucx.backends.formulas import Formula, Grpf
from gpucx.data import TableEncoder
from gpucx.data.containers import as_pandas, take_columns
from gpucx.data.memory import dense
from gpucx.data.schema import as_table
from gpucx.data.text import listing
from gpucx.data.validation import check_count
from gpucx.svm.model import Machines

_PLAIN = str, bool, int, float
_ARRAYS = "vectors", "coefficients", "intercepts"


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
    encoder, machines
        The fitted `TableEncoder` for `columns`, and the SVM's arrays.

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

    encoder: TableEncoder
    machines: Machines
    classes: NDArray
    positions: list[int]
    width: int
    named: bool
    target: str | None
    dates_as_seconds: bool = False  # as a version 1 model learned them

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

    def predict(self, X: Any, *, backend: BackendLike = "auto", verbose: bool = False) -> NDArray:
        """The label of each row. Missing cells and unseen categories are welcome.

        A frame's columns are found by name, in any order, and others are ignored. Any other
        table must have all the columns of the training table, in their order.
        """
        X = as_pandas(X)
        by_name = self.named and isinstance(X, pd.DataFrame)
        table = self._by_name(X) if by_name else self._by_position(X)
        rows = self.encoder.transform(self._timed(table) if self.dates_as_seconds else table)
        return self.classes[self.machines.predict(rows, backend=backend, verbose=verbose)]

    def save(self, file: archive.File) -> None:
        """Write the model to a path, atomically, or to a binary file. No pickle is involved."""
        assert self.machines.formula is not None
        labels = [c.item() if isinstance(c, np.generic) else c for c in self.classes.tolist()]
        header = {
            "target": self.target,
            "classes": [label if isinstance(label, _PLAIN) else str(label) for label in labels],
            "named": self.named,
            "dates_as_seconds": self.dates_as_seconds,
            "width": self.width,
            "positions": self.positions,
            "encoder": self.encoder.to_dict(),
            "kernel": [asdict(term) for term in self.machines.formula.terms],
            "counts": self.machines.counts.tolist(),
        }
        archive.write(file, header, {name: getattr(self.machines, name) for name in _ARRAYS})

    @classmethod
    def load(cls, file: archive.File) -> Self:
        """Read what `save` wrote. Raises ValueError if it is damaged or from a newer gpucx."""
        with archive.reading(file, _ARRAYS) as (header, arrays):
            encoder = TableEncoder.from_dict(header["encoder"]).set_output(transform="default")
            counts = np.array([check_count(n, "A count", 0) for n in header["counts"]], np.int64)
            machines = Machines(
                Formula.grpf(*(Grpf(**term) for term in header["kernel"])),
                arrays["vectors"].reshape(counts.sum(), len(encoder.source_columns_)),
                counts,
                arrays["coefficients"].reshape(len(counts) - 1, counts.sum()),
                arrays["intercepts"],
            )
            labels, width = header["classes"], check_count(header["width"], "width")
            positions = [check_count(p, "A position", 0, width - 1) for p in header["positions"]]
            if not (
                header["kernel"]
                and encoder.missing == "median"
                and len(set(encoder.feature_names_in_)) == len(positions) == encoder.n_features_in_
                and isinstance(labels, list)
                and len(labels) == len(counts)
                and all(isinstance(label, _PLAIN) for label in labels)
                and isinstance(header["named"], bool)
                and isinstance(header["target"], str | None)
            ):
                raise ValueError("Its parts do not fit together.")
            classes = pd.Series(labels).to_numpy()
            timed = header["version"] == 1 or header["dates_as_seconds"] is True
            named, target = header["named"], header["target"]
            return cls(encoder, machines, classes, positions, width, named, target, timed)

    def _by_name(self, X: pd.DataFrame) -> pd.DataFrame:
        if missing := [name for name in self.columns if name not in X.columns]:
            raise ValueError(f"The model needs columns that the table lacks: {listing(missing)}.")
        table = X[self.columns]
        if table.columns.has_duplicates:
            repeated = table.columns[table.columns.duplicated()].unique()
            raise ValueError(f"The table has more than one column called {listing(repeated)}.")
        return table

    def _by_position(self, X: Any) -> pd.DataFrame:
        X = as_table(X)
        if X.shape[1] != self.width:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the training table had {self.width}."
            )
        cells = dense(take_columns(X, self.positions), footprint=2)
        return pd.DataFrame(cells, copy=False).set_axis(self.columns, axis="columns")

    def _timed(self, X: pd.DataFrame) -> pd.DataFrame:
        """With the dates in numeric columns as the time since 1970."""
        numeric = X.dtypes[~self.encoder.nominal_]
        dates = [name for name, dtype in numeric.items() if dtype.kind == "M"]
        epoch = pd.Timestamp(0, tz="UTC")
        return X.assign(**{name: pd.to_datetime(X[name], utc=True) - epoch for name in dates})

    def __repr__(self) -> str:
        return f"Model(columns: {listing(self.columns)}; classes: {listing(self.classes.tolist())})"
