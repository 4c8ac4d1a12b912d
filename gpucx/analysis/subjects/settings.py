"""The numbers that decide when rows evidently share a subject."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SubjectSettings:
    # Labels. A row's mate is another row of its subject; its outsider is the nearest of any other.
    least_standard_errors: float = 3.0  # by which mates must predict labels better than outsiders
    most_error_ratio: float = 0.6  # of the mates' errors to the outsiders'
    # The same for a column that only its cells mark as an identifier, with small groups and larger.
    most_code_error_ratios: tuple[float, float] = 0.35, 0.05
    small_subject_rows: int = 8
    least_subjects: int = 12  # fewer are categories, and too few to split by
    least_class_subjects: int = 4
    most_identifier_columns: int = 16  # that are tried: those with the most distinct values
    largest_subject: float = 0.1  # share of the rows

    # Tight clusters are looked for around a few rows, among a sample.
    probe_rows: int = 300
    sample_rows: int = 30_000
    most_columns: int = 64  # those with the most distinct values
    neighbors: int = 64  # which bounds the rows of a subject
    em_steps: int = 30
    refinements: int = 4
    resolution: float = 0.01  # of a column's standard deviation; a smaller difference is none
    gap: float = 1.5  # no row should lie between a cluster's radius and this multiple of it
    gap_penalty: float = 2.0  # probes with a mate that one probe with a row in the gap cancels
    least_probes: int = 4  # with a mate, after that
    most_chance_share: float = 0.25  # of their mates, that a table with shuffled columns has too
    stable_weight: float = 0.1  # of the greatest, for a column to be named as one that mates share
    most_skipped_columns: int = (
        8  # of those, where a missing cell does not keep a row from its mates
    )
    duplicate_ratio: float = 0.1  # of a mate's distance to an outsider's, for near duplicates

    # Oversampling.
    least_repeat_share: float = 0.2  # of the rows, for equal rows to be common
    most_variety: float = 0.7  # of the most varied class's; see `oversampled_classes`
    least_copied_patterns: int = 8  # fewer cannot be split between training and test
