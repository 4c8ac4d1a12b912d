"""The *members* that a model blends: an SVM and boosted trees.

Each has its own encoder and gives a score for every class of each row. Each can also turn itself
into an entry of a saved model's header and some arrays, and back.
"""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import to_host
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.protocol import Backend
from gpucx.backends.types import Floats
from gpucx.data import TableEncoder
from gpucx.data.encoder import transform_lazily
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.svm.model import Machines, class_margins

Arrays: TypeAlias = dict[str, NDArray]


@dataclass(frozen=True, eq=False)
class SvmMember:
    """One-against-one SVMs with the GRPF kernel.

    A class's score is a soft minimum of its margins against the other classes; see `class_margins`.
    """

    name: ClassVar[str] = "svm"

    encoder: TableEncoder
    machines: Machines
    softness: float  # the soft minimum's temperature; 0 gives the plain minimum

    def scores(self, table: Table) -> Floats:
        """Each row's score for each class, (n_rows, n_classes)."""
        rows = transform_lazily(self.encoder, table)
        to_scores = partial(class_margins, softness=self.softness)
        return self.machines.summarize(rows, to_scores, backend=table.backend, verbose=False)

    @property
    def work_per_row(self) -> float:
        """The cost of scoring one row, in multiply-adds. The factor is a rough estimate."""
        return 8.0 * self.machines.vectors.size

    def serialize(self) -> tuple[dict[str, Any], Arrays]:
        machines = self.machines
        assert machines.formula is not None
        entry = {
            "kernel": [asdict(term) for term in machines.formula.terms],
            "counts": machines.counts.tolist(),  # of each class's support vectors
            "softness": self.softness,
        }
        arrays = {
            "vectors": machines.vectors,
            "coefficients": machines.coefficients,
            "intercepts": machines.intercepts,
        }
        return entry, arrays

    @classmethod
    def deserialize(cls, encoder: TableEncoder, entry: Any, arrays: Arrays, n_classes: int) -> Self:
        counts = np.array([check_count(n, "A count", 0) for n in entry["counts"]], np.int64)
        softness = float(entry["softness"])
        if not (entry["kernel"] and encoder.missing == "median" and 0 <= softness < np.inf):
            raise ValueError("The SVM's parameters are not valid.")
        n_vectors = counts.sum()
        machines = Machines(
            Formula.grpf(*(Grpf(**term) for term in entry["kernel"])),
            arrays["vectors"].reshape(n_vectors, len(encoder.source_columns_)),
            counts.reshape(n_classes),
            arrays["coefficients"].reshape(n_classes - 1, n_vectors),
            arrays["intercepts"],
        )
        return cls(encoder, machines, softness)


@dataclass(frozen=True, eq=False)
class TreesMember:
    """The mean of several boosted models. Its scores are log-probabilities, up to a constant."""

    name: ClassVar[str] = "trees"

    encoder: TableEncoder
    forest: Forest

    def scores(self, table: Table) -> Floats:
        rows = transform_lazily(self.encoder, table)

        def score_block(backend: Backend, block: slice) -> Floats:
            return to_host(backend.forest_scores(self.forest, rows[block]))

        # A row's cost grows with the number of trees. Counting them as bytes makes the blocks short
        # enough to spread over the threads.
        row_bytes = max(8 * rows.shape[1], len(self.forest.roots))
        blocks = table.backend.map_blocks(score_block, len(rows), row_bytes, "Predicting")
        return np.concatenate(blocks)

    @property
    def work_per_row(self) -> float:
        """The cost of scoring one row, in multiply-adds: a step down a tree counts as 100."""
        return 100.0 * self.forest.depths.sum()

    def serialize(self) -> tuple[dict[str, Any], Arrays]:
        return {}, asdict(self.forest)

    @classmethod
    def deserialize(cls, encoder: TableEncoder, entry: Any, arrays: Arrays, n_classes: int) -> Self:
        integer_names = "roots", "outputs", "columns", "missing_sides", "children"
        integers = {name: arrays[name] for name in integer_names}
        floats = {name: arrays[name] for name in ("thresholds", "values", "baseline")}
        if not (
            all(array.dtype.kind == "i" for array in integers.values())
            and all(array.dtype.kind == "f" for array in floats.values())
            and len(floats["baseline"]) == n_classes
        ):
            raise ValueError("The trees' arrays have the wrong types or sizes.")
        integers["children"] = integers["children"].reshape(-1, 2)
        forest = Forest(**integers, **floats)
        forest.check(len(encoder.source_columns_))
        return cls(encoder, forest)


Member: TypeAlias = SvmMember | TreesMember
MEMBER_TYPES: dict[str, type[Member]] = {"svm": SvmMember, "trees": TreesMember}
