"""Telling rows of data from a row of units under the header, and from a last row of totals."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx.backends.types import Indices
from gpucx.data.values.numbers import NUMERIC_MISSING_MARKERS
from gpucx.data.values.strings import is_text
from gpucx.io.cells import RawTable
from gpucx.io.formats.layout import looks_like_number, mostly_numbers
from gpucx.io.settings import ReadSettings

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.IGNORECASE)


def find_data_rows(raw: RawTable, settings: ReadSettings) -> Indices:
    """The indices of the rows of data. Each other row gets a note."""
    n_rows = raw.table.num_rows
    skipped = {}
    if raw.titles is not None and n_rows >= settings.min_rows_with_units_or_totals:
        columns = list(filter(is_text, raw.table.columns[: settings.units_sample_columns]))
        if _starts_with_units([column[: settings.units_sample_rows] for column in columns]):
            skipped[0] = "units"
        # A word such as "Total" stands near the left edge, or in the column of labels.
        if any(map(_ends_with_total, columns[:3] + columns[-1:])):
            skipped[n_rows - 1] = "totals"
    for index, content in skipped.items():
        raw.notes.append(f"{raw.describe_row(index)} holds {content}, not data, and was skipped.")
    return np.delete(np.arange(n_rows), list(skipped))


def _starts_with_units(columns: list[pa.ChunkedArray]) -> bool:
    """Whether two or more numeric columns start with a word, and none with a number."""
    first_cells = []
    for column in columns:
        first, *rest = ((cell or "").strip() for cell in column.to_pylist())
        if mostly_numbers(rest) and first.lower() not in NUMERIC_MISSING_MARKERS:
            first_cells.append(first)
    return len(first_cells) > 1 and not any(map(looks_like_number, first_cells))


def _ends_with_total(column: pa.ChunkedArray) -> bool:
    """Whether the last cell is a word such as "Total". One that recurs is a category."""
    last = column[-1].as_py() or ""
    return bool(_TOTAL.fullmatch(last.strip())) and pc.sum(pc.equal(column, last)).as_py() == 1
