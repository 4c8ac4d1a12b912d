"""The numbers that shape the advice on filters, and the study that it is learned from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EfficacySettings:
    """rules.json was learned with these defaults. A change may need the study to be rerun."""

    # Advice. It is meant to be quick, so it measures only part of a large table.
    max_advice_rows: int = 10_000
    max_advice_classes: int = 50  # only if a rule uses an F or L measure, computed for every pair
    # The study samples its problems down to a few hundred rows. So a table counts as unlike them
    # only if it has more than this many times the rows of the largest.
    max_row_ratio: float = 10

    # Measuring a filter's gain by cross-validation.
    folds: int = 10
    repeats: int = 3  # ten folds alone are few for a signed-rank test
    significance_level: float = 0.1  # of that test

    # The study's problems.
    noise_rates: tuple[float, ...] = 0.05, 0.10, 0.15  # each is used for features, and for labels
    class_pairs_per_file: int = 2  # so that a file of many classes does not dominate the study

    # The decision tree for each filter. It is small, so that its rules can be read.
    max_tree_depth: int = 3
    min_leaf_share: float = 0.05  # of the problems
    # In bits per problem. Splits that gain less fit only a few of the data files.
    min_information_gain: float = 0.06

    @property
    def min_class_rows(self) -> int:
        """The study leaves out smaller classes, which would be missing from some test folds."""
        return self.folds


DEFAULT_SETTINGS = EfficacySettings()
