"""The numbers that shape the complexity measures.

The stored reference values and the shipped filter advice were computed with these defaults, and
must be regenerated if one changes.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ComplexitySettings:
    """Choices that hold under every convention. A `Convention` has those that differ."""

    # The neighbours of each row that the shared search lists, which is enough for most rows in most
    # measures. The editing gain looks no further than this for a neighbour to keep.
    listed_neighbors: int = 8
    # The neighbours that vote on whether the editing gain ignores a row. Like the k of an editing
    # filter, it is enough to outvote one or two wrong labels.
    editing_voters: int = 5
    disagreement_neighbors: int = 5  # behind the documented `disagreement` column of `per_row`

    # F1v ignores directions whose variance is below this share of the largest, as R's `ginv` does.
    # It is the square root of float64's epsilon.
    min_variance_share: float = 2**-26
    # A linear SVM's output within this of 0 counts as 0. Rows can lie exactly on the hyperplane, as
    # in XOR, and the solver's error must not decide their class.
    hyperplane_tolerance: float = 1e-4
    min_synthetic_rows: int = 1000  # of each class, so that the classic N4 and L3 vary little
    explained_variance: float = 0.95  # that T3 and T4's principal components hold, as in ECoL

    # These bound memory, and change only the time.
    max_stored_weight_bytes: int = 2**26  # of a class's graph; Hubs recomputes a larger one
    max_listed_sphere_members: int = 2**20  # in one batch of the survey T1's greedy cover


DEFAULT_SETTINGS = ComplexitySettings()
