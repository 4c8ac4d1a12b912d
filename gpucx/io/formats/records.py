"""The rows of a delimited file, still as text, and Arrow's parse of them.

Arrow needs rows of one width, with no padding before a quote, and cannot say which line a row came
from. So lines are first made into *records*, one for each row, by patterns that run over them all.
"""

import re
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpucx.backends.arrays import spans
from gpucx.backends.protocol import Flags, Indices
from gpucx.backends.threads import default_threads, parallel
from gpucx.io.cells import matches
from gpucx.io.formats.layout import looks_like_number
from gpucx.io.formats.sniffing import COMMENT, SPACES
from gpucx.io.inference.numbers import NO_NUMBER

_INSIDE = '(?:[^"]|"")*'  # a quoted cell, between its quotes
_UNIT_SEPARATOR = "\x1f"


class Records(NamedTuple):
    """Rows as text, each with its line end, and how many cells each has."""

    text: pa.LargeStringArray
    widths: Indices
    delimiter: str
    multiline: bool

    @classmethod
    def of(cls, lines: pa.LargeStringArray, delimiter: str) -> Self:
        patterns, count = _Patterns(delimiter), len(lines)
        if delimiter == SPACES:  # R's write.table escapes a quote
            lines = pc.replace_substring(lines, '\\"', '""')
        awkward = _count(lines, '"') > 0
        awkward[awkward] = ~matches(_some(lines, awkward), patterns.simple)
        if awkward.any():
            lines, awkward = _joined(lines, awkward, patterns)
            lines = _replaced(lines, awkward, patterns.unpadded(lines.filter(awkward)))
        if delimiter == SPACES:
            words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines.filter(~awkward)))
            spaced = pc.binary_join(words.cast(pa.list_(pa.large_string())), _text(" "))
            lines = _replaced(lines, ~awkward, _ended(spaced))
        bare = _replaced(lines, awkward, patterns.unquoted(lines.filter(awkward)))
        return cls(lines, _count(bare, delimiter) + 1, delimiter, len(lines) < count)

    def part(self, chosen: Flags) -> "Records":
        return self._replace(text=_some(self.text, chosen), widths=self.widths[chosen])

    def trimmed(self) -> "Records":
        """Without their line ends, or any empty cells before those."""
        mark = _escaped(self.delimiter)
        text = pc.replace_substring_regex(self.text, rf"(?:{mark} *)*[\r\n]*$", "")
        lost = _count(self.text, self.delimiter) - _count(text, self.delimiter)
        return self._replace(text=text, widths=self.widths - lost)

    def padded(self, chosen: Flags, trimmed: "Records", width: int) -> "Records":
        """With those records replaced by their `trimmed` selves, filled out to this width."""
        filling = pc.binary_repeat(_text(self.delimiter), width - trimmed.widths)
        text = _replaced(self.text, chosen, _ended(trimmed.text, filling))
        return self._replace(text=text, widths=np.where(chosen, width, self.widths))

    def columns(self, width: int) -> list[pa.ChunkedArray]:
        """The cells of records that all have this width. Empty ones are null."""
        text, mark, names = self.text, self.delimiter, list(map(str, range(width)))
        if not len(text):
            return [pa.chunked_array([], pa.string())] * width
        if not mark.isascii():
            text, mark = pc.replace_substring(text, mark, _UNIT_SEPARATOR), _UNIT_SEPARATOR
        offsets = _offsets(text)
        longest = int(np.diff(offsets).max())
        table = csv.read_csv(
            pa.BufferReader(text.buffers()[2][offsets[0] : offsets[-1]]),
            csv.ReadOptions(
                column_names=names, block_size=max(2**22, min(2000 * longest, 2**27), 2 * longest)
            ),
            csv.ParseOptions(
                delimiter=mark, ignore_empty_lines=False, newlines_in_values=self.multiline
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        if mark == self.delimiter:
            return table.columns
        return [pc.replace_substring(column, mark, self.delimiter) for column in table.columns]

    def grid(self, count: int) -> list[list[str]]:
        """The cells of the first few records, whatever their widths."""
        top = self._replace(text=self.text[:count], widths=self.widths[:count])
        rows: dict[int, tuple] = {}
        for width in np.unique(top.widths).tolist():
            columns = [
                column.to_pylist() for column in top.part(top.widths == width).columns(width)
            ]
            rows |= zip(
                np.flatnonzero(top.widths == width), zip(*columns, strict=True), strict=True
            )
        return [[cell or "" for cell in rows[place]] for place in range(len(rows))]


class _Patterns:
    """Regular expressions for the lines of one dialect."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self._marks = marks = r" \t" if delimiter == SPACES else _escaped(delimiter)
        between = f"[{marks}]+" if delimiter == SPACES else marks
        plain = rf'(?:[^" \r\n{marks}][^\r\n{marks}]*)?'
        quoted = rf'"{_INSIDE}"(?:[^"\r\n{marks}][^\r\n{marks}]*)?'
        self._cell = rf" *(?:{quoted}|{plain})"
        bare = rf'(?:"[^"{marks}]*"| *{plain})'
        # Simple lines can be cut at every delimiter.
        self.simple = rf"(?:{bare}{between})*{bare}[\r\n]*"
        self.whole = rf"(?:{self._cell}{between})*{self._cell}[\r\n]*|{COMMENT}[\r\n]*"
        self.properly_closed = rf'{_INSIDE}" *(?:[\r\n{marks}](?s:.*))?|{_INSIDE}'

    def unpadded(self, records: pa.Array) -> pa.Array:
        """Without the spaces before opening quotes; between cells, with one space for a run."""
        if self.delimiter == SPACES:
            cell = rf'("{_INSIDE}"[^ \t]*|[^ \t]+)[ \t]*'
            records = pc.replace_substring_regex(pc.ascii_trim_whitespace(records), cell, r"\1 ")
            return _ended(pc.utf8_slice_codeunits(records, 0, -1))
        rest = rf"[^{self._marks}]*(?:{self._marks}|$)"
        padded = matches(records, rf'(?s)(?:.*{self._marks})? +".*')
        tidied = pc.replace_substring_regex(
            records.filter(padded), rf' *("{_INSIDE}"{rest})|({rest})', r"\1\2"
        )
        return _replaced(records, padded, tidied)

    def unquoted(self, records: pa.Array) -> pa.Array:
        """With only the delimiters that part cells."""
        return pc.replace_substring_regex(records, rf'(^|[{self._marks}])"{_INSIDE}"', r"\1")


def _joined(lines: pa.Array, awkward: Flags, patterns: _Patterns) -> tuple[pa.Array, Flags]:
    """Join each line that leaves a quote open to the lines up to the one that closes it."""
    quoted = np.flatnonzero(_count(lines, '"'))
    opening = awkward.copy()
    opening[awkward] = ~matches(lines.filter(awkward), patterns.whole)
    if not opening.any():
        return lines, awkward
    # Inside a quote, a line reads as it would outside if it began with one.
    later = lines.take(quoted)
    closing = quoted[
        matches(pc.binary_join_element_wise(_text('"'), later, _text("")), patterns.whole)
    ]
    stray = np.append(quoted[~matches(later, patterns.properly_closed)], len(lines))
    starts, last, joined, vouched = np.ones(len(lines), bool), -1, 0, False
    for first in np.flatnonzero(opening).tolist():
        if first <= last:
            continue
        place = np.searchsorted(closing, first, "right")
        last = int(closing[place]) if place < len(closing) else len(lines)
        if stray[np.searchsorted(stray, first, "right")] <= last:
            raise ValueError(f"Line {first + 1 - joined} has a quote that is never closed.")
        # One cell that surely holds a line break shows that the file's other such cells do too.
        vouched = vouched or not _are_rows(lines[first : last + 1].to_pylist(), patterns.delimiter)
        starts[first + 1 : last + 1], joined = False, joined + last - first
    if not vouched:
        raise ValueError(
            f"Line {opening.argmax() + 1} has a quote that closes only after what look like other "
            "rows. Remove the quote or, if it is one cell, its line break."
        )
    offsets = _offsets(lines)[np.append(starts, True)]
    records = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), lines.buffers()[2]
    )
    return records, awkward[starts]


def _are_rows(lines: list[str], delimiter: str) -> bool:
    """Whether each line of a record could be a row, with no word where the first has a number."""
    mark = delimiter.strip(" ") or None
    width = len(re.sub(f'"{_INSIDE}"', "q", "".join(lines)).split(mark))
    rows = [[cell.strip() for cell in line.split(mark)] for line in lines if line.strip()]
    numeric = [at for at, cell in enumerate(rows[0]) if looks_like_number(cell)]
    return all(len(row) == width for row in rows) and all(
        looks_like_number(row[at]) or row[at].lower() in NO_NUMBER for row in rows for at in numeric
    )


def _count(text: pa.Array, mark: str) -> Indices:
    """How often each string holds a character. NumPy finds a byte faster than Arrow."""
    if not (len(text) and mark.isascii()):
        return pc.count_substring(text, mark).to_numpy()
    offsets, codes = _offsets(text), np.frombuffer(text.buffers()[2], np.uint8)

    def count(part: slice) -> Indices:
        ends = offsets[part.start : part.stop + 1]
        found = np.flatnonzero(codes[ends[0] : ends[-1]] == ord(mark))
        return np.diff(np.searchsorted(found, ends - ends[0]))

    parts = spans(len(text), 2**20 * len(text) // max(1, text.nbytes))
    return np.concatenate(parallel(count, parts, default_threads(), "Reading"))


def _offsets(text: pa.Array) -> Indices:
    return np.frombuffer(text.buffers()[1], np.int64)[text.offset :][: len(text) + 1]


def _some(text: pa.Array, chosen: Flags) -> pa.Array:
    """Like `filter`, but a run of records is not copied."""
    places = np.flatnonzero(chosen)
    in_a_run = len(places) and places[-1] - places[0] < len(places)
    return text[places[0] : places[-1] + 1] if in_a_run else text.filter(chosen)


def _replaced(text: pa.Array, chosen: Flags, new: pa.Array) -> pa.Array:
    return pc.replace_with_mask(text, chosen, new) if chosen.any() else text


def _ended(*pieces: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, _text("\n"), _text(""))


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())


def _escaped(mark: str) -> str:
    return rf"\x{{{ord(mark):x}}}"
