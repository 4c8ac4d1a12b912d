"""Older model files, brought to the current format. Nothing else knows how those differ."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from gpucx.analysis.model.members import Arrays
from gpucx.io.cells import unique_names
from gpucx.io.reading import Reading

_MOST_COLUMNS = 2**17  # so that a damaged count cannot exhaust the memory


def migrated(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """A file's header and arrays, as if it had been saved now."""
    if header["version"] < 2:
        header = _from_version_1(header)
    if header["version"] < 3:
        header, arrays = _from_version_2(header), {f"svm.{n}": one for n, one in arrays.items()}
    if "names" not in header["reading"]:
        header = header | {"reading": _with_names(header["reading"], header["target"])}
    return header, arrays


def with_dates_as_seconds(X: pd.DataFrame, numeric: pd.Index) -> pd.DataFrame:
    """Version 1 learned a date as the time since 1970, and `Model.dates_as_seconds` says so."""
    dates = [name for name in numeric if X[name].dtype.kind == "M"]
    epoch = pd.Timestamp(0, tz="UTC")
    return X.assign(**{name: pd.to_datetime(X[name], utc=True) - epoch for name in dates})


def _with_names(reading: dict[str, Any], target: str | None) -> dict[str, Any]:
    """It counted the file's columns. That gives their names only if it had no header."""
    names = unique_names([""] * min(reading["columns"] or 0, _MOST_COLUMNS))
    kept = {key: value for key, value in reading.items() if key not in ("columns", "unnamed")}
    return kept | {"names": names if target in names else []}


def _from_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """It had no probabilities, and so no calibration: its machines vote."""
    added = {"dtype": None, "calibration": None, "reading": asdict(Reading())}
    return header | added | {"dates_as_seconds": True}


def _from_version_2(header: dict[str, Any]) -> dict[str, Any]:
    """Its one member was an SVM, with a hard minimum in its margins."""
    svm = {name: header[name] for name in ("encoder", "kernel", "counts")}
    if (calibration := header["calibration"]) is not None:
        calibration = calibration | {"weights": [calibration["slope"]]}
    members = [{"name": "svm", "softness": 0, **svm}]
    return header | {"members": members, "calibration": calibration}
