"""Compare a measure's value with its values on real data sets, so that users can interpret it.

reference.json holds every measure of the data sets of the efficacy study.
`benchmarks/reference_profiles.py` writes it.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpucx.complexity.catalog import CONVENTIONS

REFERENCE_PATH = Path(__file__).with_name("reference.json")
_STORED_DIGITS = 4  # the significant digits of the values in that file


@dataclass(frozen=True)
class Standing:
    """How a measure's value compares with those of the reference data sets."""

    harder_than: float  # the share of the data sets that are easier; one that ties counts half
    median: float  # of their values
    nearest: str  # the name of the data set whose value is closest


def reference_sets() -> list[str]:
    """The names of the reference data sets."""
    return _load_reference()["sets"]


def standing_of(convention: str, measure: str, value: float) -> Standing:
    """Compare a value of one measure with the reference data sets."""
    reference_values = np.array(_load_reference()[convention][measure], np.float64)
    # Rounded as the stored values are, so that a reference data set ties with itself.
    signs = np.sign(round_like_reference(value) - reference_values)
    share_below = float(signs.mean() + 1) / 2  # a lower value counts 1, and an equal one a half
    high_is_harder = CONVENTIONS[convention].measures[measure].harder == "high"
    finite_value = min(value, reference_values.max())
    return Standing(
        harder_than=share_below if high_is_harder else 1 - share_below,
        median=float(np.median(reference_values)),
        nearest=reference_sets()[np.abs(reference_values - finite_value).argmin()],
    )


def difficulty_summary(convention: str, n3: float) -> str:
    """Two sentences for the user on how hard a table is, judged by its N3."""
    standing = standing_of(convention, "N3", n3)
    return (
        f"For {n3:.1%} of the rows, the most similar row has another label (N3). By that measure, "
        f"this table is harder than {standing.harder_than:.0%} of {len(reference_sets())} real "
        f"data sets, and closest to the {standing.nearest!r} data set."
    )


def round_like_reference(value: float) -> float:
    """A value rounded to the significant digits of the reference file."""
    return float(f"{value:.{_STORED_DIGITS}g}")


@cache
def _load_reference() -> dict[str, Any]:
    return json.loads(REFERENCE_PATH.read_bytes())
