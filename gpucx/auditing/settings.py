"""The numbers that shape an audit's answer."""

from dataclasses import dataclass

from gpucx.stacking import Prior
from gpucx.trees import TreeSettings

Ramp = tuple[tuple[float, ...], tuple[float, ...]]  # points to interpolate between, as x and y


@dataclass(frozen=True)
class AuditSettings:
    """`docs/audit.md` says which tables they were chosen on."""

    # The voters.
    neighbors: int = 30
    # The nearest rows vote as one neighbourhood, and so do these fewer, with these weights.
    neighborhoods: tuple[tuple[float, float], ...] = (
        *((size, 0.2) for size in (float("inf"), 16, 8, 4)),
        *((size, 0.1) for size in (2, 1)),
    )
    searched_rows: int | None = None  # that neighbours are drawn from; None is all
    sample_rows: int = 20_000  # that the ridge and the noise model learn from
    sample_rows_a_class: int = 100  # unless there are so many classes that this needs more
    rare_class_rows: int = 300  # that a sample takes of each class, if it can
    basis_rows: int = 768
    kernel_power: float = 1.5  # of the distance: between an exponential and a Gaussian kernel
    ridge_penalties: tuple[float, ...] = (0.03, 0.3, 3, 30)
    penalty_rows: int = 2000  # whose leave-one-out error chooses the penalty
    share_floor: float = 0.05  # added to a voter's shares, so that it cannot rule a class out alone
    probability_floor: float = 0.002  # the same for a model's probabilities, which are finer
    candidates: int = 12  # classes that are kept for each row
    estimator_folds: int = 5

    # Boosted trees vote too, if a pilot shows that they know more than the others.
    least_tree_rows: int = 60
    tree_rows: int = 12_000
    tree_folds: int = 3
    most_tree_classes: int = 30
    pilot_rows: int = 4500
    pilot_trees: TreeSettings = TreeSettings(
        learning_rate=0.3, most_trees=60, least_rounds=8, patience=4, most_columns=48
    )
    trees: TreeSettings = TreeSettings(
        learning_rate=0.2, most_trees=300, patience=6, column_share=0.5, most_columns=64
    )
    least_tree_gain: float = 0.01  # of the others' log loss

    # The noise model.
    refits: int = 2  # of the stack, each under the noise matrix that the last one shows
    prior: Prior = Prior(weights=0.25, biases=0.01, mixing=10.0)
    # A class's anchors are this share of the rows that it wins, by its greatest overlap.
    anchor_shares: Ramp = (0.3, 0.4), (0.8, 0.4)
    least_anchors: int = 10
    certain: float = 0.95  # a row with this probability is an anchor in any case
    # People err near a border. The share of a model's doubt that is put down to that rises with the
    # classes' overlap, and with its ratio to the random noise, which otherwise explains the doubt.
    border_shares: tuple[float, float] = 0.05, 0.5
    border_overlaps: tuple[float, float] = 0.03, 0.08
    border_ratios: tuple[float, float] = 0.7, 1.2
    least_information: float = 6.0  # nats by which the voters must beat the classes' sizes

    # Flagging.
    least_flagged: float = 0.25  # the probability below which no row is worth a look
    least_class_rows: int = 4

    # Reviewing.
    random_rows: tuple[int, int] = 20, 100  # the least and the most on a sheet
    random_share: float = 0.2  # of the flagged rows
    check_prior_rows: float = 4  # that the prior of a perfect audit is worth: soon overruled
    trusted_below: float = 0.25

    # Removing.
    separable_overlap: float = 0.55  # that of two normal classes 2.2 deviations apart
    least_contrast: float = 0.42  # between anchors' labels; swapping 29% of two classes' leaves it
    distinct_contrast: float = 0.1
    standard_errors: float = 2.5  # that a contrast must have to spare
    removal_thresholds: Ramp = (0.2, 0.45, 0.55), (0.5, 0.7, 0.9)  # by two classes' overlap
    negligible_share: float = 0.02  # of the rows, in doubt between classes that are not separable
    # True labels can look like a low noise rate, or like any noise in a class that is hard to tell.
    low_noise_rate: float = 0.035
    recognisable: float = 0.92  # the mean probability that the stack gives a class's own rows
    removal_limit: float = 0.04  # of a class, for such rows

    # A suspect is an exception if trees can predict that it is one.
    exception_rows: int = 3000  # of the suspects, and of the others, that those learn from
    least_exceptions: int = 6
    compared_columns: int = 100  # among which equal cells are counted
    exception_trees: TreeSettings = TreeSettings(
        learning_rate=0.3,
        most_trees=40,
        patience=4,
        leaves=(10, 10),
        least_leaf_rows=3,
        leaf_penalty=0.3,
        column_share=1.0,
        most_columns=32,
    )
