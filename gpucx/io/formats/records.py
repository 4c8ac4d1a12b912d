"""Parsing a delimited file with Arrow, after repairing what Arrow would misread.

A *record* is the text of one row: one line, or several if a quoted cell contains line breaks.
It counts as one line in line numbers, as it does in a spreadsheet.

Arrow does not allow spaces before an opening quote or runs of spaces as the delimiter, and it lets
an unclosed quote absorb the following rows. So a regular expression first scans each block for
such *irregular* records, and only those are handled one at a time in Python.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpucx.backends.threads import default_threads, pipelined
from gpucx.io.cells import Options
from gpucx.io.formats.layout import has_numbers_in, looks_like_number
from gpucx.io.formats.lines import Block, count_lines, read_blocks
from gpucx.io.formats.sniffing import COMMENT_PATTERN, SPACES

_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_QUOTED_ON_ONE_LINE = r'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'
_COMMENT_LINE = re.compile(rf"{COMMENT_PATTERN}(?=[\r\n])".encode())
_SPACE_SEPARATED_CELL = re.compile(rf"{_QUOTED}\S*|\S+".encode())
_UNIT_SEPARATOR = "\x1f"


class _Piece(NamedTuple):
    """A part of a block: either any number of regular lines, or one irregular record."""

    text: bytes
    is_irregular: bool = False


class RecordReader:
    """Reads the records and the cells of a file with a known delimiter."""

    def __init__(self, path: Path, options: Options, delimiter: str) -> None:
        self._path = path
        self._options = options
        self._delimiter = delimiter
        # Arrow needs a delimiter of one byte, so any other is replaced while parsing.
        self._separator = delimiter if delimiter.isascii() else _UNIT_SEPARATOR
        sep = r" \t" if delimiter == SPACES else re.escape(self._separator)
        cell_char = rf"[^{sep}\r\n]"
        # Text may follow a closing quote, unless the cell has a line break.
        cell = rf'(?> *+(?:{_QUOTED_ON_ONE_LINE}|{_QUOTED}(?= *[{sep}\r\n])|(?!")){cell_char}*+)'
        regular_text = rf'(?:[^"]++|(?<!{cell_char}){_QUOTED_ON_ONE_LINE})*+'
        # These match one record; text up to an irregular quote; a cell and its separator, without
        # any spaces before its quote; and a cell's quoted part and the rest of it.
        self._record = re.compile(rf"{cell}(?:[{sep}]{cell})*+(?:\r\n?|\n)".encode())
        self._regular_text = re.compile(regular_text.encode())
        self._unpadded_cell = re.compile(rf'(?: +(?="))?((?:{_QUOTED})?[^{sep}]*+.?)'.encode())
        self._cell = re.compile(rf"({_QUOTED})?([^{sep}]*+)[{sep}]")

    def head(self, n_records: int) -> list[str]:
        """The first records, without their line ends."""
        blocks = self._repaired_blocks()
        records = (record for block in blocks for record in self._split_records(block.text))
        return list(islice(records, n_records))

    def split_cells(self, record: str) -> list[str]:
        """The record's cells, unquoted."""
        if '"' in record:
            matches = self._cell.findall(record + self._separator)
            cells = [quoted[1:-1].replace('""', '"') + rest for quoted, rest in matches]
        else:
            cells = record.split(self._separator)
        if self._separator == self._delimiter:
            return cells
        return [cell.replace(self._separator, self._delimiter) for cell in cells]

    def read_columns(
        self, width: int, is_data_row: Callable[[int, str], bool]
    ) -> list[pa.ChunkedArray]:
        """The whole file as `width` columns of text, with null for empty cells.

        `is_data_row(line_number, record)` is asked about each record that has another width or
        starts with #. A data row is cut or padded to fit. Any other becomes a blank row, so that
        line numbers are preserved.
        """
        names = list(map(str, range(width)))
        as_text = csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )

        def parse(text: bytes) -> pa.Table:
            reading = csv.ReadOptions(column_names=names, block_size=len(text), use_threads=False)
            parsing = csv.ParseOptions(
                delimiter=self._separator, ignore_empty_lines=False, newlines_in_values=b'"' in text
            )
            return csv.read_csv(pa.BufferReader(text), reading, parsing, as_text)

        def fit_to_width(number: int, record: str) -> str:
            n_extra = len(self.split_cells(record)) - width
            if (n_extra or record.startswith("#")) and not is_data_row(number, record):
                return ""
            if n_extra > 0:
                return record.rsplit(self._separator, n_extra)[0]
            return record + self._separator * -n_extra

        def read_block(block: Block) -> pa.Table:
            # The pattern is a # at the start of a line.
            has_hash_line = b"#" in block.text and re.search(rb"#(?<![^\r\n]#)", block.text)
            if not has_hash_line:
                with suppress(pa.ArrowInvalid):  # raised if a record has another width
                    return parse(block.text)
            records = enumerate(self._split_records(block.text), block.first_line)
            return parse("".join(fit_to_width(*record) + "\n" for record in records).encode())

        tables = pipelined(read_block, self._repaired_blocks(), default_threads())
        columns = pa.concat_tables(tables).columns
        if self._separator == self._delimiter:
            return columns
        return [pc.replace_substring(c, self._separator, self._delimiter) for c in columns]

    def _split_records(self, text: bytes) -> Iterator[str]:
        records = self._record.findall(text) if b'"' in text else text.splitlines()
        return (record.rstrip(b"\r\n").decode() for record in records)

    def _repaired_blocks(self) -> Iterator[Block]:
        """Blocks of whole records that Arrow reads correctly.

        Two accidental quotes on different lines also make a valid multi-line cell, which hides
        the rows between them. So the file is refused if all its multi-line records look like rows.
        """
        unclosed = b""  # from a record whose quote is still open; carried to the next block
        n_breaks_in_cells = 0  # these do not count in line numbers
        first_multiline = 0  # the line number of the first multi-line record, or 0 if none
        has_genuine_multiline = False
        for first_line, text in read_blocks(self._path, self._options):
            if not text.endswith((b"\r", b"\n")):
                text += b"\n"
            # The text to scan starts at the carried record, some lines before this block.
            number = first_line - count_lines(unclosed) - n_breaks_in_cells
            pieces, unclosed = self._scan(unclosed + self._standardise(text))
            for index, piece in enumerate(pieces):
                if piece.is_irregular and (n_breaks := len(piece.text.splitlines()) - 1):
                    n_breaks_in_cells += n_breaks
                    if not first_multiline:
                        before = b"".join(earlier.text for earlier in pieces[:index])
                        first_multiline = number + count_lines(before)
                    if not has_genuine_multiline:
                        has_genuine_multiline = not self._looks_like_rows(piece.text.decode())
            if repaired := b"".join(map(self._remove_padding, pieces)):
                yield Block(number, repaired)
            if len(unclosed) > self._options.settings.max_line_chars:
                break
        if unclosed:
            # Count back from the end of the last block to the start of the open record.
            number = first_line + count_lines(text) - count_lines(unclosed) - n_breaks_in_cells
            raise ValueError(f"Line {number} has a quote that is never closed. Close or remove it.")
        if first_multiline and not has_genuine_multiline:
            raise ValueError(
                f"Line {first_multiline} has a quote that closes only on a later line, and those "
                "lines look like rows. Remove the quote or, if this is one cell, its line breaks."
            )

    def _standardise(self, text: bytes) -> bytes:
        """Use CSV's way of escaping quotes, and a delimiter of one byte."""
        if self._delimiter == SPACES:  # R's write.table escapes a quote with a backslash
            return text.replace(b'\\"', b'""')
        if self._delimiter != self._separator:
            return text.replace(self._delimiter.encode(), self._separator.encode())
        return text

    def _scan(self, text: bytes) -> tuple[list[_Piece], bytes]:
        """Cut the text into regular and irregular pieces.

        Also returns the rest of the text from a record whose quote is not closed, if there is one.
        """
        pieces: list[_Piece] = []
        done = 0
        while text.find(b'"', done) >= 0 and (regular := self._regular_text.match(text, done)):
            if regular.end() == len(text):
                break
            # The match stopped at an irregular quote. Go back to the start of that line.
            last_break = max(text.rfind(end, done, regular.end()) for end in b"\r\n")
            start = max(done, last_break + 1)
            record = self._record.match(text, start)
            comment = _COMMENT_LINE.match(text, start)
            ends_on_this_line = record and len(record[0].splitlines()) == 1
            if comment and not ends_on_this_line:
                # A quote in a comment must not reach into the next line, so close it and retry.
                text = text[: comment.end()] + b'"' + text[comment.end() :]
            elif record:
                pieces += _Piece(text[done:start]), _Piece(record[0], is_irregular=True)
                done = record.end()
            else:
                return [*pieces, _Piece(text[done:start])], text[start:]
        return [*pieces, _Piece(text[done:])], b""

    def _remove_padding(self, piece: _Piece) -> bytes:
        """Remove spaces before opening quotes, and shorten each delimiting run of spaces to one."""
        if self._delimiter == SPACES:
            records = [piece.text] if piece.is_irregular else piece.text.splitlines()
            rows = (_SPACE_SEPARATED_CELL.findall(r) if b'"' in r else r.split() for r in records)
            return b"".join(b" ".join(cells) + b"\n" for cells in rows)
        if piece.is_irregular:
            return b"".join(self._unpadded_cell.findall(piece.text))
        return piece.text

    def _looks_like_rows(self, record: str) -> bool:
        """Whether a multi-line record is really several rows, joined by stray quotes.

        Each line must have as many cells as the record, and numbers wherever the first line has.
        """
        separator = None if self._delimiter == SPACES else self._separator
        width = len(re.sub(_QUOTED, "q", record).split(separator))
        rows = [line.split(separator) for line in re.split(r"[\r\n]", record) if line.strip()]
        numeric_columns = [j for j, cell in enumerate(rows[0]) if looks_like_number(cell)]
        return all(len(row) == width and has_numbers_in(row, numeric_columns) for row in rows)
