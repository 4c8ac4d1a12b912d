"""Validate the audit's optional inputs: a model, its probabilities, and a person's corrections.

A class's *code* is its position among the sorted labels.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpucx._utils.memory import require_memory_to_work
from gpucx._utils.text import quoted_list
from gpucx.backends import BackendLike
from gpucx.backends.arrays import to_host
from gpucx.backends.choice import host_of
from gpucx.backends.types import Flags, Floats, Indices
from gpucx.data.containers import as_array, as_pandas
from gpucx.data.labels import match_labels
from gpucx.data.schema import as_frame_or_matrix
from gpucx.data.table import Table
from gpucx.data.target import Target

_AUDIT_BYTES_PER_ROW = 1000  # for its neighbour lists, scores and results
_AUDIT_BYTES_PER_CLASS_PAIR = 64  # for the matrices of noise, overlap and removal thresholds


@dataclass(frozen=True, eq=False)
class Hints:
    """What the user knows besides the table. `gpucx.audit` describes each field."""

    estimator: Any = None  # a classifier, to predict beside the audit's own models
    probabilities: Floats | None = None  # out of fold, (n_rows, n_classes), by class code
    verified: Flags | None = None  # the rows whose labels a person has checked
    original: Indices | None = None  # each row's class code before any correction

    @classmethod
    def from_arguments(
        cls,
        table: Table,
        backend: BackendLike,
        *,
        estimator: Any = None,
        probabilities: Any = None,
        verified: Any = None,
        original: Any = None,
    ) -> Self:
        """Check the arguments against the table, and that an audit of it would fit in memory."""
        _require_memory_for_audit(table, backend)
        if estimator is not None and not hasattr(estimator, "predict_proba"):
            raise ValueError(
                f"estimator must be a classifier with predict_proba, not {estimator!r}."
            )
        if probabilities is not None:
            probabilities = _check_probabilities(probabilities, table.target)
        if verified is not None:
            verified = to_host(as_array(verified, "verified"))
            if verified.shape != (len(table),) or verified.dtype != bool:
                raise ValueError(f"verified must be {len(table)} booleans, one for each row.")
        if original is not None:
            original = _check_original(original, verified, table.target)
        return cls(estimator, probabilities, verified, original)

    def take(self, rows: Indices) -> Self:
        """The hints for a subset of the table's rows."""
        arrays = {name: getattr(self, name) for name in ("probabilities", "verified", "original")}
        subsets = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, **subsets)


def _require_memory_for_audit(table: Table, backend: BackendLike) -> None:
    n_classes = len(table.class_sizes)
    host_of(backend).require_memory(
        _AUDIT_BYTES_PER_CLASS_PAIR * n_classes**2,
        f"Comparing every pair of {n_classes:,} classes",
        "Merge some classes, or find wrong labels with the ENN filter instead.",
    )
    require_memory_to_work((len(table), table.n_columns), table.matrix.dtype, _AUDIT_BYTES_PER_ROW)


def _check_original(original: Any, verified: Flags | None, target: Target) -> Indices:
    """Return the original labels as class codes. Only verified rows may have changed."""
    original = to_host(as_array(original, "original"))
    if verified is None:
        raise ValueError("original needs verified too, to say which rows were checked.")
    if original.shape != verified.shape or pd.isna(original).any():
        raise ValueError(f"original must be {len(verified)} labels, one for each row.")
    codes = match_labels(original, target.classes)[0]
    changed_unverified = (codes != target.codes) & ~verified
    if changed_unverified.any():
        raise ValueError(
            f"Row {changed_unverified.argmax()} has a new label in y, but is not verified. Mark "
            "every corrected row as True in verified."
        )
    return codes


def _check_probabilities(probabilities: Any, target: Target) -> Floats:
    """Return them with a column for each class code. A frame's columns are matched by name."""
    frame = as_pandas(probabilities)
    classes = target.classes
    values = np.asarray(to_host(as_frame_or_matrix(frame)), dtype=np.float64)
    shape = (len(target), len(classes))
    if values.shape != shape:
        raise ValueError(
            f"probabilities must have a row for each row and a column for each class, {shape}, "
            f"not {values.shape}."
        )
    if isinstance(frame, pd.DataFrame):
        codes, unknown = match_labels(frame.columns.to_numpy(), classes)
        names_every_class = not unknown and len(set(codes)) == len(classes)
        if names_every_class:
            values = values[:, np.argsort(codes)]
        elif not frame.columns.equals(pd.RangeIndex(len(classes))):  # unnamed ones keep their order
            raise ValueError(
                f"The columns of probabilities must be named after the classes, "
                f"{quoted_list(classes.tolist())}, but they are {quoted_list(frame.columns)}."
            )
    is_valid = (values >= 0).all(axis=1) & np.isclose(values.sum(axis=1), 1, atol=0.02)
    if not is_valid.all():
        raise ValueError(
            f"Each row of probabilities must be at least 0 and add up to 1, but row "
            f"{is_valid.argmin()} does not."
        )
    return values
