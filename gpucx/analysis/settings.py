"""The tunable numbers of an analysis, and the options that its caller chose.

The model is a blend of *members*: an SVM, boosted trees, or both. A *pilot* is a quick fit of a
member on a sample of the training rows. Pilots are scored on validation rows to choose the members
and the optional stages. A *subject* is whatever several rows describe, such as one patient.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpucx.analysis.model.calibration import GOALS, Goal
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.splits import with_groups
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.types import Indices
from gpucx.data.sampling import Random
from gpucx.data.table import Table
from gpucx.data.validation import check_option
from gpucx.svm.settings import SvmSettings
from gpucx.trees import TreeSettings

MODELS = "auto", "svm", "trees"


@dataclass(frozen=True)
class AnalysisSettings:
    """The thresholds and sample sizes of an analysis.

    Some limits on rows have two settings, as with `sample_cells` and `sample_rows`. The limit is
    as many rows as hold that many cells, clipped to that range. So wider tables get fewer rows.
    """

    # Testing. Smaller tables are cross-validated, because a quarter of their rows cannot measure
    # a score to within ten points.
    cross_validated_rows: int = 240
    cross_validation_repeats: int = 3  # odd, so that one repeat has the median score
    max_folds: int = 10  # each fold builds the whole model again
    second_model_rows: int = 10_000  # bounds the extra model for the latest rows or seen subjects
    min_groups_for_variance: int = 5  # fewer cannot show how much scores vary between groups
    max_calibration_bins: int = 10
    min_calibration_bin_rows: int = 20  # the observed share in a smaller bin is mostly noise

    # Subjects that are inferred from the table.
    subjects: SubjectSettings = SubjectSettings()
    # Seen subjects get a score of their own if this share of the rows has a subject in common
    # with another row.
    min_repeated_subject_share: float = 0.25
    # If more of a test table's rows are of training subjects, it is meant to test such subjects.
    max_shared_subject_share: float = 0.5

    # Dates. Their weekday, month and hour are used only if they improve pilot trees.
    compact_date_screen_rows: int = 1000  # the first rows are searched for numbers like 20200131
    min_distinct_days: int = 4  # with fewer, the latest quarter of the rows is not a later period
    min_date_trial_rows: int = 100  # fewer cannot show a gain
    max_date_trial_rows: int = 20_000  # each part of each column costs a round of pilots
    max_date_columns: int = 3

    # Column importance, which is estimated on as many rows as the budget allows.
    importance_rows: tuple[int, int] = 10, 200
    importance_work: float = 1e11  # multiply-adds, as `backends.effort` counts them
    max_importance_columns: int = 500  # the less relevant ones are explained together

    # Checks on columns.
    min_column_check_rows: int = 30  # with fewer, a column can match the label by accident
    column_check_rows: int = 4000  # the sample for stability and redundancy
    # A table is wide, and its selection may be luck, with this many columns and no more than this
    # many rows for each. The selection is then repeated on resamples.
    min_wide_columns: int = 50
    max_wide_rows_per_column: int = 10
    stability_repeats: int = 2
    stability_left_out_share: float = 0.2  # so each repeat gives five resamples
    min_stable_share: float = 0.8  # of the resamples must keep a column for it to count as stable
    # A column gives the label away if it alone reaches this balanced accuracy on held-out rows.
    min_giveaway_score: float = 0.97
    giveaway_candidates: int = 20  # such a column would be among the most relevant
    giveaway_rows: int = 20_000  # a lookup is cheap, and needs to have seen most values
    giveaway_test_share: float = 0.25
    # Two columns are redundant from this rank correlation or symmetric uncertainty.
    min_redundant_similarity: float = 0.9
    redundancy_candidates: int = 100  # the most relevant columns; every pair is compared
    min_rows_per_value: int = 5  # symmetric uncertainty is near 1 for any columns of unique values

    # Large tables. `exact` lifts these limits.
    large_rows: tuple[int, int] = 10_000, 30_000  # a table with more is sampled
    large_cells: int = 8_000_000
    sample_rows: tuple[int, int] = 5000, 20_000  # that are profiled, or searched for neighbours
    sample_cells: int = 4_000_000
    rare_class_rows: int = 100  # that the sample keeps of each class, so that it can be judged
    # The F and L measures are means over pairs of classes. At least this many pairs are measured,
    # and more while their Gram matrices fit a budget of multiply-adds.
    min_profiled_pairs: int = 100
    pair_work: float = 3e9
    tree_rows: tuple[int, int] = 20_000, 100_000  # the sample for the trees and for validation
    tree_cells: int = 10_000_000
    secondary_svm_rows: int = 8000  # enough for an SVM that is the weaker member

    # Validation.
    validation_share: float = 0.25
    min_validation_rows: int = 1500  # folds are added until they hold this many rows
    max_validation_rows: int = 5000  # in one fold
    pilot_rows: int = 4000
    pilot_trees: TreeSettings = TreeSettings(
        learning_rate=0.2, max_trees=200, min_rounds=12, patience=6, max_columns=64
    )
    n_periods: int = 10  # rows with times are cut into periods, which then serve as groups
    # With fewer groups for each row, leave-one-out estimates are too optimistic. Tuning and the
    # measure of overlap must then leave out whole groups.
    min_groups_per_row_for_tuning: float = 0.9
    min_groups_per_row_for_overlap: float = 0.99

    # The members.
    min_rows_for_trees: int = 250  # fewer cannot show that a second member helps
    max_classes_for_trees: int = 30  # each round of boosting grows a tree for each class
    # The weaker member must cut the stronger one's log loss by this share of that loss, or of its
    # gain over guessing if that is less.
    min_member_gain: float = 0.003
    # Past this many classes or columns trees are slow, so as the weaker member they must gain more.
    cheap_tree_classes: int = 5
    cheap_tree_columns: int = 64
    # Trees that cost this many times the usual are first tried on one fold. They are dropped there
    # if their log loss is more than this many times the SVM's.
    min_cost_for_early_check: float = 4.0
    max_early_log_loss_ratio: float = 1.25
    svm: SvmSettings = SvmSettings()
    trees: TreeSettings = TreeSettings()
    tree_folds: tuple[int, int] = 6, 4  # for two classes, and for more
    # The members gain unequally from the rows that their pilots lack, so pilots can give the wrong
    # blend. The final SVM therefore leaves out this share of the rows, if that is enough rows, and
    # the final members are blended on them.
    blending_share: float = 0.1
    min_blending_rows: int = 1000
    softness: float = 0.2  # see `class_margins`; more suits overlap, but blurs many clear classes

    # A stage is kept if it lowers the Brier score of the same rows by this many standard errors.
    min_standard_errors: float = 2.0
    min_brier_gain: float = 0.001  # a near-perfect model can gain significantly but uselessly

    # Cross-validating the effect of the `clean` and `select` commands.
    min_effect_rows: int = 20  # fewer give no useful score
    max_effect_rows: int = 4000  # each fold tunes up to two SVMs
    max_effect_classes: int = 100  # an SVM has a machine for each pair of classes

    # Where the wording changes.
    few_test_rows: int = 50  # with fewer, the scores are called rough
    notable_copy_share: float = 0.01  # of the training rows; fewer copies are not mentioned
    moderate_overlap: float = 0.1
    heavy_overlap: float = 0.25


DEFAULT_SETTINGS = AnalysisSettings()


@dataclass(frozen=True)
class Request:
    """The caller's options, and the sample sizes that follow from them."""

    seed: int
    goal: Goal = "balanced"
    model: str = "auto"
    exact: bool = False  # whether to use every row, and never a sample
    preference: Preference | None = None  # the positive class and threshold
    groups_only_for_testing: bool = False  # whether validation and tuning may ignore the groups
    settings: AnalysisSettings = DEFAULT_SETTINGS

    def __post_init__(self) -> None:
        check_option(self.goal, "goal", GOALS)
        check_option(self.model, "model", MODELS)
        check_option(self.exact, "exact", (False, True))

    def rng(self, stream: int = 0) -> Random:
        """A new generator. Each step has its stream, so that skipping one changes no other."""
        return np.random.default_rng([self.seed, stream])

    def training_table(self, table: Table, rows: Indices) -> Table:
        """These rows, with the groups that validation and tuning must keep whole."""
        training = table.training_subset(rows)
        if self.groups_only_for_testing:
            return with_groups(replace(training, groups=None))  # group only the copies of a row
        return training

    def sample_size(self, table: Table) -> int | None:
        """How many rows to use in steps that compare every pair. None means all of them."""
        settings = self.settings
        if len(table) <= self.row_limit(table, settings.large_cells, settings.large_rows):
            return None
        return self.row_limit(table, settings.sample_cells, settings.sample_rows)

    def max_class_pairs(self, table: Table) -> int | None:
        """How many pairs of classes the profile can afford to measure. None means all of them."""
        settings = self.settings
        n_classes = len(table.class_sizes)
        rows_per_pair = 2 * len(table) / n_classes
        # The cost of the smaller of the pair's two Gram matrices.
        work_per_pair = rows_per_pair * table.n_columns * min(rows_per_pair, table.n_columns)
        affordable = max(settings.min_profiled_pairs, int(settings.pair_work / work_per_pair))
        if self.exact or affordable >= n_classes * (n_classes - 1) // 2:
            return None
        return affordable

    def row_limit(self, table: Table, n_cells: int, bounds: tuple[int, int]) -> int:
        """The number of rows that hold `n_cells`, within the bounds. With `exact`, every row."""
        return len(table) if self.exact else int(np.clip(n_cells // table.n_columns, *bounds))
