"""Columns and rows that are in a table but are not data to learn from."""

import re
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucx.backends.protocol import Indices
from gpucx.data.columns import GLIMPSE, mostly_dates
from gpucx.io.cells import Cells, as_text, is_text, matches
from gpucx.io.formats.layout import looks_like_number
from gpucx.io.inference.numbers import NO_NUMBER, Numbers

_FEW_ROWS, _PROSE_WORDS = 12, 8
_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "rownames"}
_COUNTER_WORDS = {"#", "idx", "index", "key", "line", "no", "nr", "number", "row", "unnamed"}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|average|mean", re.IGNORECASE)


def is_named_identifier(cells: Cells, name: str) -> bool:
    """Whether a column's name says that it identifies rows, and its cells agree."""
    words = re.findall(r"[a-z]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    nameless = bool(cells.titles) and not (cells.titles or {})[name].strip()
    if words and {words[0], words[-1]} & _ID_WORDS:
        share = 0.5 if len(words) > 1 else 0.0
    elif nameless or (words and words[-1] in _COUNTER_WORDS):
        share = 0.9
    else:
        return False
    text = as_text(cells.table[name])
    measured = matches(text[:1000], r"\s*-?\d*[.,]\d*[1-9]\d*\s*").any()
    return not measured and pc.count_distinct(text).as_py() >= share * len(text)


def counts_rows(values: Numbers, first: bool) -> bool:
    """Whether these are a run of whole numbers, shuffled or not; if `first`, it may have gaps."""
    if len(values) < _FEW_ROWS or len(set(values[:_FEW_ROWS])) < _FEW_ROWS or values[0] % 1:
        return False
    span = np.ptp(values) + 1
    if not span <= 2 * len(values) or (values % 1).any():
        return False
    if span == len(values):
        return len(np.unique(values)) == len(values)
    return first and bool((np.diff(values) > 0).all())


def why_not_categories(values: list[str], counts: Indices) -> str | None:
    """Why cells with these counts are no categories: each names its row, or they are prose."""
    if counts.sum() < _FEW_ROWS or len(counts) < counts.sum() / 2:
        return None
    if median(len(value.split()) for value in values[:GLIMPSE]) >= _PROSE_WORDS:
        return "text"
    return "identifier" if len(counts) >= 0.9 * counts.sum() else None


def holds_codes(values: list[str], counts: Indices) -> bool:
    """Whether these cells are mostly different codes, of which some happen to be all digits."""
    text = pa.chunked_array([values], pa.string())
    digits, mixed = matches(text, r"\s*\d{3,}\s*"), matches(text, r"\s*\pL.{0,15}\d.{0,15}")
    coded = digits.any() and counts[digits | mixed].sum() >= 0.8 * counts.sum()
    return bool(
        coded and mixed.sum() >= max(3, len(values) / 10) and 2 * len(values) > counts.sum()
    )


def looks_like_serials(values: Numbers) -> bool:
    """Whether numbers are long, whole and nearly all different, as sample codes are."""
    if len(values) < _FEW_ROWS or not ((values >= 10**4) & (values % 1 == 0)).all():
        return False
    return len(np.unique(values)) >= 0.9 * len(values)


def holds_dates(column: pa.ChunkedArray) -> bool:
    """Whether a column is mostly dates or times, in any of the usual spellings."""
    if not is_text(column):
        return pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type)
    top = column.drop_null()[:GLIMPSE].to_pylist()
    return mostly_dates([cell for cell in top if cell.strip().lower() not in NO_NUMBER])


def remarks(cells: Cells) -> dict[int, str]:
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
