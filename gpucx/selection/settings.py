"""The numbers that shape a selection, other than the selectors' own parameters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SelectionSettings:
    """Default rules, tolerances and block sizes of the selectors and of `bayes_error`."""

    # Default rules. The public docstrings quote these.
    # Of the G-test that keeps out columns whose relevance is due to chance.
    significance_level: float = 0.01
    # MRMR has no stopping rule, and each further column costs a pass over the table.
    max_default_mrmr_columns: int = 50
    # ParzenRelief's bandwidth follows the distance to this neighbour: ReliefF's default k.
    bandwidth_neighbor: int = 10
    # For k-NN posteriors, where k = sqrt(n) would make the search slow on a long table.
    max_default_neighbors: int = 50

    # Tolerances. Backends add in different orders, and the rounding error must not decide a tie.
    score_decimals: int = 12  # that weights, merits and error estimates are rounded to
    posterior_tolerance: float = 1e-9  # classes with posteriors this close are tied
    radius_tolerance: float = 1e-9  # relative; a row exactly on MultiSURF's radius is outside it
    min_redundancy: float = 1e-9  # keeps MRMR's quotient finite for independent columns

    # Block sizes. These affect speed and memory only.
    max_task_work: float = 2e9  # multiply-adds in a task over pairs of rows: under a second
    max_distance_matrix_bytes: int = 2**28  # that MultiSURF stores, to compute each distance once
    redundancy_block_columns: int = 64  # compared with all other columns in one pass over the rows
    max_cached_redundancy_blocks: int = 32


DEFAULT_SETTINGS = SelectionSettings()
