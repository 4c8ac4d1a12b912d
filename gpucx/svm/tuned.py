"""A support vector classifier that learns its kernel and C."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.effort import kernel_work
from gpucx.backends.protocol import Floats
from gpucx.data import TableEncoder
from gpucx.data.encoder import weigh
from gpucx.data.sampling import generator
from gpucx.data.table import Table
from gpucx.data.validation import check_count, check_option
from gpucx.svm.base import BaseSVC
from gpucx.svm.column_weights import learn_weights
from gpucx.svm.reduction import TOLERANCE, affordable, train_reduced
from gpucx.svm.training import Targets, Trained, check_targets, train
from gpucx.svm.tuning.criteria import CRITERIA
from gpucx.svm.tuning.families import FAMILIES
from gpucx.svm.tuning.pairs import sample_pairs
from gpucx.svm.tuning.search import Objective, search

MAX_SAMPLES = 3000
_FOOTPRINT = 8  # times the table, at the peak of a fit
_LEAST_WEIGHT = 1e-9  # a lighter row's gain is lost in rounding, so the solver would not settle it


class TunedSVC(BaseSVC):
    """A kernel SVM that learns its own parameters by the gradient of an estimate of its error.

    Columns are encoded by ``TableEncoder("evidence", "robust")``: wild values are compressed,
    numbers are standardised, and categories become indicators or, if there are many, what each says
    about the classes. Each is then weighted by how much a kernel machine uses it, if that helps.
    The search runs on a stratified sample; the final machines, one for each pair
    of classes, are trained under the loss that was tuned.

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
        self._check_output()
        max_samples = check_count(self.max_samples, "max_samples", 4, MAX_SAMPLES)
        seed = generator(self.random_state).integers(2**63)
        table = Table.of(X, y).dense(_FOOTPRINT, self.backend)
        targets = check_targets(table.y, len(table), sample_weight, self.class_weight)
        counted = targets.weights > 0
        table = replace(table, weights=targets.weights)
        encoder = TableEncoder("evidence", "robust").set_output(transform="default")
        if counted.all():
            encoded = encoder.fit_transform(table)
        else:
            known = encoder.fit_transform(table.take(np.flatnonzero(counted)))
            encoded = np.zeros((len(table), known.shape[1]))
            encoded[counted] = known
        relative = targets.weights / targets.weights[counted].mean()
        targets = targets._replace(weights=counted * np.maximum(relative, _LEAST_WEIGHT))
        family, criterion = FAMILIES[self.kernel], CRITERIA[self.criterion]

        def job(backend: Backend) -> None:
            rng = np.random.default_rng(seed)
            weights = np.ones(encoded.shape[1])
            if self.weigh_columns:
                codes = np.where(counted, targets.codes, -1)
                weights = learn_weights(backend, encoded, codes, table.groups, rng)
            rows = encoded if (weights == 1).all() else encoded * weights
            pairs = sample_pairs(backend, rows, targets, table.groups, max_samples, rng)
            formula, best, path = search(Objective(backend, pairs, family, criterion, rng))

            def fit(rows: Floats, targets: Targets, tol: float = TOLERANCE) -> Trained:
                return train(backend, rows, formula, targets, best["C"], criterion.loss, tol=tol)

            if self.exact or (size := affordable(targets)) >= counted.sum():
                trained, self.n_samples_fit_ = fit(rows, targets), int(counted.sum())
            else:
                trained, self.n_samples_fit_ = train_reduced(backend, fit, rows, targets, size, rng)
            weigh(encoder, weights)
            sources = encoder.source_columns_
            squares, widths = (np.bincount(sources, w, table.width) for w in (weights**2, None))
            self.column_weights_ = np.sqrt(squares / np.maximum(widths, 1))
            self.encoder_, self.best_params_, self.search_path_ = encoder, best, path
            self._keep(targets, trained, backend.name)

        work = kernel_work(len(encoded) ** 2, encoded.shape[1])
        run_on(self.backend, job, work=work, verbose=self.verbose)
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray:
        """The columns' names, if they had any."""
        return self.encoder_.feature_names_in_

    def _rows(self, X: Any) -> Floats:
        return self.encoder_.transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
