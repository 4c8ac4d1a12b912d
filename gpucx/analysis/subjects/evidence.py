"""Whether a grouping of rows would let a test reward memory."""

import numpy as np

from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.protocol import Indices


def mates_give_labels_away(labels: Indices, error_ratio: float, settings: SubjectSettings) -> bool:
    """From the labels (3, m) of some rows, of a mate of each, and of an outsider.

    The mates must make at most `error_ratio` of the outsiders' errors, and pass McNemar's test.
    """
    own, mates, outsiders = labels
    mate_errs = mates != own
    outsider_errs = outsiders != own
    gain = np.count_nonzero(outsider_errs) - np.count_nonzero(mate_errs)
    standard_error = np.sqrt(np.count_nonzero(mate_errs != outsider_errs))
    significant = gain > settings.least_standard_errors * standard_error
    return bool(significant and mate_errs.sum() <= error_ratio * outsider_errs.sum())


def can_split_by(groups: Indices, labels: Indices, settings: SubjectSettings) -> bool:
    """Whether there are enough groups, and none is too large.

    Where a class is only a group or two, as in recognising faces, the groups are the task itself.
    """
    sizes = np.bincount(groups)
    enough = np.count_nonzero(sizes) >= settings.least_subjects
    groups_of_class = np.bincount(labels, 1 / sizes[groups])
    divisible = np.median(groups_of_class[labels]) >= settings.least_class_subjects
    return bool(enough and divisible and sizes.max() <= settings.largest_subject * len(groups))
