"""Streaming a text file, compressed or not, in blocks of whole lines.

The memory that the table will need is estimated along the way, so a file that is too large is
refused early, even if it is small when compressed.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpucx.backends import CpuBackend
from gpucx.io.cells import Options
from gpucx.io.files import compression
from gpucx.progress import progress_reporter

_PEEK_BYTES = 2**12
# The memory taken to read and then use a table, besides two copies of its text.
_BYTES_PER_CELL = 24
_BYTES_PER_LINE = 64


class Block(NamedTuple):
    """Whole lines in UTF-8, with their original line ends."""

    first_line: int  # counting from 1
    text: bytes


def read_blocks(path: Path, options: Options) -> Iterator[Block]:
    """The file in blocks of whole lines. Raises an error once the table is seen to be too large."""
    settings = options.settings
    max_chars = settings.max_line_chars
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    codec = compression(path)
    backend = CpuBackend()
    with (
        path.open("rb") as file,
        progress_reporter("Reading") as report,
        _explaining_decode_errors(path, options.encoding),
    ):
        source = pa.CompressedInputStream(file, codec) if codec else file
        stream = TextIOWrapper(source, encoding, newline="")
        total_lines = total_bytes = 0
        block_chars = settings.min_block_chars
        while chunk := stream.read(block_chars):
            rest_of_line = stream.readline(max_chars)
            if len(rest_of_line) == max_chars:
                number = total_lines + 1 + count_lines(chunk.encode())
                raise ValueError(f"Line {number} has over {max_chars:,} characters, the limit.")
            block = Block(total_lines + 1, (chunk + rest_of_line).encode())
            n_lines = count_lines(block.text)
            total_lines += n_lines
            total_bytes += _estimate_memory(block.text, n_lines)
            share_read = file.tell() / path.stat().st_size
            report(share_read)
            # Extrapolate to only half the file, in case the rest is less dense than its start.
            scale = max(1, 0.5 / share_read)
            what = f"A table of about {scale * total_lines:,.0f} lines or more"
            backend.require_memory(scale * total_bytes, what, "Use fewer rows or columns.")
            yield block
            # Make the next block larger if lines are long, so that it still holds enough of them.
            chars_for_min_lines = settings.min_block_lines * len(block.text) // (n_lines + 1)
            block_chars = max(settings.min_block_chars, min(chars_for_min_lines, max_chars))


def read_lines(path: Path, options: Options) -> Iterator[str]:
    """Every line, with its line end."""
    for block in read_blocks(path, options):
        yield from map(bytes.decode, block.text.splitlines(keepends=True))


def numbered_lines(path: Path, options: Options) -> list[tuple[int, str]]:
    """The non-blank lines, stripped, each with its line number from 1."""
    lines = enumerate(read_lines(path, options), 1)
    return [(number, text) for number, line in lines if (text := line.strip())]


def count_lines(text: bytes) -> int:
    """The number of LF, CR and CRLF line ends. NumPy finds a byte faster than `bytes.count`."""
    codes = np.frombuffer(text, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in text:
        is_end |= (codes == ord("\r")) & ~np.append(is_end[1:], False)
    return int(np.count_nonzero(is_end))


def _estimate_memory(text: bytes, n_lines: int) -> int:
    """The bytes needed for this text as a table. Its commonest delimiter gives the cell count."""
    start = text[:_PEEK_BYTES]
    n_cells = max(map(start.count, b",;|\t ")) * len(text) // len(start)
    return 2 * len(text) + _BYTES_PER_CELL * n_cells + _BYTES_PER_LINE * n_lines


@contextmanager
def _explaining_decode_errors(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        if _is_binary(pa.input_stream(path, compression(path)).read(_PEEK_BYTES)):
            raise ValueError(
                "It is a binary file, but its extension is not that of a binary format that gpucx "
                "reads. Correct the extension, unpack it, or save it as CSV, xlsx or Parquet."
            ) from error
        raise ValueError(
            f"It is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding "
            "utf-16, or save it as UTF-8."
        ) from error
    except OSError as error:
        if error.errno:  # from the operating system, not from the decompressor
            raise
        raise ValueError(f"It is not a complete {compression(path)} file: {error}") from error


def _is_binary(start: bytes) -> bool:
    """Whether a file's start has control codes or no separators, in every character width."""
    encodings = "latin-1", "utf-16-le", "utf-16-be", "utf-32"
    texts = (start.decode(encoding, "replace")[:-1] for encoding in encodings)
    return all(
        re.search("[\0-\b\x0e-\x19\ufffd]", text) or not re.search("[\t\n\r ,;|]", text)
        for text in texts
    )
