"""Which reader takes a file."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gpucx.data.validation import check_count, check_option
from gpucx.io.cells import Options, RawTable, compression, extension, signature
from gpucx.io.formats.arff import read_arff
from gpucx.io.formats.arrays import read_mat, read_npy, read_npz
from gpucx.io.formats.delimited import read_delimited
from gpucx.io.formats.libsvm import read_libsvm
from gpucx.io.formats.lines import read_lines
from gpucx.io.formats.typed import (
    IPC_STREAM,
    PARQUET,
    PARQUET_FILE,
    read_demo,
    read_feather,
    read_parquet,
    read_parquet_folder,
)

Reader = Callable[[Path, Options], RawTable]


def _read_workbook(path: Path, options: Options) -> RawTable:
    from gpucx.io.formats.workbook import read_workbook  # only workbooks need calamine

    return read_workbook(path, options)


_BINARY: dict[str, Reader] = {
    **dict.fromkeys(PARQUET, read_parquet),
    **dict.fromkeys((".arrow", ".feather"), read_feather),
    **dict.fromkeys((".ods", ".xls", ".xlsb", ".xlsm", ".xlsx"), _read_workbook),
    ".npz": read_npz,
    ".npy": read_npy,
    ".mat": read_mat,
}
_SIGNATURES: dict[bytes, Reader] = {
    PARQUET_FILE: read_parquet,
    b"ARROW1\0": read_feather,
    IPC_STREAM: read_feather,
}
_TEXT: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".arff": read_arff,
    ".libsvm": read_libsvm,
    ".svm": read_libsvm,
}
_FOREIGN = {".h5", ".json", ".jsonl", ".pkl", ".xz", ".zip"}


def read_cells(source: str, options: Options) -> RawTable:
    """The cells of a file or of a ``demo:`` set."""
    if source.startswith("demo:"):
        return read_demo(source.removeprefix("demo:"))
    path, options = Path(source), _checked(options)
    if not path.exists():
        raise FileNotFoundError(f"There is no file {source}.")
    if path.is_dir():
        return read_parquet_folder(path, options)
    if not path.is_file():
        raise ValueError("It is a pipe or a device, but a file is needed.")
    if not path.stat().st_size:
        raise ValueError("It is empty.")
    if options.labels is not None and extension(path) != ".npy":
        raise ValueError("--labels is for a .npy file. Name a column with --target.")
    return _reader_for(path, options.encoding)(path, options)


def names_own_format(source: str, path: Path, encoding: str) -> bool:
    """Whether the source has a row to a line, as ARFF and LIBSVM do, and `path` asks for that."""
    own, suffix = Path(source), extension(path)
    if not own.is_file():
        return False
    with naming(source):
        reader = _reader_for(own, encoding)
    same = _TEXT.get(suffix, reader if suffix == extension(own) else None) is reader
    return same and reader in (read_arff, read_libsvm)


def _reader_for(path: Path, encoding: str) -> Reader:
    """The reader for this extension; for .dat, .txt and the like, for the first bytes or lines."""
    suffix = extension(path)
    if suffix in _FOREIGN:
        raise ValueError(f"gpucx does not read {suffix} files. Save it as CSV, xlsx or Parquet.")
    for start, reader in _SIGNATURES.items():
        if signature(path).startswith(start):  # t.parquet.gzip is compressed only inside
            return reader
    if suffix in _BINARY and compression(path):
        raise ValueError(f"Only text is read compressed. Unpack it to a {suffix} file.")
    if suffix in _BINARY | _TEXT:
        return (_BINARY | _TEXT)[suffix]
    lines = map(str.strip, read_lines(path, encoding))
    content = (line for line in lines if line[:1] not in ("", "%", "#"))
    top = list(islice(content, 20))
    if top and top[0].lower().startswith(("@relation", "@attribute")):
        return read_arff
    sparse = any(re.match(r"[-+.,\d]+\s+(qid|\d+):[-+.\deE]+(\s|$)", line) for line in top)
    return read_libsvm if sparse else read_delimited


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Begin every complaint in this block with the name of the file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error


def _checked(options: Options) -> Options:
    try:
        "".encode(options.encoding)
        encoding = codecs.lookup(options.encoding).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"There is no text encoding called {options.encoding!r}.") from None
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(
        options.delimiter or "", options.delimiter
    )
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"--delimiter must be one character, 'tab' or 'space', not {delimiter!r}.")
    if options.decimal is not None:
        check_option(options.decimal, "--decimal", (".", ","))
    if options.header is not None:
        check_count(options.header, "--header", 0, 1_000_000)
    return replace(options, encoding=encoding, delimiter=delimiter)
