"""Rows that are in a file's table, but are not data: units and totals."""

import re

import pyarrow.compute as pc

from gpucx.data.values.numbers import NO_NUMBER
from gpucx.data.values.strings import is_text
from gpucx.io.cells import RawTable
from gpucx.io.formats.layout import looks_like_number

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.IGNORECASE)


def remarks(cells: RawTable) -> dict[int, str]:
    """The positions of a row of units at the top and a row of totals at the bottom, if any."""
    table = cells.table
    found: dict[int, str] = {}
    if cells.titles is None or table.num_rows < 4:
        return found
    columns = [column for column in table.columns[:100] if is_text(column)]
    tops = [[(cell or "").strip() for cell in column[:8].to_pylist()] for column in columns]
    numeric = [top for top in tops if 2 * sum(map(looks_like_number, top[1:])) >= len(top)]
    units = [top[0] for top in numeric if top[0].lower() not in NO_NUMBER]
    if len(units) > 1 and not any(map(looks_like_number, units)):
        found[0] = "units"
    for column in columns[:3] + columns[-1:]:
        last = column[-1].as_py() or ""
        if _TOTAL.fullmatch(last.strip()) and pc.sum(pc.equal(column, last)).as_py() == 1:
            found[table.num_rows - 1] = "totals"
    return found
