"""The numbers that shape an audit's answer. The module named above each group explains its terms.

A *pattern* is a distinct pair of row values and label. Sample sizes count patterns.
"""

from dataclasses import dataclass

from gpucx.stacking import Prior
from gpucx.trees import TreeSettings

Ramp = tuple[tuple[float, ...], tuple[float, ...]]  # the x and y values that `np.interp` takes


@dataclass(frozen=True)
class AuditSettings:
    """`docs/audit.md` says which tables these were chosen on."""

    # The neighbour vote (voters.py).
    neighbors: int = 30
    # The vote averages k-nearest-neighbour votes, given as (k, weight), so nearer rows count more.
    # A k above `neighbors` is cut down to it.
    neighbor_votes: tuple[tuple[float, float], ...] = (
        *((k, 0.2) for k in (float("inf"), 16, 8, 4)),
        *((k, 0.1) for k in (2, 1)),
    )
    searched_rows: int | None = None  # look for neighbours in a sample of this size; None for all
    # Added to a voter's probabilities before the logarithm, so that it cannot rule out a class
    # alone. The user's probabilities are more precise than votes, and get less.
    vote_smoothing: float = 0.05
    user_probability_smoothing: float = 0.002
    max_candidates: int = 12  # scores stored for each row, which bounds memory with many classes
    estimator_folds: int = 5  # for cross-validating the user's estimator

    # The sample that kernel ridge and the noise model are fitted to, which bounds their cost.
    sample_rows: int = 20_000
    sample_rows_per_class: int = 100  # enlarges the sample if there are very many classes
    rare_class_rows: int = 300  # that the sample takes of each class, if it can

    # Kernel ridge regression (ridge.py).
    basis_rows: int = 768  # the fit's cost grows with the square of this
    bandwidth_rows: int = 256  # of the basis, whose median distance is the kernel's bandwidth
    kernel_power: float = 1.5  # of the distance: between an exponential and a Gaussian kernel
    ridge_penalties: tuple[float, ...] = (0.03, 0.3, 3, 30)
    penalty_rows: int = 2000  # whose leave-one-out error chooses among the penalties
    ridge_jitter: float = 1e-4  # keeps the basis's kernel matrix invertible if rows are equal
    max_leverage: float = 0.999  # since the leave-one-out formula divides by 1 - leverage

    # Boosted trees (tree_voter.py). They are slow, so a quick pilot must first show that they help.
    min_tree_rows: int = 60
    max_tree_classes: int = 30  # each boosting round costs a tree for each class
    tree_rows: int = 12_000
    tree_folds: int = 3
    pilot_rows: int = 4500
    pilot_trees: TreeSettings = TreeSettings(
        learning_rate=0.3, max_trees=60, min_rounds=8, patience=4, max_columns=48
    )
    trees: TreeSettings = TreeSettings(
        learning_rate=0.2, max_trees=300, patience=6, column_fraction=0.5, max_columns=64
    )
    min_tree_gain: float = 0.01  # the fraction by which the pilot must lower the voters' log loss
    pilot_label_smoothing: float = 0.01  # caps what one wrong label adds to that log loss

    # The noise model (noise.py).
    refits: int = 2  # rounds of estimating the noise matrix, and refitting the stack under it
    prior: Prior = Prior(weights=0.25, biases=0.01, mixing=10.0)
    # The fraction of a predicted class that serves as anchors, by its greatest overlap with
    # another class. More overlap leaves fewer rows whose true class is clear.
    anchor_fractions: Ramp = (0.3, 0.4), (0.8, 0.4)
    min_anchors: int = 10
    anchor_confidence: float = 0.95  # a row that is predicted so confidently is always an anchor
    # The strengths of the noise matrix's prior that are averaged over, in pseudo-observations.
    noise_prior_strengths: tuple[float, ...] = (5, 10, 20, 40, 80, 160, 320, 1000)
    min_likelihood: float = 1e-6  # added to every label's, so that none is impossible
    # People err near class boundaries. This range is the fraction of the voters' disagreement with
    # a label that is attributed to such errors. It moves from low to high as the expected error
    # rate crosses the second range, and as that rate's ratio to the random noise crosses the third.
    border_error_fractions: tuple[float, float] = 0.05, 0.5
    border_error_rates: tuple[float, float] = 0.03, 0.08
    border_noise_ratios: tuple[float, float] = 0.7, 1.2
    # Nothing is flagged unless the voters' total log likelihood beats that of the class frequencies
    # by so many nats. Random labels do so about once in fifty tables.
    min_log_likelihood_gain: float = 6.0

    # Flagging (decision.py).
    min_flag_probability: float = 0.25  # below this, a row is not worth a person's time
    min_class_rows: int = 4  # a smaller class cannot be predicted, so its rows are never flagged

    # Removing (decision.py).
    max_separable_overlap: float = 0.55  # that of two normal classes 2.2 deviations apart
    min_separable_contrast: float = 0.42  # what is left when 29% of two classes' labels are swapped
    min_distinct_contrast: float = 0.1  # with less, two classes count as indistinguishable
    contrast_standard_errors: float = 2.5  # subtracted from a contrast, to allow for few anchors
    # The probability of a random error above which a row is removed, by the two classes' overlap.
    removal_thresholds: Ramp = (0.2, 0.45, 0.55), (0.5, 0.7, 0.9)
    # Suspected errors between inseparable classes are ignored if they are so few of the rows.
    negligible_fraction: float = 0.02
    # Correct labels can look like a low noise rate, or like any noise in a class that is hard to
    # predict. In either case only `removal_limit` of a class may be removed.
    low_noise_rate: float = 0.035
    min_easy_class_confidence: float = 0.92  # the mean probability of a class, over its own rows
    removal_limit: float = 0.04

    # Exceptions to a rule (rule_exceptions.py).
    exception_rows: int = 3000  # that the trees learn from: of suspects, and again of other rows
    min_exception_rows: int = 6  # with fewer of either kind, there is no rule to learn
    max_compared_columns: int = 100  # among which a row's equal values are counted
    exception_trees: TreeSettings = TreeSettings(
        learning_rate=0.3,
        max_trees=40,
        patience=4,
        n_leaves_range=(10, 10),
        min_leaf_rows=3,
        l2_penalty=0.3,
        column_fraction=1.0,
        max_columns=32,
    )

    # The review sheet (review.py), and what its answers change (correction.py).
    random_rows_fraction: float = 0.2  # unflagged rows on the sheet, for each flagged row
    random_rows_range: tuple[int, int] = 20, 100
    review_prior_rows: float = 4  # weak, so that a few checks outweigh the prior of a perfect audit
    review_bins: int = 100  # checked rows are pooled by probability, which bounds the fit's cost
    max_trusted_probability: float = 0.25  # only checked rows below this inform the miss rate

    # Near duplicates (duplicates.py). A row's width is the distance to its furthest neighbour.
    max_duplicate_ratio: float = 0.1  # of a near duplicate's distance to the width
    false_duplicate_pairs: float = 0.05  # that a whole table may be expected to have by accident
    min_width_ratio: float = 0.01  # to the median width, for a row whose neighbours all repeat it
    dimension_rows: int = 10_000  # that the intrinsic dimension is estimated from
    spread_rows: int = 1000  # that the numeric columns' spread is estimated from

    # Outliers (outliers.py).
    outlier_fence: float = 3  # Tukey's far fence, in interquartile ranges of the log distances
    outlier_fence_range: tuple[float, float] = 1.5, 6  # as multiples of the upper quartile
    patterns_per_outlier_neighbor: int = 10  # so a small table's neighbours stay within a class
    # A row or an extreme value is no outlier if it occurs more often than both of these allow. Such
    # a value is likely a code, like -999.
    max_outlier_fraction: float = 0.01
    max_outlier_repeats: int = 3

    # What the result shows (suspects.py, result.py).
    max_listed_rows: int = 20  # of each kind: suspects, conflicts and outliers
    stored_neighbors: int = 10  # for each row, and so the most that `Audit.neighbors` can give
    shown_neighbors: int = 5  # for each suspect
    shown_columns: int = 3  # for each suspect
    comparison_rows: int = 200  # of each class, that a suspect's values are compared with
    # A column is shown if the suspect's value is commoner in the suggested class than in the
    # labelled one by this difference and this ratio, so that a reader can see the contrast.
    min_frequency_difference: float = 0.1
    min_frequency_ratio: float = 1.5
    max_dense_classes: int = 100  # with more, `to_dict` leaves the zeros out of the noise matrix
