"""Each column's symmetric uncertainty with the labels."""

from typing import NamedTuple

import numpy as np

from gpucx.backends.protocol import Floats, Indices
from gpucx.data.table import Table
from gpucx.information.cuts import Cutter
from gpucx.information.scan import scan_columns
from gpucx.information.uncertainty import cell_values, uncertainty_from


class Relevance(NamedTuple):
    """What each column says about the labels, once it is cut into bins."""

    cuts: list[Floats]
    su: Floats
    information: Floats  # in bits, over all the rows
    entropy: Indices  # its own, in the unit of `cell_values`


def relevance_of(table: Table, threads: int) -> Relevance:
    """For a table without missing numbers. The sorted columns give the counts with no binning."""
    cutter, (values, unit) = Cutter(table.sizes), cell_values(len(table))

    def judge(column: int, runs: Floats) -> tuple[Floats, tuple[int, int]]:
        cuts = cutter.cuts(runs, table.schema.nominal[column])
        return cuts, cutter.contingency_sums(runs, cuts, values)

    cuts, sums = zip(*scan_columns(table.cells, table.labels, judge, threads), strict=True)
    joint, own = values[-1] - np.array(sums).T
    apart = own + (values[-1] - values[table.sizes].sum())
    return Relevance(
        list(cuts), uncertainty_from(apart, joint), np.maximum(apart - joint, 0) * unit, own
    )
