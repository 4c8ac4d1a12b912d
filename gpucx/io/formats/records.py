"""The records of a delimited file, one for each row, and Arrow's parse of them.

Arrow takes no padding before a quote and no runs of spaces, and lets an open quote swallow rows.
So each block is first scanned for those, and only the records that have one are visited.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpucx.backends.threads import default_threads, pipelined
from gpucx.io.formats.layout import fits_numbers, looks_like_number
from gpucx.io.formats.lines import MAX_LINE, Block, count_lines, read_blocks
from gpucx.io.formats.sniffing import COMMENT, SPACES

_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_QUOTED_IN_LINE = r'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"'
_COMMENT_LINE = re.compile(rf"{COMMENT}(?=[\r\n])".encode())
_WORD = re.compile(rf"{_QUOTED}\S*|\S+".encode())
_UNIT_SEPARATOR = "\x1f"  # stands in for a delimiter of several bytes, which Arrow cannot take


class Records:
    """A file and its delimiter. A record that has a line break in a cell counts as one line."""

    def __init__(self, path: Path, encoding: str, delimiter: str) -> None:
        self._source = path, encoding
        self._delimiter = delimiter
        self._mark = delimiter if delimiter.isascii() else _UNIT_SEPARATOR
        marks = r" \t" if delimiter == SPACES else re.escape(self._mark)
        inner = rf"[^{marks}\r\n]"
        # Text may follow a closing quote, unless the cell has a line break.
        cell = rf'(?> *+(?:{_QUOTED_IN_LINE}|{_QUOTED}(?= *[{marks}\r\n])|(?!")){inner}*+)'
        self._record = re.compile(rf"{cell}(?:[{marks}]{cell})*+(?:\r\n?|\n)".encode())
        self._regular = re.compile(rf'(?:[^"]++|(?<!{inner}){_QUOTED_IN_LINE})*+'.encode())
        self._unpadded = re.compile(rf'(?: +(?="))?((?:{_QUOTED})?[^{marks}]*+.?)'.encode())
        self._cell = re.compile(rf"({_QUOTED})?([^{marks}]*+)[{marks}]")

    def top(self, count: int) -> list[str]:
        """The first records, without their line ends."""
        records = (record for block in self._blocks() for record in self._split(block.text))
        return list(islice(records, count))

    def cells(self, record: str) -> list[str]:
        """One record's cells."""
        if '"' in record:
            parts = self._cell.findall(record + self._mark)
            cells = [quoted[1:-1].replace('""', '"') + rest for quoted, rest in parts]
        else:
            cells = record.split(self._mark)
        if self._mark == self._delimiter:
            return cells
        return [cell.replace(self._mark, self._delimiter) for cell in cells]

    def columns(self, width: int, check: Callable[[int, str], bool]) -> list[pa.ChunkedArray]:
        """The cells of every record as text, and null where they are empty.

        `check` gets each record of another width, or that starts with #, and its number.
        If it says that the record is a row, that is cut or padded to fit; if not, it is blanked.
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
                delimiter=self._mark, ignore_empty_lines=False, newlines_in_values=b'"' in text
            )
            return csv.read_csv(pa.BufferReader(text), reading, parsing, as_text)

        def evened(number: int, record: str) -> str:
            excess = len(self.cells(record)) - width
            if (excess or record.startswith("#")) and not check(number, record):
                return ""
            if excess > 0:
                return record.rsplit(self._mark, excess)[0]
            return record + self._mark * -excess

        def read(block: Block) -> pa.Table:
            if not (b"#" in block.text and re.search(rb"#(?<![^\r\n]#)", block.text)):
                with suppress(pa.ArrowInvalid):  # some record has another width
                    return parse(block.text)
            records = enumerate(self._split(block.text), block.number)
            return parse("".join(evened(*record) + "\n" for record in records).encode())

        columns = pa.concat_tables(pipelined(read, self._blocks(), default_threads())).columns
        if self._mark == self._delimiter:
            return columns
        return [pc.replace_substring(column, self._mark, self._delimiter) for column in columns]

    def _split(self, text: bytes) -> Iterator[str]:
        records = self._record.findall(text) if b'"' in text else text.splitlines()
        return (record.rstrip(b"\r\n").decode() for record in records)

    def _blocks(self) -> Iterator[Block]:
        """Blocks of whole records that Arrow reads as they were meant."""
        unclosed = b""
        breaks = 0  # line breaks inside cells so far
        first_broken = 0  # the first record that has one
        vouched = False  # one cell that surely holds a line break shows that the others do too
        for line, text in read_blocks(*self._source):
            text += b"" if text.endswith((b"\r", b"\n")) else b"\n"
            number = line - count_lines(unclosed) - breaks
            pieces, unclosed = self._scan(unclosed + self._respelled(text))
            for at in (at for at in range(1, len(pieces), 2) if len(pieces[at].splitlines()) > 1):
                first_broken = first_broken or number + count_lines(b"".join(pieces[:at]))
                vouched = vouched or not _are_rows(pieces[at].decode(), self._mark)
                breaks += len(pieces[at].splitlines()) - 1
            if tidied := b"".join(self._tidied(pieces)):
                yield Block(number, tidied)
            if len(unclosed) > MAX_LINE:
                break
        if unclosed:
            number = line + count_lines(text) - count_lines(unclosed) - breaks
            raise ValueError(f"Line {number} has a quote that is never closed.")
        if first_broken and not vouched:
            raise ValueError(
                f"Line {first_broken} has a quote that closes only after what look like other "
                "rows. Remove the quote or, if it is one cell, its line break."
            )

    def _respelled(self, text: bytes) -> bytes:
        if self._delimiter == SPACES:  # R's write.table escapes a quote
            return text.replace(b'\\"', b'""')
        if self._delimiter != self._mark:
            return text.replace(self._delimiter.encode(), self._mark.encode())
        return text

    def _scan(self, text: bytes) -> tuple[list[bytes], bytes]:
        """Runs of regular lines and single other records, in turn; and all from an open quote."""
        pieces: list[bytes] = []
        at = 0
        while text.find(b'"', at) >= 0 and (run := self._regular.match(text, at)):
            if run.end() == len(text):
                break
            start = max(at, *(text.rfind(end, at, run.end()) + 1 for end in b"\r\n"))
            record = self._record.match(text, start)
            comment = _COMMENT_LINE.match(text, start)
            if comment and not (record and len(record[0].splitlines()) == 1):
                text = text[: comment.end()] + b'"' + text[comment.end() :]  # close its quote
            elif record:
                pieces += text[at:start], record[0]
                at = record.end()
            else:
                return [*pieces, text[at:start]], text[start:]
        return [*pieces, text[at:]], b""

    def _tidied(self, pieces: list[bytes]) -> Iterator[bytes]:
        """Without the spaces before opening quotes; between cells, with one space for a run."""
        for at, piece in enumerate(pieces):
            if self._delimiter == SPACES:
                for line in [piece] if at % 2 else piece.splitlines():
                    yield b" ".join(_WORD.findall(line) if b'"' in line else line.split()) + b"\n"
            else:
                yield from self._unpadded.findall(piece) if at % 2 else [piece]


def _are_rows(record: str, delimiter: str) -> bool:
    """Whether each line of a record could be a row, with no word where the first has a number."""
    mark = delimiter.strip(" ") or None
    width = len(re.sub(_QUOTED, "q", record).split(mark))
    rows = [line.split(mark) for line in re.split(r"[\r\n]", record) if line.strip()]
    numeric = [at for at, cell in enumerate(rows[0]) if looks_like_number(cell)]
    return all(len(row) == width and fits_numbers(row, numeric) for row in rows)
