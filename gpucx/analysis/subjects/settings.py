"""The thresholds for detecting that rows belong to the same subject, such as a patient.

A row's *match* is another row of its subject, and a *non-match* is a row of any other subject.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SubjectSettings:
    """The module named above each group explains its terms."""

    # Whether groups leak labels (criteria.py): a match must predict a row's label better than a
    # similar non-match does, both significantly and by a wide margin.
    min_standard_errors: float = 3.0
    max_error_ratio: float = 0.6  # of the matches' errors to the non-matches'

    # Whether the table can be split by the groups (criteria.py).
    min_subjects: int = 12  # fewer are ordinary categories, and too few to split by
    min_subjects_per_class: int = 4  # or holding one out would remove most of its class
    max_subject_fraction: float = 0.1  # of the rows; a larger group would unbalance a split

    # Identifier columns (identifiers.py).
    screening_rows: int = 500  # enough to see whether a column's values recur
    max_identifier_columns: int = 16  # that are tested: those with the most distinct values
    # A column whose name does not mark it as an identifier needs a stricter `max_error_ratio`. The
    # second is for groups of over `max_small_subject_rows`, which are often useful categories.
    max_unnamed_error_ratios: tuple[float, float] = 0.35, 0.05
    max_small_subject_rows: int = 8

    # Tight clusters (probes.py, clusters.py). The first four bound the cost of the search.
    probe_rows: int = 300
    sample_rows: int = 30_000
    max_columns: int = 64  # those with the most distinct values
    neighbors: int = 64  # so a subject with more rows is not found
    em_steps: int = 30
    refinements: int = 4  # rounds of learning the column weights from the matches
    # As few as half of the guessed pairs are matches, so a quantile below the median is used.
    variance_quantile: float = 0.4
    resolution: float = 0.01  # in standard deviations; a smaller difference counts as none
    radius_grid: tuple[float, float, int] = 1e-3, 100, 121  # tried radii, as `np.geomspace` takes
    gap_ratio: float = 1.5  # no row should lie between a cluster's radius and this multiple of it
    gap_penalty: float = 2.0  # a probe with a row in that gap cancels so many probes with a match
    min_matched_probes: int = 4  # after that penalty; fewer could be an accident
    max_shuffled_match_ratio: float = 0.25  # of the matches that remain when columns are shuffled
    min_stable_weight: float = 0.1  # relative to the highest, for a column that matches agree in
    max_skipped_columns: int = 8  # of those, in which a missing value costs one more search
    max_duplicate_ratio: float = 0.1  # of a match's distance to a non-match's, for near duplicates

    # Oversampling (oversampling.py).
    min_repeat_fraction: float = 0.2  # of the rows; fewer repeats cannot inflate a score much
    max_diversity_ratio: float = 0.7  # of an oversampled class's diversity to the highest class's
    min_distinct_rows: int = 8  # a class with fewer cannot be split between training and test
