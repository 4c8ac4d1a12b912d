"""The table being profiled, and the intermediate results that its measures share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpucx.backends.arrays import offsets_of
from gpucx.backends.protocol import Backend, Floats, Index, Indices, Metric
from gpucx.data import TableEncoder
from gpucx.data.sampling import by_first_appearance

Value = TypeVar("Value")


class Encoded(NamedTuple):
    """A table as numbers."""

    rows: Floats  # (n, d)
    sources: Indices  # (d,) the table's column behind each of these


def encode(X: Any, nominal: str = "indicators", scale: str | None = None) -> Encoded:
    encoder = TableEncoder(nominal=nominal, scale=scale)
    return Encoded(encoder.encode_once(X), encoder.source_columns_)


class Table:
    """A labelled table under one convention, on one backend."""

    def __init__(
        self, X: Any, features: Encoded, codes: Indices, classic: bool, seed: int, backend: Backend
    ) -> None:
        self.given = X
        self.features = features  # unscaled, with nominal columns as indicators
        self.width = int(features.sources[-1]) + 1  # columns as the user counts them
        self.classic = classic
        self.metric: Metric = "euclidean" if classic else "manhattan"
        self.seed = seed
        self.backend = backend
        # Numbered by first appearance, so that not even a random draw depends on their names.
        self.codes, _ = by_first_appearance(codes)
        self.counts = np.bincount(self.codes)
        self.by_class = np.argsort(self.codes, kind="stable")
        self.offsets = offsets_of(self.counts)
        self.members = np.split(self.by_class, self.offsets[1:-1])
        self.results: dict[Callable[[Table], Any], Any] = {}

    def __len__(self) -> int:
        return len(self.codes)


def once(function: Callable[[Table], Value]) -> Callable[[Table], Value]:
    """Compute a result when a measure first asks for it, and keep it with the table."""

    @wraps(function)
    def remembered(table: Table) -> Value:
        if function not in table.results:
            table.results[function] = function(table)
        return table.results[function]

    return remembered


@once
def points(table: Table) -> Encoded:
    """The rows as distances see them: min-max scaled, with a nominal mismatch counting 1."""
    return encode(table.given, table.metric, "minmax")


@once
def index(table: Table) -> Index:
    return table.backend.index(points(table).rows, table.metric)
