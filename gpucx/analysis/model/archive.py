"""The container of a saved model: a ZIP file with a JSON header and raw little-endian arrays.

Entries are stored uncompressed, so a file cannot unpack to more than its own size, and ZIP's
checksums catch damage.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

from gpucx import __version__
from gpucx._utils.atomic import atomic_path
from gpucx._utils.text import printable

File: TypeAlias = str | os.PathLike[str] | BinaryIO

FORMAT = "gpucx-model"
VERSION = 3
_HEADER_ENTRY = "model.json"
_DTYPE_BY_EXTENSION: dict[str, np.dtype] = {
    "f64": np.dtype(np.float64),
    "i64": np.dtype(np.int64),
    "f16": np.dtype(np.float16),
}
# What zipfile, json and NumPy raise on arbitrary bytes, or what using JSON of the wrong shape does.
_DAMAGED_FILE_ERRORS = (
    *(BadZipFile, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def write(file: File, header: dict[str, Any], arrays: dict[str, NDArray]) -> None:
    """Write an archive. The same content always gives the same bytes."""
    header = {"format": FORMAT, "version": VERSION, "gpucx": __version__} | header
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(atomic_path(file))
        archive = stack.enter_context(ZipFile(file, "w"))
        archive.writestr(ZipInfo(_HEADER_ENTRY), json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            extension = "f16" if array.dtype == np.float16 else f"{array.dtype.kind}64"
            little_endian = _DTYPE_BY_EXTENSION[extension].newbyteorder("<")
            raw = array.astype(little_endian, copy=False).tobytes()
            archive.writestr(ZipInfo(f"{name}.{extension}"), raw)


@contextmanager
def read(file: File) -> Iterator[tuple[Any, dict[str, NDArray]]]:
    """Yield the header and the arrays, which are flat.

    This is a context manager so that an error which the caller raises while interpreting them is
    also reported as a damaged file.
    """
    file_name = "The file"
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file_name = printable(file)
            file = stack.enter_context(Path(file).open("rb"))
        try:
            archive = stack.enter_context(ZipFile(file))
            header = json.loads(_read_entry(archive, _HEADER_ENTRY))
            version = header["version"]
            if header["format"] != FORMAT or type(version) is not int or version < 1:
                raise ValueError("Its header names another format.")
            if version <= VERSION:
                yield header, _read_arrays(archive)
                return
        except _DAMAGED_FILE_ERRORS as error:
            cause = printable(error)[:200]
            raise ValueError(f"{file_name} is damaged, or is not a gpucx model: {cause}") from error
    # Raised outside the `try`, so that a newer file is not called damaged.
    raise ValueError(
        f"{file_name} is a version {version} model, but this gpucx reads up to version {VERSION}. "
        "Upgrade gpucx to use it."
    )


def _read_arrays(archive: ZipFile) -> dict[str, NDArray]:
    bytes_before_directory = archive.start_dir  # a ZIP file's directory follows all its entries
    if sum(info.file_size for info in archive.infolist()) > bytes_before_directory:
        raise ValueError("Its ZIP entries overlap, or are compressed.")
    arrays = {}
    for entry in set(archive.namelist()) - {_HEADER_ENTRY}:
        name, _, extension = entry.rpartition(".")
        dtype = _DTYPE_BY_EXTENSION[extension]
        raw = _read_entry(archive, entry)
        arrays[name] = np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype)
    return arrays


def _read_entry(archive: ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    if info.compress_type != ZIP_STORED:
        raise ValueError(f"{name} is compressed.")
    return archive.read(info)
