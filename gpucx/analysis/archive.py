"""The container of a saved model: a ZIP file with a JSON header and raw float64 arrays.

Members are stored uncompressed, so a file cannot unpack to more than its own size, and ZIP's
checksums catch damage.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from gpucx import __version__
from gpucx.backends.protocol import Floats
from gpucx.data.atomic import replacing
from gpucx.data.text import printable

File: TypeAlias = str | os.PathLike[str] | BinaryIO

FORMAT, VERSION = "gpucx-model", 2
_HEADER = "model.json"
# What zipfile, json and NumPy raise on arbitrary bytes, and Python on JSON of the wrong shape.
_DAMAGE = (
    *(BadZipFile, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def write(file: File, header: dict[str, Any], arrays: dict[str, Floats]) -> None:
    """Write an archive. The same content always gives the same bytes."""
    header = {"format": FORMAT, "version": VERSION, "gpucx": __version__} | header
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(replacing(file))
        archive = stack.enter_context(ZipFile(file, "w"))
        archive.writestr(ZipInfo(_HEADER), json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            archive.writestr(ZipInfo(f"{name}.f64"), array.astype("<f8", copy=False).tobytes())


@contextmanager
def reading(file: File, names: Sequence[str]) -> Iterator[tuple[Any, dict[str, Floats]]]:
    """Yield the header and the flat arrays. A failure to make sense of them counts as damage."""
    label = "The file"
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            label, file = printable(file), stack.enter_context(Path(file).open("rb"))
        try:
            archive = stack.enter_context(ZipFile(file))
            header = json.loads(_member(archive, _HEADER))
            version = header["version"]
            if header["format"] != FORMAT or type(version) is not int or version < 1:
                raise ValueError("Its header names another format.")
            if version <= VERSION:
                raw = {
                    name: np.frombuffer(_member(archive, f"{name}.f64"), "<f8") for name in names
                }
                yield header, {name: array.astype(np.float64) for name, array in raw.items()}
                return
        except _DAMAGE as error:
            cause = printable(error)[:200]
            raise ValueError(f"{label} is damaged, or is not a gpucx model: {cause}") from error
    raise ValueError(
        f"{label} is a version {version} model, but this gpucx reads up to version {VERSION}. "
        "Upgrade gpucx to use it."
    )


def _member(archive: ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    if info.compress_type != ZIP_STORED:
        raise ValueError(f"{name} is compressed.")
    return archive.read(info)
