"""Training a two-class SVM, or *machine*, for each pair of classes, side by side."""

import warnings
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight

from gpucx.backends import Backend
from gpucx.backends.arrays import batch_slices, offsets_from_counts, to_host
from gpucx.backends.formulas import Formula
from gpucx.backends.types import Array, Floats, Indices
from gpucx.data.validation import check_pairwise_class_count, encode_labels
from gpucx.progress import track
from gpucx.svm.model import Machines
from gpucx.svm.settings import SolverSettings
from gpucx.svm.solver import Duals, solve_duals

Loss = Literal["hinge", "squared hinge"]

MAX_COST = 1e100  # for each of C, a class's weight and a row's, so that their product is finite


class Targets(NamedTuple):
    """The labels and weights of the training rows."""

    classes: NDArray  # (K,)
    class_weights: Floats  # (K,)
    codes: Indices  # (n,)
    weights: Floats  # (n,) each row's own weight times its class's


class Trained(NamedTuple):
    """The machines, the training row behind each of their vectors, and each one's solver steps."""

    machines: Machines
    support: Indices
    steps: Indices


def check_targets(y: Any, n_rows: int, sample_weight: Any, class_weight: Any) -> Targets:
    """Validate the labels and weights, which must leave at least two classes to tell apart."""
    classes, codes = encode_labels(y, n_rows)
    check_pairwise_class_count(len(classes), "an SVM")
    class_weights = np.ones(len(classes))
    if class_weight is not None:
        class_weights = compute_class_weight(class_weight, classes=classes, y=classes[codes])
    weights = _check_weights(class_weights, len(classes), "class_weight")[codes]
    if sample_weight is not None:
        weights *= _check_weights(sample_weight, n_rows, "sample_weight")
    if np.count_nonzero(np.bincount(codes, weights)) < 2:
        raise ValueError("The weights are zero for all but at most one class, but two are needed.")
    return Targets(classes, class_weights, codes, weights)


def train(
    backend: Backend,
    rows: Array,
    formula: Formula | None,
    targets: Targets,
    C: float,
    loss: Loss,
    *,
    tol: float,
    max_steps: int | None = None,
    settings: SolverSettings = SolverSettings(),
) -> Trained:
    """Train on the rows of positive weight. With ``formula=None``, `rows` is the kernel matrix."""
    n_classes = len(targets.classes)
    order = np.argsort(targets.codes, kind="stable")
    order = order[targets.weights[order] > 0]
    sizes = np.bincount(targets.codes[order], minlength=n_classes)
    pairs = np.column_stack(np.triu_indices(n_classes, 1))
    # A class with no weight loses to every other, with nothing to solve.
    has_rows = sizes[pairs] > 0
    intercepts = has_rows @ np.array([1.0, -1.0])
    solvable = np.flatnonzero(has_rows.all(axis=1))
    coefficients = np.zeros((n_classes - 1, len(order)))
    steps = np.zeros(len(pairs), np.int64)

    # `coefficients` has one entry for each dual variable, which gives a pair's mean size.
    batch_size = settings.max_batch_variables * len(solvable) // coefficients.size
    batches = batch_slices(len(solvable), batch_size)
    for batch in track(batches, len(batches), "Training class pairs"):
        batch_pairs = solvable[batch]
        offsets, grouped_rows, own_class, other_class = _variables_of_pairs(
            pairs[batch_pairs], sizes
        )
        costs = C * targets.weights[order[grouped_rows]]
        ridge = np.zeros_like(costs)
        if loss == "squared hinge":  # which equals a hard margin with a ridge on the kernel
            ridge = 1 / costs
            costs = np.full_like(costs, np.inf)
        signs = np.where(own_class < other_class, 1.0, -1.0)
        duals = Duals(offsets, order[grouped_rows], signs, costs, ridge)
        solution = solve_duals(
            backend, rows, formula, duals, tol=tol, max_steps=max_steps, settings=settings
        )
        # In libsvm's layout, a row's coefficients skip its own class.
        coefficients[other_class - (other_class > own_class), grouped_rows] = solution.beta
        intercepts[batch_pairs] = solution.intercepts
        steps[batch_pairs] = solution.steps

    if max_steps is not None and steps.max() >= max_steps:
        message = f"The SVM solver stopped early, at its limit of {max_steps} steps."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    is_support = coefficients.any(axis=0)
    support = order[is_support]
    machines = Machines(
        formula,
        to_host(rows[support]) if formula else np.empty((len(support), 0)),
        np.bincount(targets.codes[support], minlength=n_classes),
        coefficients.compress(is_support, axis=1),
        intercepts,
    )
    return Trained(machines, support, steps)


def _variables_of_pairs(
    pairs: Indices, sizes: Indices
) -> tuple[Indices, Indices, Indices, Indices]:
    """The dual variables of these pairs of classes, concatenated.

    Returns where each pair starts, and for each variable its index among the rows grouped by
    class, its own class and the other class.
    """
    own_class = pairs.ravel()
    other_class = pairs[:, ::-1].ravel()
    lengths = sizes[own_class]
    starts = offsets_from_counts(lengths)
    class_starts = offsets_from_counts(sizes)[own_class]
    grouped_rows = np.arange(starts[-1]) + np.repeat(class_starts - starts[:-1], lengths)
    return (
        starts[::2].copy(),
        grouped_rows,
        np.repeat(own_class, lengths),
        np.repeat(other_class, lengths),
    )


def _check_weights(given: Any, count: int, name: str) -> Floats:
    weights = np.asarray(to_host(given), dtype=np.float64)
    if weights.shape not in ((), (count,)):
        raise ValueError(f"{name} must have shape ({count},), not {weights.shape}.")
    if not ((weights >= 0) & (weights <= MAX_COST)).all():
        raise ValueError(f"{name} must hold numbers from 0 to {MAX_COST:g}.")
    return np.broadcast_to(weights, count)
