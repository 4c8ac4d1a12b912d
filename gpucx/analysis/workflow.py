"""The whole job on one table: profile, advise, filter, select, train and test."""

from collections import Counter
from dataclasses import replace
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np

from gpucx import progress
from gpucx.analysis import summaries, wording
from gpucx.analysis.findings import Data, Stage, Trial, leading_backend
from gpucx.analysis.model import Model
from gpucx.analysis.result import Analysis
from gpucx.analysis.stages import Stages
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Indices
from gpucx.complexity import profile
from gpucx.data.sampling import generator, stratified_sample
from gpucx.data.table import Table
from gpucx.data.text import compression_notes, listing
from gpucx.data.validation import check_pairable, check_row_numbers
from gpucx.efficacy import advise_from
from gpucx.errors import hushed

_FOOTPRINT = 16  # times the table, at the peak of the profile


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

    The training rows are profiled; `AuditFilter` removes the surely wrong labels; DCBFS selects
    columns; a `TunedSVC` is trained. A stage that lowers accuracy on a validation split of the
    training rows is left out.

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
    with progress.showing(verbose), hushed():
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
    with progress.showing(verbose), hushed():
        return _run(X, y, 0, row_numbers, random_state, backend)


def _run(
    X: Any, y: Any, test_size: float, row_numbers: Any, random_state: Any, backend: BackendLike
) -> Analysis:
    given = Table.of(X, y)
    check_pairable(len(given.classes), "the analysis")
    numbers = check_row_numbers(row_numbers, len(given))
    used = np.flatnonzero(~given.schema.dates)
    table, classes = (
        _coded(given.select(used)).dense(_FOOTPRINT, backend),
        given.classes[given.class_order],
    )
    rng, codes = generator(random_state), table.y
    training_rows, test_rows = _hold_out(codes, test_size, rng)
    training = table.take(training_rows)
    stages, clock = Stages(int(rng.integers(2**31)), backend), _Clock()

    measured = profile(training, None, random_state=stages.seed, backend=backend)
    advice = advise_from(measured)
    clock.lap("profile", measured.backend)

    trials, backends = stages.compare(training)
    chosen = next((trial for trial in trials if trial.chosen), Trial(False, False, 0, 0, True))
    clock.lap("validate", *backends)

    noise_filter = stages.filter(training)
    training = table.take(
        training_rows[noise_filter.sample_indices_] if chosen.filter else training_rows
    )
    clock.lap("filter", noise_filter.backend_)

    selector = stages.select(training)
    columns = np.sort(selector.selected_) if chosen.selection else np.arange(len(used))
    clock.lap("select", selector.backend_)

    svm = stages.tune(training.select(columns))
    clock.lap("train", svm.backend_)

    scores = None
    if len(test_rows):
        predicted = svm.predict(table.take(test_rows).select(columns))
        scores = summaries.scores(codes[test_rows], predicted, codes[training_rows])
        clock.lap("test", svm.backend_)

    target = getattr(y, "name", None)
    return Analysis(
        data=Data(len(table), len(used), len(training_rows), len(test_rows), classes.tolist()),
        complexity=measured,
        advice=advice,
        validation=trials,
        filter=summaries.filtering(
            noise_filter, trials, classes, codes[training_rows], numbers[training_rows]
        ),
        features=summaries.selection(selector, trials, table.schema, columns),
        svm=svm.best_params_ | {"support_vectors": len(svm.support_)},
        test=scores,
        stages=clock.stages,
        notes=[
            *given.schema.notes(),
            *compression_notes(measured.compressed_columns),
            *wording.notes(
                classes, codes[training_rows], codes[test_rows], noise_filter.spared_classes_
            ),
            *wording.advice_caveat(advice.outside),
        ],
        model=Model(
            encoder=svm.encoder_,
            machines=svm.model_,
            classes=classes,
            positions=used[columns].tolist(),
            width=len(given.schema),
            named=given.schema.named,
            target=None if target is None or target == "" else str(target),
        ),
    )


def _coded(table: Table) -> Table:
    """With each label as its place among the sorted ones, and with names for the model to keep."""
    if repeated := [name for name, count in Counter(table.schema.names).items() if count > 1]:
        raise ValueError(f"Columns need different names, but these repeat: {listing(repeated)}.")
    schema = replace(table.schema, named=True)
    return replace(table, schema=schema, classes=np.argsort(table.class_order))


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
