"""The numbers that shape an SVM's training and tuning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SolverSettings:
    """For the dual solver in `solver.py`. A *gap* is a violation of the optimality conditions."""

    max_steps: int = 10**8  # without `max_iter`, a problem that takes more is given up
    max_steps_per_round: int = 10**5  # which keeps Ctrl-C prompt
    max_batch_variables: int = 2**21  # of the pairs of classes that are solved together
    # A subproblem is solved to this share of the whole problem's gap. More would be wasted.
    subproblem_gap_ratio: float = 0.1
    # The bound on float32's error in the gradient is pessimistic. So float32 solves down to a gap
    # this many times below the bound, the gradient is checked, and float64 does the rest.
    float32_bound_slack: float = 100
    max_float32_error: float = 0.1  # up to this bound, float32 starts the work at any tolerance
    n_checked_gradients: int = 64  # of each problem


@dataclass(frozen=True)
class LinearSettings:
    """For the linear SVMs in `linear.py`."""

    # The interior-point method stops at this duality gap, as a share of the objective, or at the
    # second one once it has used half of its steps.
    duality_gap: float = 1e-11
    stalled_duality_gap: float = 1e-5
    max_steps: int = 300
    # After so many steps that did not cut the gap, each step aims at only this share of it.
    max_setbacks: int = 2
    cautious_centring: float = 0.3
    step_to_boundary: float = 0.995  # of the longest step that keeps the variables positive
    rank_tolerance: float = 1e-14  # of the largest eigenvalue of a Gram matrix

    # Wide problems often have few support vectors, so the dual solver gets a short try first.
    min_dual_size: int = 256  # both rows and columns
    dual_steps_per_row: int = 5
    dual_tolerance: float = 1e-7

    # Tall problems keep a constraint only for the rows near the margin of a pilot fit.
    min_tall_rows: int = 2**14
    min_tall_rows_per_column: int = 250
    pilot_stride: int = 17  # a prime, so that it misses any period in the rows' order
    near_margin_share: float = 1 / 12


@dataclass(frozen=True)
class ColumnWeightSettings:
    """For `column_weights.py` and `likelihood.py`. Errors are shares of the targets' variance."""

    # The sample grows with the columns between these sizes. A fit costs its rows cubed.
    min_rows: int = 20
    sample_rows: tuple[int, int] = 800, 2000
    sample_rows_per_column: int = 4
    class_size_power: float = 0.5  # a class's share of the sample; below 1, rare classes get more
    ridges: tuple[float, ...] = 0.03, 0.3, 3.0  # ascending
    length_scale_stride: int = 16  # the median distance is taken from one row in so many

    max_rounds: int = 8
    gradient_power: float = 0.6  # of the squared gradient; above 0.5, useless columns fade sooner
    # Weights are judged on the rows that they were learned from, so even useless ones seem to help.
    # The first round must cut the error by a share that grows with the ratio of columns to rows.
    min_first_reduction: float = 0.005
    reduction_per_column_ratio: float = 0.5
    max_column_reduction: float = 0.25
    min_later_gain: float = 0.03  # later rounds sharpen the weights, which seldom pays

    # Refinement by the marginal likelihood helps only on tall tables that the fit explains poorly.
    min_refined_error: float = 0.5
    refinement_rows: tuple[int, int] = 1000, 1500
    max_refinement_share: float = 0.25  # of the table's rows, which bounds its cost
    min_refinement_rows_per_column: int = 20
    likelihood_evaluations: int = 10
    log_weight_penalty: float = 0.5  # on each squared change from the start
    max_log_weight_change: float = 5.0
    min_starting_weight: float = 0.05  # near 0 a weight has no gradient, and could never return
    likelihood_scale: float = 10.0  # divides the loss, as L-BFGS's first step is the gradient


@dataclass(frozen=True)
class TuningSettings:
    """For the search for the kernel's parameters and C, in `tuning/`."""

    # With many classes, the search uses the pairs whose rows are most often neighbours.
    min_pairs: int = 12
    max_pairs: int = 45
    confusion_rows: int = 4000
    confusion_neighbors: int = 10
    min_row_weight: float = 1e-6  # of the mean; lighter rows would only spoil the conditioning
    min_class_share: float = 0.1  # of a pair's sample, if the class has the rows

    sigmoid_steepness: float = 5.0  # of the smooth stand-in for counting an error
    span_smoothing: float = 0.1
    n_folds: int = 5
    fold_tolerance: float = 1e-4  # tighter than usual, since the solution is differentiated

    C_bounds: tuple[float, float] = 1e-2, 1e4
    # L-BFGS-B's limits. The criterion is a noisy estimate, so a rough optimum is enough.
    relative_tolerance: float = 1e-3
    max_iterations: int = 20
    max_evaluations: int = 40
    max_line_search_steps: int = 5
    # The first step is the gradient itself, which unscaled is so short that the search would stop.
    objective_scale: float = 4.0
    min_step: float = 0.03  # points closer than this in every parameter count as the same
    stalled_ratio: float = 0.9  # unless the criterion falls below this, a narrow kernel is tried


@dataclass(frozen=True)
class SubsampleSettings:
    """For training on part of a large table, in `reduction.py`."""

    max_pair_rows: int = 20_000  # of the two largest classes, as a fit costs their rows squared
    max_rows: int = 60_000
    min_excess: float = 1.5  # times those limits; on fewer rows, pilots cost more than they save
    pilot_share: float = 0.3  # of the rows that are trained on
    pilot_class_size_power: float = 0.25  # below 1, rare classes get more than their share
    pilot_tolerance: float = 1e-6  # so tight that every backend's pilot picks the same rows
    # One round alone would crowd the rows around a boundary that is still wrong.
    n_rounds: tuple[int, int] = 2, 3
    candidates_per_row: int = 8  # that one round scores, for each row that is trained on
    evenly_shared: float = 0.3  # of the rows are divided evenly among the pairs of classes


@dataclass(frozen=True)
class SvmSettings:
    """The settings of a kernel SVM's stages. Linear SVMs take `LinearSettings`."""

    solver: SolverSettings = SolverSettings()  # after tuning, whose small fits use the defaults
    column_weights: ColumnWeightSettings = ColumnWeightSettings()
    tuning: TuningSettings = TuningSettings()
    subsample: SubsampleSettings = SubsampleSettings()

    tolerance: float = 1e-3  # of a tuned SVM's final fit, as in libsvm
    min_row_weight: float = 1e-9  # of the mean; a lighter row's gain is lost in rounding
    calibration_rows: int = 2400  # one number is fitted, so few are needed
    calibration_folds: int = 3
