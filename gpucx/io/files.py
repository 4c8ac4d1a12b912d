"""What a file's name and first bytes say about its format, and errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

_CODECS = {
    ".br": "brotli",
    ".bz2": "bz2",
    ".gz": "gzip",
    ".gzip": "gzip",
    ".lz4": "lz4",
    ".zst": "zstd",
    ".zstd": "zstd",
}


def compression(path: Path) -> str | None:
    """Arrow's name for the compression that the file name implies, or None."""
    return _CODECS.get(path.suffix.lower())


def extension(path: Path) -> str:
    """The lower-case extension of the format, ignoring compression: ".csv" for t.CSV.gz."""
    return Path(path.stem if compression(path) else path.name).suffix.lower()


def first_bytes(path: Path) -> bytes:
    """Enough of the file's start to hold any format's magic number."""
    with path.open("rb") as file:
        return file.read(10)


def unzipped_size(archive: ZipFile) -> int:
    """The uncompressed size in bytes that a zip archive declares."""
    return sum(entry.file_size for entry in archive.infolist())


@contextmanager
def errors_naming(source: str) -> Iterator[None]:
    """Start the message of any ValueError from this block with the file's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error


@contextmanager
def parsing_as(format_name: str, advice: str = "") -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into a ValueError."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        message = f"It cannot be read as {format_name}: {error}"
        raise ValueError(f"{message}. {advice}" if advice else message) from error
