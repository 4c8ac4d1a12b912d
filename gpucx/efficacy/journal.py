"""The file of solved problems from which a study resumes: a heading, then one JSON line each."""

import json
from contextlib import suppress
from pathlib import Path

from gpucx import __version__
from gpucx.efficacy.problems import Record

_HEADING = b"gpucx study journal"


def open_journal(path: Path) -> dict[str, Record]:
    """Start the journal if it is new; return what this version of gpucx has recorded, by key."""
    content = path.read_bytes() if path.exists() else b""
    if content and not content.startswith(_HEADING):
        raise ValueError(f"{path} is not a study journal, so it is left alone. Name another file.")
    if not content:
        path.write_bytes(_HEADING)
    records = {}
    for line in content.splitlines()[1:]:
        # A kill can cut a line short. That problem is solved again.
        with suppress(ValueError):
            version, record = json.loads(line)
            if version == __version__:
                records[record["key"]] = record
    return records


def append(path: Path, record: Record) -> None:
    """Add a record, on a new line even if the last was cut short."""
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps([__version__, record]))
