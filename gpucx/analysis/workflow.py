"""The whole job on one table: inputs, splits, the pipeline, and its scores."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpucx._utils.text import compression_notes
from gpucx.analysis import pipeline, summaries, testing, wording
from gpucx.analysis.calendar import helpful_parts
from gpucx.analysis.findings import Data, Subjects
from gpucx.analysis.importance import Importance
from gpucx.analysis.inputs import Inputs
from gpucx.analysis.model import Model
from gpucx.analysis.model.calibration import Goal
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.model.drift import ColumnSummary
from gpucx.analysis.model.fingerprints import Fingerprints
from gpucx.analysis.overlap import class_overlap
from gpucx.analysis.result import Analysis
from gpucx.analysis.scoring import scores
from gpucx.analysis.settings import Request
from gpucx.analysis.subjects import Grouping, evident_groups
from gpucx.auditing.result import indexed_by
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.clock import host_only
from gpucx.backends.effort import kernel_work
from gpucx.backends.protocol import Indices
from gpucx.complexity.profiles import classic_profile_in
from gpucx.data.derived import CalendarParts
from gpucx.data.encoder import schema_of
from gpucx.data.sampling import check_random_state, sample_with_rare
from gpucx.data.table import Table
from gpucx.data.target import Target
from gpucx.data.validation import check_row_numbers
from gpucx.efficacy import advise_from
from gpucx.errors import silenced_warnings
from gpucx.geometry.space import Space
from gpucx.pages.overview import Overview


def analyze(
    X: Any,
    y: Any,
    *,
    goal: Goal = "balanced",
    model: str = "auto",
    threshold: float | None = None,
    cost: tuple[float, float] | None = None,
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    test: Any = None,
    test_size: float = 0.25,
    verified: Any = None,
    original: Any = None,
    exact: bool = False,
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """Build the best model that a table supports, and test it on rows that it has not seen.

    The training rows are profiled and audited, and DCBFS selects columns. A tuned GRPF SVM and
    boosted trees are blended, and one that adds nothing is dropped. Removing the surely wrong
    labels, and selecting, must each gain beyond chance on a validation split, or are left out.
    A table of under 240 rows is scored by repeated cross-validation of all that, and its model
    learns from every row.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. Nominal columns, missing cells, dates, free text and vectors are welcome.
    y : array-like of shape (n,)
        The labels.
    goal : {"balanced", "accuracy"}
        What the model should be good at. Balanced accuracy counts every class alike, however rare.
    model : {"auto", "svm", "trees"}
        Whether to choose the members by validation, or to train only the one that is named.
    threshold : float, optional
        Of two classes, the probability from which the positive one is predicted. The model keeps
        it. By default the goal sets it.
    cost : (float, float), optional
        What a missed positive and a false alarm cost, for the threshold that costs least.
    positive : label, optional
        The positive class. `threshold` and `cost` need it, unless it is called 1, true or yes.
    groups : array-like of shape (n,), column name or False, optional
        Rows of one group, such as one patient's, stay on one side of every split. By default,
        groups are inferred where they are evident. False infers none.
    time : array-like of shape (n,) or column name, optional
        Numbers or dates. Every split then tests later rows than it trains on.
    test : (X, y), optional
        The rows to test on. None is then held out. `groups` and `time` then cover them too.
    test_size : float
        The share of rows held out, class by class. Every class keeps a training row.
    verified, original : array-like of shape (n,), optional
        Which rows a person has checked, and their labels before that, as in `gpucx.audit`.
    exact : bool
        Whether every stage uses every row of a large table. By default, past 30,000 training rows,
        or fewer if they are wide, some stages use samples and the notes say so.
    row_numbers : array-like of shape (n,), optional
        What to call each row in the list of suspects. By default, its position from 0.
    random_state : int, Generator or None
        Seeds the split and every stage.
    backend : {"auto", "cpu", "cuda"} or Backend
        Where the stages run.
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
    request = Request(int(check_random_state(random_state).integers(2**31)), goal, model, exact)
    with silenced_warnings(), host_only():
        inputs = Inputs.of(X, y, groups, time, test, backend, verified=verified, original=original)
    request = replace(request, preference=Preference.of(inputs.classes, positive, threshold, cost))
    return run(inputs, request, test_size, row_numbers, backend, verbose)


