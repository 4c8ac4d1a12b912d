"""The whole job on one table: profile, advise, filter, select, train and test."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from gpucx import progress
from gpucx.analysis import summaries, wording
from gpucx.analysis.findings import Data, Stage, Trial, leading_backend
from gpucx.analysis.model import Model
from gpucx.analysis.result import Analysis
from gpucx.analysis.stages import Stages
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Indices
from gpucx.complexity import OneRowClassWarning, profile
from gpucx.data import TableEncoder
from gpucx.data.sampling import stratified_sample
from gpucx.data.text import listing
from gpucx.data.validation import check_pairable, encode_labels
from gpucx.efficacy import advise_from
from gpucx.filters import ClassKeptWarning
from gpucx.selection import NoRelevantFeatureWarning

_LISTING_FILTER = "EF"  # finds the suspect rows when the advice is not to filter


def analyze(
    X: Any,
    y: Any,
    *,
    test_size: float = 0.25,
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """Hold out a test set, build the best model that the other rows support, and test it.

    The training rows are profiled; the advice chooses a noise filter; DCBFS selects columns; a
    `TunedSVC` is trained. A stage that lowers accuracy on a validation split of the training rows
    is left out.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. Nominal columns and missing cells are welcome.
    y : array-like of shape (n,)
        The labels.
    test_size : float
        The share of rows held out, class by class. Every class keeps a training row.
    row_numbers : array-like of shape (n,), optional
        What to call each row in the list of suspects. By default, its position from 0.
    random_state : int, Generator or None
        Seeds the split and every stage.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the stages run. "auto" chooses for each in turn.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> analysis = analyze(*load_wine(return_X_y=True, as_frame=True))
    >>> analysis.data.test_rows, analysis.test.accuracy > 0.9
    (44, True)
    """
    if not isinstance(test_size, Real) or not 0 < float(test_size) < 1:
        raise ValueError(f"test_size must be a share above 0 and below 1, not {test_size!r}.")
    with progress.showing(verbose), _expected_warnings_ignored():
        return _run(X, y, test_size, row_numbers, random_state, backend)


def train(
    X: Any,
    y: Any,
    *,
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """Build a model as `analyze` does, but from every row, with no test set.

    Parameters
    ----------
    X, y, row_numbers, random_state, backend, verbose
        As in `analyze`.

    Returns
    -------
    Analysis
        Its `test` is None.

    Examples
    --------
    >>> model = train([[0], [1], [2], [8], [9], [10]], list("aaabbb")).model
    >>> model.predict([[1.5], [8.5]]).tolist()
    ['a', 'b']
    """
    with progress.showing(verbose), _expected_warnings_ignored():
        return _run(X, y, 0, row_numbers, random_state, backend)


def _run(
    X: Any, y: Any, test_size: float, row_numbers: Any, random_state: Any, backend: BackendLike
) -> Analysis:
    table, named = _typed_table(X)
    classes, codes = encode_labels(y, len(table))
    check_pairable(len(classes), "the analysis")
    numbers = np.arange(len(table)) if row_numbers is None else np.asarray(row_numbers)
    if numbers.shape != codes.shape or numbers.dtype.kind not in "iu":
        raise ValueError(f"row_numbers must be {len(table)} whole numbers, one for each row.")
    rng = np.random.default_rng(random_state)
    training, test = _hold_out(codes, test_size, rng)
    stages, clock = Stages(table, codes, int(rng.integers(2**31)), backend), _Clock()

    measured = profile(
        table.iloc[training], codes[training], random_state=stages.seed, backend=backend
    )
    advice = advise_from(measured)
    clock.lap("profile", measured.backend)

    trials, backends = stages.compare(advice.best, training)
    chosen = next((trial for trial in trials if trial.chosen), Trial(False, False, 0, 0, True))
    clock.lap("validate", *backends)

    noise_filter = stages.filter(advice.best or _LISTING_FILTER, training)
    rows = training[noise_filter.sample_indices_] if chosen.filter else training
    clock.lap("filter", noise_filter.backend_)

    selector = stages.select(rows)
    columns = np.sort(selector.selected_) if chosen.selection else np.arange(table.shape[1])
    clock.lap("select", selector.backend_)

    svm = stages.tune(rows, columns)
    clock.lap("train", svm.backend_)

    scores = None
    if len(test):
        scores = summaries.scores(codes[test], stages.predict(svm, test, columns), codes[training])
        clock.lap("test", svm.backend_)

    target = getattr(y, "name", None)
    return Analysis(
        data=Data(len(table), table.shape[1], len(training), len(test), classes.tolist()),
        complexity=measured,
        advice=advice,
        validation=trials,
        filter=summaries.filtering(
            noise_filter, trials, classes, codes[training], numbers[training]
        ),
        features=summaries.selection(selector, trials, table.columns, columns),
        svm=svm.best_params_ | {"support_vectors": len(svm.support_)},
        test=scores,
        stages=clock.stages,
        notes=[
            *wording.notes(classes, codes[training], codes[test], noise_filter.spared_classes_),
            *wording.advice_caveat(advice.outside),
        ],
        model=Model(
            encoder=svm.encoder_,
            machines=svm.model_,
            classes=classes,
            positions=columns.tolist(),
            width=table.shape[1],
            named=named,
            target=None if target is None else str(target),
        ),
    )


def _typed_table(X: Any) -> tuple[pd.DataFrame, bool]:
    """X as floats and categories, so that no subset of rows can change a column's kind.

    Also whether the columns had names of their own.
    """
    if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
        repeated = X.columns[X.columns.duplicated()].unique()
        raise ValueError(f"Columns need different names, but these repeat: {listing(repeated)}.")
    encoder = TableEncoder(nominal="codes", missing="keep")
    cells = encoder.encode_once(X)
    table = pd.DataFrame(cells, columns=encoder.get_feature_names_out(), copy=False)
    for column in np.flatnonzero(encoder.nominal_).tolist():
        levels = pd.Categorical(encoder.categories_[column])
        table.isetitem(column, levels[cells[:, column].astype(np.int64)])
    return table, hasattr(encoder, "feature_names_in_")


def _hold_out(codes: Indices, share: float, rng: np.random.Generator) -> tuple[Indices, Indices]:
    wanted = max(1, round(share * len(codes))) if share else 0
    training = stratified_sample(codes, len(codes) - wanted, rng)
    if wanted and len(training) == len(codes):
        raise ValueError(
            "Every class has only one row, so none can be held out for testing. Is the target "
            "the right column?"
        )
    return training, np.delete(np.arange(len(codes)), training)


class _Clock:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._last = perf_counter()

    def lap(self, name: str, *backends: str) -> None:
        started, self._last = self._last, perf_counter()
        self.stages.append(Stage(name, self._last - started, leading_backend(backends)))


@contextmanager
def _expected_warnings_ignored() -> Iterator[None]:
    """Every trial would repeat these. The analysis states the same facts once."""
    with warnings.catch_warnings():
        for category in ClassKeptWarning, NoRelevantFeatureWarning, OneRowClassWarning:
            warnings.simplefilter("ignore", category)
        yield
