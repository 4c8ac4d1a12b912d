"""The numbers that shape an analysis, and what its caller chose."""

from dataclasses import dataclass, replace

import numpy as np

from gpucx.analysis.model.calibration import GOALS, Goal
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.splits import with_groups
from gpucx.analysis.subjects.settings import SubjectSettings
from gpucx.backends.protocol import Indices
from gpucx.data.sampling import Random
from gpucx.data.table import Table
from gpucx.data.validation import check_option
from gpucx.trees import TreeSettings

MODELS = "auto", "svm", "trees"


@dataclass(frozen=True)
class AnalysisSettings:
    """A pair is the least and the most rows, between which a number of cells sets the limit."""

    # Testing.
    cross_validated_rows: int = 240  # a quarter of fewer cannot pin a score to within ten points
    repeats: int = 3
    most_folds: int = 10
    second_model_rows: int = 10_000  # for the score on the latest rows, or on seen subjects
    subjects: SubjectSettings = SubjectSettings()
    least_subject_share: float = 0.25  # of the rows have mates, for a score on seen subjects
    # A test table in which more of the rows are of training subjects is meant to test those.
    most_shared_subjects: float = 0.5

    # The weekday, month and hour of dates, which pilot trees must show to help.
    least_calendar_rows: int = 100
    calendar_rows: int = 20_000
    most_date_columns: int = 3

    # What the model relies on.
    explained_rows: tuple[int, int] = 10, 200
    explanation_work: float = 1e11  # as `backends.effort` counts
    most_explained_columns: int = 500

    # Large tables. `exact` lifts these limits.
    large_rows: tuple[int, int] = 10_000, 30_000
    large_cells: int = 8_000_000
    sample_rows: tuple[int, int] = 5000, 20_000  # that are profiled, or searched for neighbours
    sample_cells: int = 4_000_000
    least_profiled_pairs: int = 100  # of classes, over which the F and L measures are averaged
    pair_work: float = 3e9  # past those, the multiply-adds that the pairs' Gram matrices may take
    rare_class_rows: int = 100  # that a sample keeps of each class
    tree_rows: tuple[int, int] = 20_000, 100_000  # that trees, and validation, draw from
    tree_cells: int = 10_000_000
    minor_svm_rows: int = 8000  # for an SVM that only assists the trees

    # Validation: a pilot of each member, which also judges the optional stages.
    validation_share: float = 0.25
    least_validated_rows: int = 1500  # folds take turns until so many rows have served
    most_validated_rows: int = 5000
    pilot_rows: int = 4000
    pilot_trees: TreeSettings = TreeSettings(
        learning_rate=0.2, most_trees=200, least_rounds=12, patience=6, most_columns=64
    )
    periods: int = 10  # that stand in for groups, when rows have times
    mostly_alone: float = 0.9  # groups for each row; with fewer, tuning must leave out whole groups

    # The members.
    least_tree_rows: int = 250  # fewer cannot show that a second member helps
    most_tree_classes: int = 30  # trees cost a tree for each class and round
    # The weaker member must cut the stronger one's log loss by this share of it, or of its gain
    # over guessing if that is less. Weaker trees must gain more as classes and columns grow.
    least_member_gain: float = 0.003
    cheap_tree_classes: int = 5
    cheap_tree_columns: int = 64
    # From so many times the usual cost, trees are dropped after one fold if their log loss is so
    # many times the SVM's.
    costly_trees: float = 4.0
    outclassed_log_loss: float = 1.25
    trees: TreeSettings = TreeSettings()
    tree_folds: tuple[int, int] = 6, 4  # for two classes, and for more
    # Members gain unequally from the rows that their pilots lack. So the final SVM spares a share
    # of the rows, on which the final members are blended, if that gives enough of them.
    spared_share: float = 0.1
    least_spared_rows: int = 1000
    softness: float = 0.2  # see `class_margins`; more suits overlap, but blurs many clear classes

    # A stage is kept if it lowers the Brier score of paired rows by this many standard errors.
    least_standard_errors: float = 2.0
    least_brier_gain: float = 0.001  # a near-perfect model gains steadily, but nothing of use


@dataclass(frozen=True)
class Request:
    """What the caller asked for."""

    seed: int
    goal: Goal = "balanced"
    model: str = "auto"
    exact: bool = False
    preference: Preference | None = None
    groups_only_for_testing: bool = False
    settings: AnalysisSettings = AnalysisSettings()

    def __post_init__(self) -> None:
        check_option(self.goal, "goal", GOALS)
        check_option(self.model, "model", MODELS)
        check_option(self.exact, "exact", (False, True))

    def rng(self, stream: int = 0) -> Random:
        return np.random.default_rng([self.seed, stream])

    def training_rows(self, table: Table, rows: Indices) -> Table:
        """These rows, with the groups that a model must respect as it learns."""
        taken = table.take(rows)
        return with_groups(replace(taken, groups=None)) if self.groups_only_for_testing else taken

    def sample_size(self, table: Table) -> int | None:
        """How many rows stand in for a table where every pair is compared. None if it is small."""
        own = self.settings
        if len(table) <= self.limit(table, own.large_cells, own.large_rows):
            return None
        return self.limit(table, own.sample_cells, own.sample_rows)

    def profiled_pairs(self, table: Table) -> int | None:
        """How many pairs of classes a profile can afford. None if all."""
        own, classes = self.settings, len(table.sizes)
        rows = 2 * len(table) / classes
        work = rows * table.width * min(rows, table.width)
        most = max(own.least_profiled_pairs, int(own.pair_work / work))
        return None if self.exact or most >= classes * (classes - 1) // 2 else most

    def limit(self, table: Table, cells: int, rows: tuple[int, int]) -> int:
        return len(table) if self.exact else int(np.clip(cells // table.width, *rows))
