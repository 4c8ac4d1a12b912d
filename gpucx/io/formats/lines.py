"""A text file as an array of lines, refused as soon as it proves too large."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpucx.backends import CpuBackend
from gpucx.backends.arrays import require_memory
from gpucx.io.cells import is_gzipped

MAX_LINE = 2**26  # characters
_CHUNK, _GLIMPSE = 2**20, 2**12
# What reading and then using a table takes, beside two copies of its text.
_CELL_BYTES, _LINE_BYTES = 24, 64


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a text file, gzipped or not, with its line ends left as they are."""
    opener: Any = gzip.open if is_gzipped(path) else open
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with opener(path, "rt", encoding=codec, newline="") as stream:
            yield stream
    except UnicodeError as error:
        raise ValueError(
            f"It is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding "
            "utf-16, or save it as UTF-8."
        ) from error


def read_lines(path: Path, encoding: str) -> pa.LargeStringArray:
    """Every line, with its end. The last has one too."""
    text, ends, count, needed = bytearray(), [np.zeros(1, np.int64)], 0, 0.0
    with open_text(path, encoding) as stream:
        while chunk := stream.read(_CHUNK):
            if len(rest := stream.readline(MAX_LINE)) == MAX_LINE:
                number = count + 1 + len(_line_ends(chunk.encode()))
                raise ValueError(f"Line {number} has over {MAX_LINE:,} characters, the limit.")
            chunk += rest
            encoded = (chunk if chunk[-1] in "\r\n" else chunk + "\n").encode()
            ends.append(len(text) + _line_ends(encoded))
            count, top = count + len(ends[-1]), encoded[:_GLIMPSE]
            cells = max(map(top.count, b",;|\t ")) * len(encoded) / len(top)
            needed += 2 * len(encoded) + _CELL_BYTES * cells + _LINE_BYTES * len(ends[-1])
            # Even if the rest of the file holds half as much as its start, byte for byte.
            growth = max(1, path.stat().st_size / os.lseek(stream.fileno(), 0, os.SEEK_CUR) / 2)
            what = f"A table of about {growth * count:,.0f} lines or more"
            require_memory(CpuBackend(), growth * needed, what, "Use fewer rows or columns.")
            text += encoded
    offsets = np.concatenate(ends)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, text)))


def numbered_lines(path: Path, encoding: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number from 1."""
    lines = read_lines(path, encoding).to_pylist()
    return [(number, text) for number, line in enumerate(lines, 1) if (text := line.strip())]


def _line_ends(text: bytes) -> NDArray[np.int64]:
    codes = np.frombuffer(text, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in text:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return np.flatnonzero(ends) + 1