def train(
    X: Any,
    y: Any,
    *,
    goal: Goal = "balanced",
    model: str = "auto",
    threshold: float | None = None,
    cost: tuple[float, float] | None = None,
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    verified: Any = None,
    original: Any = None,
    exact: bool = False,
    row_numbers: Any = None,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """Build a model as `analyze` does, but from every row, with no test set.

    Parameters
    ----------
    X, y, goal, model, threshold, cost, positive, groups, time, verified, original, exact
        As in `analyze`.
    row_numbers, random_state, backend, verbose
        Likewise.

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
    request = Request(int(check_random_state(random_state).integers(2**31)), goal, model, exact)
    with silenced_warnings(), host_only():
        inputs = Inputs.of(X, y, groups, time, None, backend, verified=verified, original=original)
    request = replace(request, preference=Preference.of(inputs.classes, positive, threshold, cost))
    return run(inputs, request, 0, row_numbers, backend, verbose)


def run(
    inputs: Inputs,
    request: Request,
    test_size: float,
    row_numbers: Any = None,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Analysis:
    """With a `test_size` of 0 and no test table, nothing is tested."""
    numbers = check_row_numbers(row_numbers, inputs.rows)
    table = inputs.table

    def job(chosen: Backend) -> Analysis:
        with silenced_warnings():
            moved = replace(inputs, table=table.on(chosen))
            return _analysis(moved, request, test_size, numbers)

    size = request.sample_size(table) or len(table)
    work = table.work + kernel_work(len(table) * size, table.width)
    return run_on(backend, job, work=work, verbose=verbose)


def _analysis(given: Inputs, request: Request, test_size: float, numbers: Indices) -> Analysis:
    clock = pipeline.Clock(given.table.backend.name)
    with clock.stage("filter"):
        inputs, grouping, subjects = _with_evident_groups(given, request)
    if grouping and grouping.scope == "test":
        request = replace(request, groups_only_for_testing=True)
    with host_only():
        plan = testing.Plan.of(inputs, test_size, request)
        times, undated = inputs.calendar()
    if inputs.dates:
        with clock.stage("validate"):
            date_parts = _helpful_date_parts(inputs, plan.train, times, request)
        given, inputs = given.with_date_parts(date_parts), inputs.with_date_parts(date_parts)
    if inputs.split_named or not plan.method:
        times, undated = None, []
    table = inputs.table
    training = request.training_rows(table, plan.train)
    space = pipeline.space_of(training.relabelled(Target(inputs.classes, training.target.codes)))
    fitted = pipeline.fit(space, inputs.hints.take(plan.train), numbers[plan.train], request, clock)
    with clock.stage("profile"):
        profiled = _to_profile(space, request)
        pairs = request.profiled_pairs(profiled.table)
        measured = classic_profile_in(profiled, request.seed, pairs)
        overlap = class_overlap(profiled, measured)
    with clock.stage("select"), host_only():
        features = summaries.selection(fitted, training.on(table.backend.host), request.rng(1))

    with clock.stage("train"):
        codes = grouping.columns if grouping and grouping.evidence == "identifier" else []
        model = _model(inputs, training, fitted, request, codes)

    test = latest = None
    if plan.method:
        cutoff = model.cutoff if len(inputs.classes) == 2 else None  # a split can lose a class
        tester = testing.Tester(inputs.hints, test_size, request, cutoff)
        with clock.stage("test"):
            if plan.repeats:
                test = tester.cross_validated(table, plan.repeats)
            else:
                found = fitted.test(table.at(plan.test), request.preference)
                test = scores(found, table.target, training.target, cutoff)
            if times is not None:
                latest = tester.on_latest_rows(table, times.to_numpy())
            if grouping and subjects and _seen_subjects_matter(given, grouping, request):
                seen = tester.on_seen_subjects(given.table, grouping.groups)
                subjects = replace(subjects, seen=seen)

    overview, set_aside = Overview.of(table), len(table) - len(plan.train) - len(plan.test)
    rows = len(table), len(np.unique(table.schema.leaders)), len(training), test.rows if test else 0
    calendar = None if times is None else str(times.name)
    return Analysis(
        goal=request.goal,
        data=Data(*rows, overview.classes, plan.method, overlap, calendar),
        complexity=measured,
        advice=advise_from(measured),
        audit=indexed_by(fitted.audit, plan.train),
        validation=fitted.trials,
        filter=summaries.filtering(fitted),
        duplicates=summaries.repeats(fitted.audit, set_aside),
        subjects=subjects,
        features=features,
        models=fitted.member_scores,
        svm=summaries.svm(fitted),
        test=test,
        latest=latest,
        stages=clock.stages,
        notes=[
            *inputs.notes_on_columns(model.recipes),
            *wording.derived_columns(model.recipes),
            *inputs.notes,
            *undated,
            *compression_notes(fitted.audit.compressed_columns),
            *wording.bounded(fitted.rows, len(profiled.table), len(training), fitted.member_scores),
            *wording.sampled_pairs(pairs),
            *wording.set_aside(set_aside),
            *wording.notes(overview.classes, training, test, validated=bool(fitted.trials)),
        ],
        model=model,
        _overview=overview,
        _importance=Importance.of(
            model,
            training.select(fitted.columns),
            fitted.selector.relevance_[fitted.columns],
            request,
        ),
    )


def _with_evident_groups(
    inputs: Inputs, request: Request
) -> tuple[Inputs, Grouping | None, Subjects | None]:
    if not inputs.infers_groups:
        return inputs, None, None
    if not (
        found := evident_groups(
            inputs.table, inputs.identifiers, request.settings.subjects, inputs.kept
        )
    ):
        return inputs, None, None
    training, tested = np.split(found.groups, [inputs.rows])
    shared = np.count_nonzero(np.isin(tested, training))
    if shared > request.settings.most_shared_subjects * len(tested):
        found = replace(found, scope="none")
    sizes = np.bincount(found.groups)
    counts = int(np.count_nonzero(sizes > 1)), int(sizes[sizes > 1].sum())
    subjects = Subjects(found.evidence, found.columns, found.classes, *counts, found.scope, None)
    return inputs if found.scope == "none" else inputs.grouped_by(found), found, subjects


def _seen_subjects_matter(inputs: Inputs, grouping: Grouping, request: Request) -> bool:
    """Whether many rows have a mate that is more than a copy, and no test table was given."""
    table = inputs.table
    if grouping.evidence == "oversampling" or grouping.scope == "none" or inputs.rows < len(table):
        return False
    originals = grouping.groups[np.unique(table.observations, return_index=True)[1]]
    has_mate = np.bincount(originals)[originals] > 1
    return bool(has_mate.mean() >= request.settings.least_subject_share)


def _helpful_date_parts(
    inputs: Inputs, train: Indices, calendar: pd.Series | None, request: Request
) -> dict[str, CalendarParts]:
    """Judged on the training rows alone, in the order of any named times, or the calendar."""
    table = inputs.table.take(train)
    times = (
        calendar.to_numpy()[train] if table.times is None and calendar is not None else table.times
    )
    dates = {name: column.iloc[train] for name, column in inputs.dates.items()}
    return helpful_parts(table, dates, times, request)


def _model(
    inputs: Inputs, training: Table, fitted: pipeline.Fitted, request: Request, codes: list[str]
) -> Model:
    """New rows may well have none of the known `codes` of these columns."""
    read = training.select(fitted.columns).recoded(schema_of(fitted.members[0].encoder))
    places = {name: place for place, name in enumerate(inputs.schema.names)}
    recipes = {
        name: own for name, own in read.schema.recipes.items() if name in read.schema.sources
    }
    return Model(
        members=tuple(fitted.members),
        calibration=fitted.calibration,
        classes=inputs.classes[fitted.codes],
        positions=[places[name] for name in read.schema.inputs],
        width=len(inputs.schema.inputs),
        named=inputs.schema.named,
        target=inputs.target,
        recipes=recipes,
        preference=request.preference,
        summary=ColumnSummary.of(read, codes),
        fingerprints=Fingerprints.of(read, training.observations),
    )


def _to_profile(space: Space, request: Request) -> Space:
    """The audit's own space, which has been searched; or of a large table, a sample."""
    table, least = space.table, request.settings.rare_class_rows
    if (size := request.sample_size(table)) is None:
        return space
    return pipeline.space_of(
        table.take(sample_with_rare(table.labels, size, least, request.rng())[0])
    )
