"""A support vector classifier that stands in for scikit-learn's."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from gpucx.backends import Backend, BackendLike, CpuBackend, run_on
from gpucx.backends.arrays import batch_slices, namespace
from gpucx.backends.effort import kernel_work, work_on
from gpucx.backends.formulas import DOT, Formula
from gpucx.backends.types import Array, Floats
from gpucx.data.containers import as_pandas
from gpucx.data.sklearn_input import as_float_matrix, check_features_in
from gpucx.data.table import select_columns
from gpucx.data.target import Target
from gpucx.data.validation import check_count, check_matrix, check_option
from gpucx.svm.base import BaseSVC
from gpucx.svm.kernels import check_grpf, check_positive, sigma_for
from gpucx.svm.model import combine_pairs
from gpucx.svm.training import MAX_COST, check_targets, train

_DEVIATIONS_PER_BLOCK = 2**18
# Each kernel's own parameters, with their defaults.
_KERNEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "grpf": {"d": 1, "r": 1.5, "sigma": "scale"},
    "rbf": {"gamma": "scale"},
}


class SVC(BaseSVC):
    """A kernel support vector classifier with scikit-learn's interface, on a GPU or a CPU.

    It minimises the hinge loss, with one machine for each pair of classes. Columns are numeric and
    taken as given, so scale them first, or use `TunedSVC`.

    Parameters
    ----------
    C : float
        The cost of a margin violation.
    kernel : {"grpf", "rbf", "linear", "precomputed"}
        With "precomputed", `X` holds each row's kernel values with every training row.
    d, r, sigma : int, float, float or "scale"
        The GRPF kernel's parameters: see `grpf_kernel`. With "scale", ``r sigma^2 = L^r``, where
        ``L^2`` is the sum of the columns' variances, under the rows' weights.
    gamma : float, "scale" or "auto"
        The RBF kernel is ``exp(-gamma rho^2)``. For m columns, "scale" is ``1 / (m X.var())`` and
        "auto" is ``1 / m``. A parameter that the chosen kernel ignores draws a warning.
    tol : float
        The largest violation of the optimality conditions that the solver may leave.
    max_iter : int
        Stop a machine after this many steps, with a ConvergenceWarning. With -1, a machine that
        stops making progress raises `gpucx.ConvergenceError`.
    class_weight : dict, "balanced" or None
        Multiplies `C` for each class.
    decision_function_shape : {"ovr", "ovo"}
        Whether `decision_function` has a column for each class or for each pair.
    break_ties : bool
        Whether a tied vote goes to the most confident class instead of the first.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where to train and predict.
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in `sklearn.svm.SVC`.
    n_iter_ : ndarray
        The solver's steps for each pair of classes.
    model_ : Machines
        Everything that prediction needs, as plain host arrays.
    backend_ : str
        Where it was trained.

    References
    ----------
    Fan, Chen and Lin (2005), "Working set selection using second order information for training
    support vector machines".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> SVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.96
    True
    """

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "grpf",
        *,
        d: int = 1,
        r: float = 1.5,
        sigma: float | str = "scale",
        gamma: float | str = "scale",
        tol: float = 1e-3,
        max_iter: int = -1,
        class_weight: dict | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.d = d
        self.r = r
        self.sigma = sigma
        self.gamma = gamma
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train. A row's weight multiplies its `C`, and a row of weight 0 is left out."""
        check_option(self.kernel, "kernel", ("grpf", "rbf", "linear", "precomputed"))
        self._check_output_options()
        self._warn_of_unused_parameters()
        C = check_positive(self.C, "C", MAX_COST)
        tol = check_positive(self.tol, "tol")
        max_steps = None if self.max_iter == -1 else check_count(self.max_iter, "max_iter")
        X = as_pandas(X)
        rows = self._check_input(X).astype(np.float64, copy=False)
        if self.kernel == "precomputed" and len(rows) != rows.shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, not {rows.shape}.")
        target = Target.from_input(y, len(rows))
        targets = check_targets(target.y, len(rows), sample_weight, self.class_weight)
        formula = self._formula(rows, targets.weights)

        def job(backend: Backend) -> None:
            trained = train(
                backend,
                rows,
                formula,
                targets,
                C,
                "hinge",
                tol=tol,
                max_steps=max_steps,
                settings=self.settings.solver,
            )
            check_features_in(self, X, rows, reset=True)
            self._store_fit(targets, trained, backend.name)

        work = work_on(rows, kernel_work(len(rows) ** 2, rows.shape[1]) if formula else 0)
        run_on(self.backend, job, work=work, verbose=self.verbose)
        return self

    @property
    def coef_(self) -> Floats:
        """The weight of each column in each pair's machine. Only a linear kernel has them."""
        model = self.model_
        if model.formula != DOT:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return combine_pairs(CpuBackend(), model.vectors, self.dual_coef_, model.counts.tolist())

    def _kernel_input(self, X: Any) -> Array:
        X = as_pandas(X)
        rows = self._check_input(X)
        precomputed = self.model_.formula is None
        if precomputed and rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but SVC is expecting {self.n_features_in_} "
                "features as input: a precomputed kernel has a column for each training row."
            )
        check_features_in(self, X, rows, reset=False)
        return select_columns(rows, self.support_) if precomputed else rows

    def _check_input(self, X: Any) -> Array:
        # Kernel values need only be finite. Features must also be in a range that suits distances.
        precomputed = self.kernel == "precomputed"
        rows = as_float_matrix(X, self.backend, finite=precomputed)
        return rows if precomputed else check_matrix(rows)

    def _warn_of_unused_parameters(self) -> None:
        for kernel, defaults in _KERNEL_DEFAULTS.items():
            given = [name for name, default in defaults.items() if getattr(self, name) != default]
            if given and kernel != self.kernel:
                names = ", ".join(given)
                message = f"kernel={self.kernel!r} ignores {names}: use kernel={kernel!r}."
                warnings.warn(message, stacklevel=3)

    def _formula(self, rows: Array, weights: Floats) -> Formula | None:
        """The kernel, with "scale" and "auto" worked out from the rows; None if precomputed."""
        if self.kernel == "precomputed":
            return None
        if self.kernel == "linear":
            return DOT
        if self.kernel == "rbf":
            gaussian_sigma = sigma_for(self._gaussian_length(rows), r=2)
            return Formula.grpf(check_grpf(d=0, r=2, sigma=gaussian_sigma))
        sigma = self.sigma
        if sigma == "scale":
            r = check_grpf(self.d, self.r, sigma=1).r  # validate r before it is used
            xp = namespace(rows)
            row_weights = xp.asarray(weights / weights.sum())
            centre = xp.matmul(row_weights, rows)
            sigma = sigma_for(_rms_distance(rows, centre, row_weights), r)
        return Formula.grpf(check_grpf(self.d, self.r, sigma))

    def _gaussian_length(self, rows: Array) -> float:
        """The RBF kernel's length scale, ``1 / sqrt(gamma)``."""
        if self.gamma == "scale":
            return _rms_distance(rows, rows.mean(), namespace(rows).full(len(rows), 1 / len(rows)))
        if self.gamma == "auto":
            return rows.shape[1] ** 0.5
        return check_positive(self.gamma, "gamma") ** -0.5

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _rms_distance(rows: Array, centre: Any, row_weights: Array) -> float:
    """The root-mean-square distance of the rows from `centre`, or 1 if that is 0."""
    blocks = batch_slices(len(rows), _DEVIATIONS_PER_BLOCK // rows.shape[1])
    squares = (
        namespace(rows).matmul(row_weights[block], (rows[block] - centre) ** 2) for block in blocks
    )
    return float(sum(block.sum() for block in squares)) ** 0.5 or 1.0
