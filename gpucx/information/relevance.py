"""How much each column says about the labels, once it is discretised."""

from typing import NamedTuple

import numpy as np

from gpucx.backends.types import Floats, Indices
from gpucx.data.table import Table
from gpucx.information.cuts import Cutter
from gpucx.information.scan import map_sorted_columns
from gpucx.information.uncertainty import FixedPointEntropy, su_from_entropies


class Relevance(NamedTuple):
    """Each column's cut points, and how much its bins say about the labels."""

    cuts: list[Floats]
    su: Floats  # symmetric uncertainty with the labels
    mutual_information: Floats  # with the labels, in bits, times the number of rows
    entropy: Indices  # of the column's bins, in the integer units of `FixedPointEntropy`


def measure_relevance(table: Table, threads: int) -> Relevance:
    """Discretise every column, and compare it with the labels. No number may be missing.

    The counts come from binary searches in the sorted columns, so no bin numbers are computed.
    """
    cutter = Cutter(table.class_sizes)
    fixed_point = FixedPointEntropy(len(table))

    def cut_and_count(column: int, values: Floats) -> tuple[Floats, tuple[int, int]]:
        cuts = cutter.cuts(values, table.schema.nominal[column])
        return cuts, cutter.contingency_sums(values, cuts, fixed_point.cell_values)

    results = map_sorted_columns(table.matrix, table.labels, cut_and_count, threads)
    cuts, sums = zip(*results, strict=True)
    joint_entropy, column_entropy = fixed_point.entropy(np.array(sums).T)
    label_entropy = fixed_point.entropy(fixed_point.cell_values[table.class_sizes].sum())
    entropy_sum = column_entropy + label_entropy
    return Relevance(
        cuts=list(cuts),
        su=su_from_entropies(entropy_sum, joint_entropy),
        mutual_information=fixed_point.mutual_information(entropy_sum, joint_entropy),
        entropy=column_entropy,
    )
