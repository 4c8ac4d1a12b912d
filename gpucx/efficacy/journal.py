"""The journal: a file of finished problems, from which an interrupted study resumes.

It has a header line, and then one line of JSON, ``[gpucx version, result]``, for each problem.
"""

import json
from contextlib import suppress
from pathlib import Path

from gpucx import __version__
from gpucx.efficacy.problems import ProblemResult

_JOURNAL_HEADER = b"gpucx study journal"


def open_journal(path: Path) -> dict[str, ProblemResult]:
    """Return the results that this version of gpucx has recorded, by key. Create a missing file."""
    content = path.read_bytes() if path.exists() else b""
    if content and not content.startswith(_JOURNAL_HEADER):
        raise ValueError(
            f"{path} already exists and is not a study journal, so it was not changed. Choose "
            "another file name."
        )
    if not content:
        path.write_bytes(_JOURNAL_HEADER)
    results = {}
    for line in content.splitlines()[1:]:
        # If the study was killed while writing a line, skip it, so that the problem is run again.
        with suppress(ValueError):
            version, result = json.loads(line)
            if version == __version__:
                results[result["key"]] = result
    return results


def append_to_journal(path: Path, result: ProblemResult) -> None:
    """Record one result. The newline comes first, in case the previous line was cut short."""
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps([__version__, result]))
