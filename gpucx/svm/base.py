"""The predictions and fitted attributes of both SVM estimators, in scikit-learn's conventions."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpucx.backends import BackendLike
from gpucx.backends.rows import Rows
from gpucx.backends.types import Floats, Indices
from gpucx.data.labels import accuracy
from gpucx.data.validation import check_option
from gpucx.svm import model
from gpucx.svm.settings import SvmSettings
from gpucx.svm.training import Targets, Trained


class BaseSVC(ClassifierMixin, BaseEstimator, ABC):
    """A subclass supplies `fit`, and the conversion of new rows into input for the kernel."""

    settings = SvmSettings()

    decision_function_shape: str
    break_ties: bool
    backend: BackendLike
    verbose: bool

    def predict(self, X: Any) -> NDArray:
        """The class of each row, by the votes of the machines: one SVM for each pair of classes."""
        winners = self._summarize(X, model.best_scored if self.break_ties else model.most_voted)
        return self.classes_[winners]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, for labels of any type."""
        return accuracy(y, self.predict(X), self.classes_, sample_weight)

    def decision_function(self, X: Any) -> Floats:
        """Scores for each row.

        With two classes the shape is (n,), and positive means ``classes_[1]``. With K classes it is
        (n, K) for "ovr", and (n, K (K - 1) / 2) for "ovo", where positive means a pair's first.
        """
        check_is_fitted(self)
        if len(self.classes_) == 2:
            return -self._summarize(X, model.pair_values)[:, 0]
        by_class = self.decision_function_shape == "ovr"
        return self._summarize(X, model.class_scores if by_class else model.pair_values)

    @property
    def support_vectors_(self) -> Floats:
        """The support vectors, grouped by class; empty for a precomputed kernel."""
        return self.model_.vectors if self.model_.formula else np.empty((0, 0))

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors in each class."""
        return self.model_.counts

    @property
    def dual_coef_(self) -> Floats:
        """Each support vector's coefficient against each other class, (K - 1, s)."""
        return self._sign() * self.model_.coefficients

    @property
    def intercept_(self) -> Floats:
        """The constant of each pair's machine."""
        return self._sign() * self.model_.intercepts

    @abstractmethod
    def _kernel_input(self, X: Any) -> Rows:
        """New rows as the fitted machines take them."""

    def _check_output_options(self) -> None:
        check_option(self.decision_function_shape, "decision_function_shape", ("ovr", "ovo"))
        check_option(self.break_ties, "break_ties", (False, True))

    def _store_fit(self, targets: Targets, trained: Trained, backend: str) -> None:
        self.classes_ = targets.classes
        self.class_weight_ = targets.class_weights
        self.model_, self.support_, self.n_iter_ = trained
        self.backend_ = backend

    def _summarize(self, X: Any, summary: model.Summary) -> NDArray:
        """Apply `summary` to each row's decision values, of which every pair of classes has one."""
        check_is_fitted(self)
        rows = self._kernel_input(X)
        return self.model_.summarize(rows, summary, backend=self.backend, verbose=self.verbose)

    def _sign(self) -> int:
        # scikit-learn negates libsvm's coefficients for two classes, and only then.
        return -1 if len(self.classes_) == 2 else 1

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
