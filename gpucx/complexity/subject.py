"""What a profile measures, under which convention, and the results that its measures share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx.backends.protocol import Backend, Indices
from gpucx.data.encoding import EncodedRows
from gpucx.data.table import Table
from gpucx.geometry.space import Space


class Measure(NamedTuple):
    """How to compute a measure, and how to read it."""

    compute: Callable[["Subject"], float]
    harder: Literal["high", "low"]
    description: str
    by_pairs: bool = False  # it takes every pair of classes
    on_graph: bool = False  # it needs a bit for every pair of rows of a class
    per_row: Callable[["Subject"], dict[str, NDArray]] | None = None  # the values behind it


class Convention(NamedTuple):
    """A set of measures, and its choices in the steps that conventions share."""

    name: str
    measures: Mapping[str, Measure]
    metric: str
    gower: bool  # a Manhattan distance is reported as a mean over the columns
    linear_cost: float  # C of the linear SVMs
    standardizes: bool  # the columns of the linear SVMs; otherwise they are min-max scaled
    synthetic_counts: Callable[[Indices], Indices]  # of each class, from the classes' sizes
    mixes_by_column: bool  # each column of a synthetic row has its own weight


@dataclass(frozen=True, eq=False)
class Subject:
    """A table in its space, under one convention."""

    space: Space
    convention: Convention
    seed: int
    most_pairs: int | None = None  # of classes, drawn at random, for the measures that average them
    results: dict[tuple, Any] = field(default_factory=dict, init=False)

    @property
    def table(self) -> Table:
        return self.space.table

    @property
    def backend(self) -> Backend:
        return self.space.backend

    @property
    @cached_result
    def features(self) -> EncodedRows:
        """The columns as the F, L and T measures see them: compressed, but in their own units."""
        return self.table.features(self.space.scaling.unscaled())
