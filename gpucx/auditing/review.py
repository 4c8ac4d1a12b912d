"""The rows that a person should check, and why."""

import numpy as np
import pandas as pd

from gpucx._utils.text import quoted
from gpucx.auditing.labels import Judgement
from gpucx.auditing.neighborhoods import NearestRows
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.protocol import Flags
from gpucx.data.sampling import Random

RANDOM_REASON = "Random sample. Only these reveal errors that the audit cannot see."


def rows_to_check(
    found: Judgement, nearest: NearestRows, verified: Flags, rng: Random
) -> pd.DataFrame:
    """The flagged rows, worst first, and then a few others at random. Indexed by position."""
    flagged = np.flatnonzero(found.wrong)
    flagged = flagged[np.argsort(-found.chance_wrong[flagged], kind="stable")]
    size = int(np.clip(AuditSettings.random_share * len(flagged), *AuditSettings.random_rows))
    others = np.sort(rng.permutation(np.flatnonzero(~found.wrong & ~verified))[:size])
    rows, target = np.append(flagged, others), nearest.target

    code_of_pattern = np.empty(len(nearest.nearest), np.int64)
    code_of_pattern[nearest.pattern] = target.codes
    near = code_of_pattern[nearest.nearest[nearest.pattern[flagged]]]
    agreeing = np.count_nonzero(near == found.suggested[flagged, None], axis=1)
    names = pd.Series(target.classes).tolist()
    reasons = [
        _reason(quoted(names[code]), count, near.shape[1], score)
        for code, count, score in zip(
            found.suggested[flagged], agreeing, found.chance_wrong[flagged], strict=True
        )
    ]
    columns = {
        "row": nearest.numbers[rows],
        "label": target.classes[target.codes[rows]],
        "suggested": target.classes[found.suggested[rows]],
        "reason": reasons + [RANDOM_REASON] * len(others),
    }
    return pd.DataFrame(columns, rows)


def _reason(suggested: str, agreeing: int, neighbors: int, score: float) -> str:
    said = f"Its cells look like {suggested} (score {min(score, 0.99):.2f})"
    if 2 * agreeing < neighbors:
        return f"{said}."
    return f"{said}, and {agreeing} of its {neighbors} nearest rows have that label."
