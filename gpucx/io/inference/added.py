"""Recognising the columns that gpucx added to a file in an earlier run.

They were computed from the labels, so a model that learned from them would see the answer.
"""

import re

from gpucx.io.cells import RawTable

ADDED_BY_GPUCX = "added by gpucx"
OLD_SUFFIX = " (old)"  # appended to the column names of an earlier prediction

# The columns written by `audit`, by `clean`, and in a review sheet.
_OUTPUT_COLUMNS = [
    "chance_wrong wrong suggested duplicate_of outlier_score outlier sure conflict in_other",
    "noise_score suggested_label row",
    "true_label suggested reason fingerprint row",
]
# Users' own columns may have any of these names but one. So an output is recognised by that name,
# or by several of its other names together.
_UNMISTAKABLE_NAME = "chance_wrong"
_MIN_ORDINARY_NAMES = 3
_RENAMED = r"(?: \(\d+\))?(?: \(old\))*"  # the suffixes that keep repeated names distinct
_PREDICTION_RUN = re.compile(
    rf"(?m)^probability{_RENAMED}\n"
    rf"(?:(?:probability_.+|reason_\d{_RENAMED})\n)*"
    rf"prediction{_RENAMED}$"
)


def prediction_columns(names: list[str]) -> list[str]:
    """The columns that `predict` wrote: a run from ``probability`` to ``prediction``."""
    return [name for run in _PREDICTION_RUN.findall("\n".join(names)) for name in run.split("\n")]


def added_columns(raw: RawTable) -> list[str]:
    """The names of all the columns that gpucx added."""
    names = raw.names
    added = prediction_columns(names)
    for output in _OUTPUT_COLUMNS:
        # For each name, the columns "wrong", "wrong (2)", ..., from the oldest to the newest.
        versions = {
            name: sorted(filter(re.compile(name + _RENAMED).fullmatch, names), key=len)
            for name in output.split()
        }
        counts = sorted(map(len, versions.values()), reverse=True)
        n_shared_versions = counts[_MIN_ORDINARY_NAMES - 1]  # that enough of the names all have
        n_runs = max(len(versions.get(_UNMISTAKABLE_NAME, [])), n_shared_versions)
        if n_runs:  # each run added one version, and any older version is the user's
            added += [name for columns in versions.values() for name in columns[-n_runs:]]
    return list(dict.fromkeys(name for name in added if name in names))
