"""Where a measure's value stands among those of real data sets.

`benchmarks/reference_profiles.py` writes the values, from the sets of the efficacy study.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpucx.complexity.catalog import CONVENTIONS

REFERENCE = Path(__file__).with_name("reference.json")
DIGITS = 4  # significant ones, to which the values are stored and compared


@dataclass(frozen=True)
class Standing:
    """A value among the reference sets'."""

    harder_than: float  # the share of them, with those that tie counting half
    median: float
    nearest: str  # the set whose value is closest


def reference_sets() -> list[str]:
    """The names of the data sets."""
    return _reference()["sets"]


def standing_of(convention: str, measure: str, value: float) -> Standing:
    values = np.array(_reference()[convention][measure], np.float64)
    above = float(np.sign(rounded(value) - values).mean() + 1) / 2
    rises = CONVENTIONS[convention].measures[measure].harder == "high"
    nearest = reference_sets()[np.abs(values - min(value, values.max())).argmin()]
    return Standing(above if rises else 1 - above, float(np.median(values)), nearest)


def summary_of(convention: str, n3: float) -> str:
    """How hard a table is, in a sentence."""
    standing = standing_of(convention, "N3", n3)
    return (
        f"For {n3:.1%} of the rows, the most similar row has another label (N3). That is harder "
        f"than {standing.harder_than:.0%} of {len(reference_sets())} real data sets, and closest "
        f"to {standing.nearest}."
    )


def rounded(value: float) -> float:
    return float(f"{value:.{DIGITS}g}")


@cache
def _reference() -> dict[str, Any]:
    return json.loads(REFERENCE.read_bytes())
