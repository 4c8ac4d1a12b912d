"""Choosing the reader for a file, by its first bytes, its extension or its first lines.

A reader takes a path and `Options`, and returns a `RawTable`. Delimited text and workbooks share
`header` and `layout`, which find the table in a grid of cells that a person has laid out.
"""

import codecs
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from gpucx.data.validation import check_count, check_option
from gpucx.io.cells import Options, RawTable
from gpucx.io.files import compression, errors_naming, extension, first_bytes
from gpucx.io.formats import arrays, typed
from gpucx.io.formats.arff import read_arff
from gpucx.io.formats.delimited import read_delimited
from gpucx.io.formats.libsvm import read_libsvm
from gpucx.io.formats.lines import read_lines

Reader = Callable[[Path, Options], RawTable]


def _read_workbook(path: Path, options: Options) -> RawTable:
    from gpucx.io.formats.workbook import read_workbook  # only workbooks need calamine

    return read_workbook(path, options)


_READERS_BY_MAGIC: dict[bytes, Reader] = {
    typed.PARQUET_MAGIC: typed.read_parquet,
    typed.ARROW_FILE_MAGIC: typed.read_feather,
    typed.ARROW_STREAM_MAGIC: typed.read_feather,
}
_BINARY_READERS: dict[str, Reader] = {
    **dict.fromkeys(typed.PARQUET_EXTENSIONS, typed.read_parquet),
    **dict.fromkeys((".arrow", ".feather"), typed.read_feather),
    **dict.fromkeys((".ods", ".xls", ".xlsb", ".xlsm", ".xlsx"), _read_workbook),
    ".npz": arrays.read_npz,
    ".npy": arrays.read_npy,
    ".mat": arrays.read_mat,
}
_TEXT_READERS: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".arff": read_arff,
    ".libsvm": read_libsvm,
    ".svm": read_libsvm,
}
_UNSUPPORTED = {".h5", ".json", ".jsonl", ".pkl", ".xz", ".zip"}
_DELIMITER_NAMES: dict[str | None, str] = {"tab": "\t", r"\t": "\t", "space": " "}
_LIBSVM_LINE = re.compile(r"[-+.,\d]+\s+(qid|\d+):[-+.\deE]+(\s|$)")


def read_raw_table(source: str, options: Options) -> RawTable:
    """Read a file, a Parquet folder or a ``demo:`` set, without interpreting its cells."""
    if source.startswith("demo:"):
        return typed.read_demo(source.removeprefix("demo:"))
    options = _validate(options)
    path = Path(source)
    if not path.exists():
        raise FileNotFoundError(f"There is no file {source}.")
    if path.is_dir():
        return typed.read_parquet_folder(path, options)
    if not path.is_file():
        raise ValueError("It is a pipe or a device. Save the data to a file first.")
    if not path.stat().st_size:
        raise ValueError("It is empty.")
    if options.labels is not None and extension(path) != ".npy":
        raise ValueError("--labels is for a .npy file only. Name a column with --target.")
    return _choose_reader(path, options)(path, options)


def can_copy_lines(source: str, output: Path, encoding: str) -> bool:
    """Whether the source is ARFF or LIBSVM, and `output` asks for the same format.

    gpucx has no writer for those, but they have one row per line, so lines can be copied.
    """
    path = Path(source)
    if not path.is_file():
        return False
    with errors_naming(source):
        reader = _choose_reader(path, Options(encoding=encoding))
    if reader not in (read_arff, read_libsvm):
        return False
    if extension(output) in _TEXT_READERS:
        return _TEXT_READERS[extension(output)] is reader
    return extension(output) == extension(path)  # one that names no format, such as .dat


def _choose_reader(path: Path, options: Options) -> Reader:
    suffix = extension(path)
    if suffix in _UNSUPPORTED:
        raise ValueError(f"gpucx does not read {suffix} files. Save it as CSV, xlsx or Parquet.")
    # The magic number comes first, because t.parquet.gzip is Parquet and not a gzip file.
    start = first_bytes(path)
    for magic, reader in _READERS_BY_MAGIC.items():
        if start.startswith(magic):
            return reader
    if suffix in _BINARY_READERS:
        if compression(path):
            raise ValueError(
                f"Only text files can be read compressed. Unpack it to a {suffix} file."
            )
        return _BINARY_READERS[suffix]
    if suffix in _TEXT_READERS:
        return _TEXT_READERS[suffix]

    # For an extension such as .dat or .txt, the first lines that are not comments decide.
    lines = (line.strip() for line in read_lines(path, options))
    content = (line for line in lines if line[:1] not in ("", "%", "#"))
    sample = list(islice(content, options.settings.format_sample_lines))
    if sample and sample[0].lower().startswith(("@relation", "@attribute")):
        return read_arff
    return read_libsvm if any(map(_LIBSVM_LINE.match, sample)) else read_delimited


def _validate(options: Options) -> Options:
    """Check the options, and give the encoding and the delimiter their standard spelling."""
    try:
        "".encode(options.encoding)  # `lookup` alone accepts codecs that are not for text
        encoding = codecs.lookup(options.encoding).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"There is no text encoding called {options.encoding!r}.") from None
    delimiter = _DELIMITER_NAMES.get(options.delimiter, options.delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"--delimiter must be one character, 'tab' or 'space', not {delimiter!r}.")
    if options.decimal is not None:
        check_option(options.decimal, "--decimal", (".", ","))
    if options.header is not None:
        check_count(options.header, "--header", 0, 1_000_000)
    return replace(options, encoding=encoding, delimiter=delimiter)
