"""Upgrade the header and arrays of an older model file to the current format.

Only this module knows how the older formats differ.
"""

from dataclasses import asdict
from typing import Any

import pandas as pd

from gpucx.analysis.model.members import Arrays
from gpucx.io.cells import unique_names
from gpucx.io.reading import ReadingRecord

_MAX_SAVED_COLUMN_COUNT = 2**17  # so that a damaged count cannot exhaust the memory


def migrate(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Return a file's header and arrays as the current version would have saved them."""
    if header["version"] < 2:
        header = _upgrade_version_1(header)
    if header["version"] < 3:
        header = _upgrade_version_2(header)
        arrays = {f"svm.{name}": array for name, array in arrays.items()}
    if "names" not in header["reading"]:
        header = header | {"reading": _upgrade_reading(header["reading"], header["target"])}
    return header, arrays


def with_dates_as_seconds(X: pd.DataFrame, numeric_columns: pd.Index) -> pd.DataFrame:
    """Turn dates into the time since 1970, as a model with `dates_as_seconds` was trained."""
    dates = [name for name in numeric_columns if X[name].dtype.kind == "M"]
    epoch = pd.Timestamp(0, tz="UTC")
    return X.assign(**{name: pd.to_datetime(X[name], utc=True) - epoch for name in dates})


def _upgrade_reading(reading: dict[str, Any], target: str | None) -> dict[str, Any]:
    """Replace an older file's count of the training file's columns with their names.

    The names can be recovered only if that file had no header, so that they were generated. The
    sign of that is a target with one of the generated names.
    """
    generated_names = unique_names([""] * min(reading["columns"] or 0, _MAX_SAVED_COLUMN_COUNT))
    kept = {key: value for key, value in reading.items() if key not in ("columns", "unnamed")}
    return kept | {"names": generated_names if target in generated_names else []}


def _upgrade_version_1(header: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no probabilities: its one-against-one SVMs vote. It read dates as numbers."""
    return header | {
        "dtype": None,
        "calibration": None,
        "reading": asdict(ReadingRecord()),
        "dates_as_seconds": True,
    }


def _upgrade_version_2(header: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had only an SVM. A class's score was its lowest margin, as with a softness of 0."""
    svm = {name: header[name] for name in ("encoder", "kernel", "counts")}
    calibration = header["calibration"]
    if calibration is not None:
        calibration = calibration | {"weights": [calibration["slope"]]}
    members = [{"name": "svm", "softness": 0, **svm}]
    return header | {"members": members, "calibration": calibration}
