"""Build the review sheet: the rows whose labels a person should check, each with a reason."""

import numpy as np
import pandas as pd

from gpucx._utils.text import quoted
from gpucx.auditing.labels import LabelFindings
from gpucx.auditing.neighborhoods import NearestRows
from gpucx.auditing.settings import AuditSettings
from gpucx.backends.types import Flags, Indices
from gpucx.data.sampling import Random

RANDOM_REASON = "Random sample, not flagged. Check it to help estimate the errors that were missed."


def rows_to_check(
    findings: LabelFindings,
    nearest: NearestRows,
    verified: Flags,
    settings: AuditSettings,
    rng: Random,
) -> pd.DataFrame:
    """The flagged rows, worst first, and then a few others at random. Indexed by position."""
    flagged = findings.flagged_worst_first()
    n_random = np.clip(settings.random_rows_fraction * len(flagged), *settings.random_rows_range)
    unflagged = np.flatnonzero(~findings.wrong & ~verified)
    random_rows = np.sort(rng.permutation(unflagged)[: int(n_random)])
    rows = np.append(flagged, random_rows)
    target = nearest.target
    columns = {
        "row": nearest.row_numbers[rows],
        "label": target.classes[target.codes[rows]],
        "suggested": target.classes[findings.suggested[rows]],
        "reason": _reasons(flagged, findings, nearest) + [RANDOM_REASON] * len(random_rows),
    }
    return pd.DataFrame(columns, rows)


def _reasons(rows: Indices, findings: LabelFindings, nearest: NearestRows) -> list[str]:
    """A sentence for each flagged row. It cites the neighbours if at least half of them agree."""
    class_names = nearest.target.class_values
    # Neighbours are stored by *pattern*, a set of rows with equal values and label.
    code_of_pattern = np.empty(len(nearest.indices), np.int64)
    code_of_pattern[nearest.pattern_of_row] = nearest.target.codes
    neighbor_codes = code_of_pattern[nearest.indices[nearest.pattern_of_row[rows]]]
    n_neighbors = neighbor_codes.shape[1]
    suggested = findings.suggested[rows]
    agreeing = np.count_nonzero(neighbor_codes == suggested[:, None], axis=1)

    reasons = []
    probabilities = findings.chance_wrong[rows]
    for code, n_agreeing, probability in zip(suggested, agreeing, probabilities, strict=True):
        evidence = f"Its values look like {quoted(class_names[code])}"
        if 2 * n_agreeing >= n_neighbors:
            evidence += f", and {n_agreeing} of its {n_neighbors} nearest rows have that label"
        shown = min(probability, 0.99)  # so that rounding cannot show a certainty of 1.00
        reasons.append(f"{evidence}. The probability that its own label is wrong is {shown:.2f}.")
    return reasons
