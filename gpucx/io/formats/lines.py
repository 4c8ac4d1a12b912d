"""A text file in blocks of whole lines, refused as soon as it proves too large."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import require_memory
from gpucx.io.cells import compression
from gpucx.progress import progress_reporter

MAX_LINE = 2**26  # characters
_CHUNK = 2**20  # characters
_BLOCK_LINES = 2000  # with fewer, Arrow's cost for each column of each block would show
_GLIMPSE = 2**12  # bytes
# What reading and then using a table takes, beside two copies of its text.
_CELL_BYTES, _LINE_BYTES = 24, 64


class Block(NamedTuple):
    """Whole lines in UTF-8."""

    number: int  # of the first, from 1
    text: bytes


def read_blocks(path: Path, encoding: str) -> Iterator[Block]:
    """The text of a file, compressed or not, with its line ends left as they are."""
    backend = CpuBackend()
    with path.open("rb") as file, progress_reporter("Reading") as report, _decoding(path, encoding):
        source = pa.CompressedInputStream(file, codec) if (codec := compression(path)) else file
        stream = TextIOWrapper(source, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
        count = needed = 0
        size = _CHUNK
        while chunk := stream.read(size):
            if len(rest := stream.readline(MAX_LINE)) == MAX_LINE:
                number = count + 1 + count_lines(chunk.encode())
                raise ValueError(f"Line {number} has over {MAX_LINE:,} characters, the limit.")
            text = (chunk + rest).encode()
            lines = count_lines(text)
            top = text[:_GLIMPSE]
            cells = max(map(top.count, b",;|\t ")) * len(text) // len(top)
            needed += 2 * len(text) + _CELL_BYTES * cells + _LINE_BYTES * lines
            report(share := file.tell() / path.stat().st_size)
            # Even if the rest of the file holds half as much as its start, byte for byte.
            growth = max(1, 0.5 / share)
            what = f"A table of about {growth * (count + lines):,.0f} lines or more"
            require_memory(backend, growth * needed, what, "Use fewer rows or columns.")
            yield Block(count + 1, text)
            count += lines
            size = max(_CHUNK, min(_BLOCK_LINES * len(text) // (lines + 1), MAX_LINE))


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Every line, with its end."""
    for block in read_blocks(path, encoding):
        yield from map(bytes.decode, block.text.splitlines(keepends=True))


def numbered_lines(path: Path, encoding: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number from 1."""
    lines = enumerate(read_lines(path, encoding), 1)
    return [(number, text) for number, line in lines if (text := line.strip())]


def count_lines(text: bytes) -> int:
    """The line ends in some text. NumPy finds a byte faster than `bytes.count`."""
    codes = np.frombuffer(text, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in text:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))


@contextmanager
def _decoding(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        if _is_binary(pa.input_stream(path, compression(path)).read(_GLIMPSE)):
            raise ValueError(
                "It is a binary file, but its name states no format that gpucx reads. Correct the "
                "extension, unpack it, or save it as CSV, xlsx or Parquet."
            ) from error
        raise ValueError(
            f"It is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding "
            "utf-16, or save it as UTF-8."
        ) from error
    except OSError as error:
        if error.errno:  # the system's, and not the decompressor's
            raise
        raise ValueError(f"It is not a whole {compression(path)} file: {error}") from error


def _is_binary(start: bytes) -> bool:
    """Whether no width of character reads it as cells or lines, free of control codes."""
    codecs = "latin-1", "utf-16-le", "utf-16-be", "utf-32"
    texts = (start.decode(codec, "replace")[:-1] for codec in codecs)
    return all(
        re.search("[\0-\b\x0e-\x19\ufffd]", text) or not re.search("[\t\n\r ,;|]", text)
        for text in texts
    )
