"""The two kinds of member of a model. Each encodes a table, and scores every class of each row."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpucx.backends.arrays import to_host
from gpucx.backends.forests import Forest
from gpucx.backends.formulas import Formula, Grpf
from gpucx.backends.protocol import Backend, Floats
from gpucx.data import TableEncoder
from gpucx.data.encoder import encoded_rows
from gpucx.data.table import Table
from gpucx.data.validation import check_count
from gpucx.svm.model import Machines, class_margins

Arrays: TypeAlias = dict[str, NDArray]


@dataclass(frozen=True, eq=False)
class SvmMember:
    """A GRPF SVM. Its scores are `class_margins`."""

    name: ClassVar[str] = "svm"

    encoder: TableEncoder
    machines: Machines
    softness: float

    def scores(self, table: Table) -> Floats:
        rows = encoded_rows(self.encoder, table)
        summary = partial(class_margins, softness=self.softness)
        return self.machines.summarize(rows, summary, backend=table.backend, verbose=False)

    @property
    def work(self) -> float:
        """For one row, as `backends.effort` counts."""
        return 8.0 * self.machines.vectors.size

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        machines = self.machines
        assert machines.formula is not None
        header = {
            "kernel": [asdict(term) for term in machines.formula.terms],
            "counts": machines.counts.tolist(),
            "softness": self.softness,
        }
        return header, {n: getattr(machines, n) for n in ("vectors", "coefficients", "intercepts")}

    @classmethod
    def loaded(cls, encoder: TableEncoder, header: Any, arrays: Arrays, classes: int) -> Self:
        counts = np.array([check_count(n, "A count", 0) for n in header["counts"]], np.int64)
        softness = float(header["softness"])
        if not (header["kernel"] and encoder.missing == "median" and 0 <= softness < np.inf):
            raise ValueError("The SVM's parts do not fit together.")
        machines = Machines(
            Formula.grpf(*(Grpf(**term) for term in header["kernel"])),
            arrays["vectors"].reshape(counts.sum(), len(encoder.source_columns_)),
            counts.reshape(classes),
            arrays["coefficients"].reshape(classes - 1, counts.sum()),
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
        rows = encoded_rows(self.encoder, table)

        def score(backend: Backend, part: slice) -> Floats:
            return to_host(backend.forest_scores(self.forest, rows[part]))

        # A row meets every tree, so blocks are kept short enough to share out among threads.
        row_bytes = max(8 * rows.shape[1], len(self.forest.roots))
        return np.concatenate(table.backend.map_blocks(score, len(rows), row_bytes, "Predicting"))

    @property
    def work(self) -> float:
        return 100.0 * self.forest.depths.sum()

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        return {}, asdict(self.forest)

    @classmethod
    def loaded(cls, encoder: TableEncoder, header: Any, arrays: Arrays, classes: int) -> Self:
        whole = {n: arrays[n] for n in ("roots", "outputs", "columns", "missing_sides", "children")}
        real = {name: arrays[name] for name in ("thresholds", "values", "baseline")}
        kinds = [{array.dtype.kind for array in own.values()} for own in (whole, real)]
        if kinds != [{"i"}, {"f"}] or len(real["baseline"]) != classes:
            raise ValueError("The trees' arrays do not fit together.")
        whole["children"] = whole["children"].reshape(-1, 2)
        forest = Forest(**whole, **real)
        forest.check(len(encoder.source_columns_))
        return cls(encoder, forest)


Member: TypeAlias = SvmMember | TreesMember
MEMBERS: dict[str, type[Member]] = {"svm": SvmMember, "trees": TreesMember}
