"""The numbers that shape the filters' results, apart from each filter's own parameters.

The constants of C4.5 are compiled into its loops, so they are in tree.py and pruning.py.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FilterSettings:
    """The shipped advice on filters was learned with these defaults."""

    # C4.5's confidence level for pruning. A lower one prunes more.
    tree_confidence: float = 0.25  # Quinlan's default
    ef_tree_confidence: float = 0.1  # EF's tree is pruned harder
    # Added to the diagonal of the linear discriminant's covariance, as a share of each column's
    # variance, so that a singular covariance can be inverted.
    discriminant_ridge: float = 1e-4

    # INFFC. Its logistic regression is refitted in every round and only has to vote, so a loose
    # tolerance will do.
    inffc_knn_neighbors: int = 3  # as in the paper
    logistic_tol: float = 1e-3
    logistic_max_iter: int = 1000
    # The paper removes a row whose score is above 0. Votes that cancel can leave a rounding error.
    inffc_score_threshold: float = 1e-12


DEFAULT_SETTINGS = FilterSettings()
