"""Two tests for proposed groups of rows: that they leak labels, and can be kept whole."""

import numpy as np

from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.types import Indices


def groups_leak_labels(labels: Indices, max_error_ratio: float, settings: SubjectSettings) -> bool:
    """Whether a row of the same group predicts a label clearly better than a row of another.

    `labels` has the shape (3, n): the labels of n rows, of a *match* from the same group as each,
    and of a *non-match* from another group. The matches must make at most `max_error_ratio` times
    the non-matches' errors, and the difference must pass McNemar's test.
    """
    row_labels, match_labels, non_match_labels = labels
    match_errors = match_labels != row_labels
    non_match_errors = non_match_labels != row_labels
    difference = np.count_nonzero(non_match_errors) - np.count_nonzero(match_errors)
    standard_error = np.sqrt(np.count_nonzero(match_errors != non_match_errors))
    is_significant = difference > settings.min_standard_errors * standard_error
    return bool(is_significant and match_errors.sum() <= max_error_ratio * non_match_errors.sum())


def can_split_by(groups: Indices, labels: Indices, settings: SubjectSettings) -> bool:
    """Whether there are enough groups, overall and in the typical class, and none is too large.

    If a class has only a group or two, as in face recognition, telling groups apart is the task.
    """
    sizes = np.bincount(groups)
    groups_per_class = np.bincount(labels, 1 / sizes[groups])  # a mixed group counts in part
    return bool(
        np.count_nonzero(sizes) >= settings.min_subjects
        and np.median(groups_per_class[labels]) >= settings.min_subjects_per_class
        and sizes.max() <= settings.max_subject_fraction * len(groups)
    )
