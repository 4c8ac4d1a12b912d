"""The types that all complexity measures share.

A measure is a function from a `Subject`, the table being measured, to a number. A `Measure` adds
how to read that number, and a `Convention` is a published set of measures.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from gpucx._utils.caching import cached_result
from gpucx.backends.protocol import Backend
from gpucx.complexity.settings import DEFAULT_SETTINGS, ComplexitySettings
from gpucx.data.encoding import EncodedRows
from gpucx.data.table import Table
from gpucx.geometry.space import Space


class Measure(NamedTuple):
    """How to compute a measure, and how to read it."""

    compute: Callable[["Subject"], float]
    harder: Literal["high", "low"]  # which values mean a harder problem
    description: str  # shown to users beside the value
    by_pairs: bool = False  # whether it is computed for every pair of classes
    on_graph: bool = False  # whether it needs the neighbour graph, whose size is quadratic
    # Computes the columns that the measure adds to `Profile.per_row`.
    per_row: Callable[["Subject"], dict[str, NDArray]] | None = None


class Convention(NamedTuple):
    """A set of measures, with its choices in the steps where the conventions differ."""

    name: str
    measures: Mapping[str, Measure]
    metric: str  # the default
    gower: bool  # report Manhattan distances as a mean over the columns, as Gower's distance is
    svm_c: float  # the linear SVMs' C
    svm_standardizes: bool  # standardise the linear SVMs' columns, instead of min-max scaling them
    equal_synthetic_counts: bool  # give all classes as many synthetic rows, whatever their sizes
    interpolates_by_column: bool  # a synthetic row has a weight for each column, not one for all


@dataclass(frozen=True, eq=False)
class Subject:
    """The table being measured, with the options of the call and a cache of shared results."""

    space: Space  # the table, scaled and ready for neighbour searches
    convention: Convention
    seed: int
    max_pairs: int | None = None  # average the F and L measures over this many random class pairs
    settings: ComplexitySettings = DEFAULT_SETTINGS
    results: dict[tuple, Any] = field(default_factory=dict, init=False)  # see `cached_result`

    @property
    def table(self) -> Table:
        return self.space.table

    @property
    def backend(self) -> Backend:
        return self.space.backend

    @property
    @cached_result
    def features(self) -> EncodedRows:
        """The numeric matrix for the F and L measures and the survey's T2 to T4.

        Categories are encoded and extreme values are compressed, but the columns are not scaled.
        """
        return self.table.features(self.space.scaling.unscaled())
