"""Atomic file writes: a file appears complete, or the old one is left untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_destination(path: Path) -> None:
    """Raise an error if no file can be written at `path`."""
    folder = Path(os.path.realpath(path)).parent
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, so it cannot be written as a file.")
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder} to write {path.name} in.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"The folder {folder} is read-only, so {path.name} cannot go there.")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` unless the block raises.

    It has the same file name as `path`, because writers choose a format by the extension.
    """
    check_destination(Path(path))
    destination = Path(os.path.realpath(path))
    # Not a TemporaryDirectory: on Windows its files would be accessible only to their owner.
    folder = destination.parent / f".gpucx-{secrets.token_hex(8)}"
    folder.mkdir()
    try:
        temporary = folder / Path(path).name
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, temporary)
        temporary.replace(destination)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
