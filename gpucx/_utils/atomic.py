"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_destination(path: Path) -> None:
    """Refuse a path at which no file can be written."""
    folder = Path(os.path.realpath(path)).parent
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, so it cannot be written as a file.")
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder} to write {path.name} in.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"The folder {folder} is read-only, so {path.name} cannot go there.")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, which takes the place of `path` if all goes well."""
    check_destination(Path(path))
    real = Path(os.path.realpath(path))
    # Not a TemporaryDirectory: on Windows its files would inherit access for their owner alone.
    (folder := real.parent / f".gpucx-{secrets.token_hex(8)}").mkdir()
    try:
        scratch = folder / Path(path).name
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if real.exists():
            shutil.copymode(real, scratch)
        scratch.replace(real)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
