"""The whole job on one table: profile, advise, filter, select, train and test."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpucx import progress
from gpucx.analysis import summaries, testing, wording
from gpucx.analysis.building import Built, Clock, build
from gpucx.analysis.calibration import GOALS, Goal
from gpucx.analysis.findings import Data, Scores
from gpucx.analysis.inputs import Inputs
from gpucx.analysis.model import Model
from gpucx.analysis.overlap import class_overlap
from gpucx.analysis.result import Analysis
from gpucx.analysis.scoring import scores
from gpucx.analysis.splits import splits
from gpucx.analysis.stages import Stages
from gpucx.backends import BackendLike
from gpucx.backends.protocol import Indices
from gpucx.complexity import Profile, profile
from gpucx.data.sampling import Random, Split, generator
from gpucx.data.table import Table
from gpucx.data.text import compression_notes
from gpucx.data.validation import check_option, check_row_numbers
from gpucx.efficacy import advise_from
from gpucx.errors import hushed
from gpucx.pages.overview import Overview


def analyze(
    X: Any,
    y: Any,
    *,
    goal: Goal = "balanced",
    groups: Any = None,
    time: Any = None,
    test: Any = None,
    test_size: float = 0.25,
    exact: bool = False,
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """Build the best model that a table supports, and test it on rows that it has not seen.

    The training rows are profiled; `AuditFilter` removes the surely wrong labels; DCBFS selects
    columns; a `TunedSVC` is trained. A stage that does worse at the goal on a validation split of
    the training rows is left out. A table of under 240 rows is scored by repeated cross-validation
    of all that, and its model learns from every row.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. Nominal columns and missing cells are welcome.
    y : array-like of shape (n,)
        The labels.
    goal : {"balanced", "accuracy"}
        What the model should be good at. Balanced accuracy counts every class alike, however rare.
    groups : array-like of shape (n,) or column name, optional
        Rows of one group, such as one patient's, stay on one side of every split.
    time : array-like of shape (n,) or column name, optional
        Numbers or dates. Every split then tests later rows than it trains on.
    test : (X, y), optional
        The rows to test on. None is then held out. `groups` and `time` then cover them too.
    test_size : float
        The share of rows held out, class by class. Every class keeps a training row.
    exact : bool
        Whether every stage uses every row of a large table. By default, past 30,000 training rows,
        or fewer if they are wide, the stages use samples and the notes say so.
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
    (178, True)
    """
    if not isinstance(test_size, Real) or not 0 < float(test_size) < 1:
        raise ValueError(f"test_size must be a share above 0 and below 1, not {test_size!r}.")
    with progress.showing(verbose), hushed():
        inputs = Inputs.of(X, y, groups, time, test, backend)
        stages = Stages(int(generator(random_state).integers(2**31)), backend, goal, exact)
        return _run(inputs, stages, test_size, row_numbers)


def train(
    X: Any,
    y: Any,
    *,
    goal: Goal = "balanced",
    groups: Any = None,
    time: Any = None,
    exact: bool = False,
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """Build a model as `analyze` does, but from every row, with no test set.

    Parameters
    ----------
    X, y, goal, groups, time, exact, row_numbers, random_state, backend, verbose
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
        inputs = Inputs.of(X, y, groups, time, None, backend)
        stages = Stages(int(generator(random_state).integers(2**31)), backend, goal, exact)
        return _run(inputs, stages, 0, row_numbers)


@dataclass(frozen=True)
class _Plan:
    """The rows that the model learns from, and how it is tested."""

    method: str | None  # as `Data.method`
    train: Indices
    test: Indices
    repeats: list[list[Split]]


def _plan(inputs: Inputs, share: float, rng: Random) -> _Plan:
    table, everything = inputs.table, np.arange(len(inputs.table))
    if inputs.split:
        return _Plan("test table", *inputs.split, [])
    if not share:
        return _Plan(None, everything, everything[:0], [])
    if len(table) < testing.SMALL and table.times is None:
        if repeats := testing.repeated_folds(table, share, rng):
            return _Plan("cross-validation", everything, everything[:0], repeats)
    elif split := next(splits(table, share, rng), None):
        return _Plan("hold-out" if table.times is None else "time", *split, [])
    raise ValueError(f"No row can be held out for testing. {wording.why_unsplittable(table)}")


def _run(inputs: Inputs, stages: Stages, share: float, row_numbers: Any) -> Analysis:
    check_option(stages.goal, "goal", GOALS)
    check_option(stages.exact, "exact", (False, True))
    table, labels, clock = inputs.table, inputs.labels, Clock()
    own_rows = len(table) - (len(inputs.split.test) if inputs.split else 0)
    numbers, rng = check_row_numbers(row_numbers, own_rows), np.random.default_rng([stages.seed, 1])
    plan = _plan(inputs, share, rng)
    training = table.take(plan.train)
    measured, overlap = _measured(stages.sampled(training)[0], stages)
    advice = advise_from(measured)
    clock.lap("profile", measured.backend)

    built = build(training, stages, clock)
    features = summaries.selection(built, training, rng)
    clock.lap("select")
    numbers = numbers[plan.train]
    exhibits = summaries.exhibits(built, training, inputs.classes, numbers, stages.backend)
    clock.lap("filter")

    test: Scores | None = None
    if plan.repeats:
        test = testing.cross_validated(table, plan.repeats, stages, labels)
    elif plan.method:
        found = built.test(table.take(plan.test), len(labels))
        test = scores(found, labels, testing.commonest(training))
    times, undated = inputs.calendar() if test else (None, [])
    latest = (
        None
        if times is None
        else testing.on_latest_rows(table, times.to_numpy(), share, stages, labels)
    )
    if test:
        clock.lap("test", built.svm.backend_)

    set_aside = len(table) - len(plan.train) - len(plan.test)
    rows = len(table), table.width, len(training), test.rows if test else 0
    return Analysis(
        goal=stages.goal,
        data=Data(*rows, labels, plan.method, overlap, None if times is None else str(times.name)),
        complexity=measured,
        advice=advice,
        validation=built.trials,
        filter=summaries.filtering(built, len(training), exhibits.suspects),
        duplicates=summaries.repeats(training, inputs.classes, numbers, set_aside),
        features=features,
        svm=built.svm.best_params_ | {"support_vectors": len(built.svm.support_)},
        test=test,
        latest=latest,
        stages=clock.stages,
        notes=[
            *inputs.notes,
            *undated,
            *compression_notes(measured.compressed_columns),
            *wording.bounded(built.rows, len(built.audited), built.svm.n_samples_fit_),
            *wording.set_aside(set_aside),
            *wording.notes(labels, training, test, validated=bool(built.trials)),
        ],
        model=_model(inputs, built),
        _overview=Overview.of(table, labels),
        _exhibits=exhibits,
    )


def _measured(table: Table, stages: Stages) -> tuple[Profile, float]:
    measured = profile(table, None, random_state=stages.seed, backend=stages.backend)
    return measured, class_overlap(table, measured, stages.backend)


def _model(inputs: Inputs, built: Built) -> Model:
    return Model(
        encoder=built.svm.encoder_,
        machines=built.svm.model_,
        calibration=built.calibration,
        classes=inputs.classes[built.svm.classes_],
        positions=inputs.used[built.columns].tolist(),
        width=len(inputs.schema),
        named=inputs.schema.named,
        target=inputs.target,
    )
