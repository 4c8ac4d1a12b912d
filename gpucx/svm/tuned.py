"""A support vector classifier that learns its kernel and C."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils import Tags

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.arrays import on_device
from gpucx.backends.clock import host_only
from gpucx.backends.effort import kernel_work, work_on
from gpucx.backends.rows import Rows
from gpucx.backends.types import Floats
from gpucx.data.encoder import fitted_schema, read_for_estimator, transform_lazily, wrap_encoding
from gpucx.data.sampling import Random, check_random_state, cross_validation_splits
from gpucx.data.scaling import check_magnitude
from gpucx.data.table import Table
from gpucx.data.validation import MAX_MAGNITUDE, check_count, check_option
from gpucx.stacking import MIN_STACK_WEIGHT, PRIOR_SVM_WEIGHT, ClassScores, Prior, Stack
from gpucx.svm.base import BaseSVC
from gpucx.svm.learning import KernelLearner
from gpucx.svm.model import class_margins
from gpucx.svm.training import check_targets
from gpucx.svm.tuning.criteria import CRITERIA
from gpucx.svm.tuning.families import FAMILIES

MAX_SAMPLES = 3000  # each step of the search costs the rows cubed
_NO_BIASES = Prior(weights=0.5, biases=1e12)  # so that a positive margin is the likeliest class


class TunedSVC(BaseSVC):
    """A kernel SVM that learns its own parameters by the gradient of an estimate of its error.

    Extreme values are compressed and numbers standardised; skewed ones become ranks, if that helps.
    Missing cells get a flag, and common categories an indicator. Columns of many categories are
    target encoded, and so are exact values that matter. Each column is then weighted by how much a
    kernel machine uses it, if that helps. The search runs on a stratified sample; the final
    machines, one for each pair of classes, are trained under the loss that was tuned.

    Parameters
    ----------
    kernel : {"grpf", "rbf", "mixture"}
        Besides C, "grpf" learns d, r and sigma, and "rbf" only sigma. "mixture" learns the convex
        weights of ten exponential and Gaussian kernels of different widths.
    criterion : {"span", "radius-margin", "cv"}
        The smoothed span estimate of the leave-one-out error, or the radius-margin bound, both for
        the squared hinge loss; or the smoothed 5-fold error of the hinge loss.
    max_samples : int
        The most rows in the search's sample of two classes. With more classes, the pairs that are
        most easily confused share about as many kernel values among them.
    weigh_columns : bool
        Whether to learn the columns' weights.
    exact : bool
        Whether to train on every row of a large table. By default, past 30,000 rows in two classes
        or 90,000 in all, two thirds of that are used: a sample, and the rows nearest the boundary.
    class_weight : dict, "balanced" or None
        Weights for the classes, in the loss and in the estimate of the error.
    decision_function_shape, break_ties
        As in `SVC`.
    random_state : int, Generator or None
        Draws the sample and the folds.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where to measure distances, train and predict.
    verbose : bool
        Whether to show progress.

    Attributes
    ----------
    best_params_ : dict
        "C", "d", "r" and "sigma", for the encoded columns. A mixture has "C", and lists "weight",
        "r" and "sigma" with an entry for each kernel.
    search_path_ : list of dict
        The same for every point that was tried, in order, with its "criterion".
    column_weights_ : ndarray of shape (n_features,)
        Near 0 for a useless column, and all 1 if weights did not help. For a column that is encoded
        as several, the root mean square of theirs.
    n_samples_fit_ : int
        How many rows the final machines were trained on.
    margin_scale_ : float
        The probabilities are the softmax of this times each class's margin.
    encoder_ : TableEncoder
        Turns a table into the columns that `support_vectors_` and `model_` are in.
    classes_, support_, support_vectors_, n_support_, dual_coef_, intercept_, model_, backend_
        As in `SVC`.

    References
    ----------
    Chapelle, Vapnik, Bousquet and Mukherjee (2002), "Choosing multiple parameters for support
    vector machines". The criteria and the search are our formulation of that approach.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> svm = TunedSVC().fit(X[::2], y[::2])
    >>> list(svm.best_params_), svm.score(X[1::2], y[1::2]) > 0.95
    (['C', 'd', 'r', 'sigma'], True)
    """

    def __init__(
        self,
        kernel: str = "grpf",
        criterion: str = "span",
        *,
        max_samples: int = 800,
        weigh_columns: bool = True,
        exact: bool = False,
        class_weight: dict | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = 0,
        backend: BackendLike = "auto",
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.criterion = criterion
        self.max_samples = max_samples
        self.weigh_columns = weigh_columns
        self.exact = exact
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune and train. Weights are relative: they are scaled to a mean of 1 where positive."""
        check_option(self.kernel, "kernel", FAMILIES)
        check_option(self.criterion, "criterion", CRITERIA)
        check_option(self.weigh_columns, "weigh_columns", (False, True))
        check_option(self.exact, "exact", (False, True))
        self._check_output_options()
        max_samples = check_count(self.max_samples, "max_samples", 4, MAX_SAMPLES)
        seed = check_random_state(self.random_state).integers(2**63)
        table = Table.from_input(X, y).to_dense(self.backend)
        targets = check_targets(table.y, len(table), sample_weight, self.class_weight)
        weighted_rows = np.flatnonzero(targets.weights > 0)
        table = replace(table, weights=targets.weights).training_subset(weighted_rows)
        table_targets = targets._replace(
            codes=targets.codes[weighted_rows], weights=targets.weights[weighted_rows]
        )

        def job(backend: Backend) -> None:
            rng = np.random.default_rng(seed)
            learner = KernelLearner.tune(
                table.to_backend(backend),
                table_targets,
                rng,
                kernel=self.kernel,
                criterion=self.criterion,
                max_samples=max_samples,
                weigh_columns=self.weigh_columns,
                settings=self.settings,
            )
            if self.exact:
                trained = learner.fit(np.arange(len(table)))
                self.n_samples_fit_ = len(table)
            else:
                trained, self.n_samples_fit_ = learner.fit_bounded(np.arange(len(table)), rng)
            self.column_weights_ = _input_column_weights(learner, table)
            self.encoder_ = wrap_encoding(learner.rows.encoding, "robust", "median")
            self.best_params_ = learner.parameters
            self.search_path_ = learner.path
            self.margin_scale_ = _calibrated_scale(learner, table, rng)
            support = weighted_rows[trained.support]
            self._store_fit(targets, trained._replace(support=support), backend.name)

        work = work_on(table.matrix, kernel_work(len(table) ** 2, table.n_columns))
        run_on(self.backend, job, work=work, verbose=self.verbose)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`.

        They are calibrated on three folds of a sample. Under a `class_weight`, they are those of
        the weighted classes, as with logistic regression. Where no class wins all its pairs, the
        likeliest may differ from the one that `predict` gives.
        """
        margins = self._summarize(X, class_margins)
        return softmax(self.margin_scale_ * margins, axis=1)

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray:
        """The columns' names, if they had any."""
        return self.encoder_.feature_names_in_

    def _kernel_input(self, X: Any) -> Rows:
        table = read_for_estimator(self.encoder_, fitted_schema(self.encoder_), X)
        table = table.to_dense(self.backend)
        if not on_device(table.matrix):
            return self.encoder_.transform(table)
        return run_on(self.backend, lambda on: self._encoded_on(on, table), work=np.inf)

    def _encoded_on(self, backend: Backend, table: Table) -> Rows:
        """Encode a table that is already on a GPU there, and refuse values that are too large."""
        rows = backend.asarray(transform_lazily(self.encoder_, table.to_backend(backend)))
        check_magnitude(
            rows, MAX_MAGNITUDE, table.schema.names, (table.matrix, self.encoder_.source_columns_)
        )
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _input_column_weights(learner: KernelLearner, table: Table) -> Floats:
    """For each of the user's columns, the root mean square weight of the columns that encode it."""
    encoding = learner.rows.encoding
    weights = np.ones(len(encoding.sources)) if encoding.weights is None else encoding.weights
    inputs = table.schema.input_indices[encoding.sources]
    n_inputs = len(table.schema.inputs)
    squares = np.bincount(inputs, np.square(weights), n_inputs)
    return np.sqrt(squares / np.maximum(np.bincount(inputs, minlength=n_inputs), 1))


def _calibrated_scale(learner: KernelLearner, table: Table, rng: Random) -> float:
    """The factor that turns margins into logits, by Platt's scaling of out-of-fold margins."""
    settings = learner.settings
    labels = learner.targets.codes
    rows = learner.sample(np.arange(len(table)), settings.calibration_rows, rng)
    groups = None if table.groups is None else table.groups[rows]
    folds = cross_validation_splits(labels[rows], groups, settings.calibration_folds, rng)
    folds = [fold for fold in folds if len(np.unique(labels[rows[fold.train]])) > 1]
    if not folds:
        return PRIOR_SVM_WEIGHT
    margins = np.concatenate(
        [learner.margins(learner.fit(rows[train]).machines, rows[test]) for train, test in folds]
    )
    tested = rows[np.concatenate([fold.test for fold in folds])]
    n_classes = margins.shape[1]
    # A stack of one model, with its biases held at 0, fits just the factor.
    scored = ClassScores(margins.T[None])
    with host_only():
        stack = Stack(np.array([PRIOR_SVM_WEIGHT]), np.zeros(n_classes)).fitted(
            scored,
            scored.one_hot(labels[tested], n_classes),
            learner.targets.weights[tested],
            _NO_BIASES,
        )
    return max(float(stack.weights[0]), MIN_STACK_WEIGHT)
