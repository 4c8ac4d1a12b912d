"""`analyze` and `train`: the whole workflow on one table.

The steps are: check the inputs, infer any groups, plan the test, fit the pipeline on the training
rows, measure their complexity, test the model, and gather the findings in an `Analysis`.

A `Request` holds the caller's options. A `Space` is a table that is ready for neighbour searches.
"""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpucx._utils.text import compression_notes
from gpucx.analysis import stage_findings, wording
from gpucx.analysis.date_parts import choose_date_parts
from gpucx.analysis.evaluation import EvaluationPlan, Evaluator
from gpucx.analysis.findings import Data
from gpucx.analysis.importance import Importance
from gpucx.analysis.inputs import Inputs
from gpucx.analysis.model import Model
from gpucx.analysis.model.calibration import Goal
from gpucx.analysis.model.cutoff import Preference
from gpucx.analysis.model.drift import ColumnSummary
from gpucx.analysis.model.fingerprints import Fingerprints
from gpucx.analysis.overlap import class_overlap
from gpucx.analysis.pipeline import FittedPipeline, euclidean_space, fit_pipeline
from gpucx.analysis.result import Analysis
from gpucx.analysis.settings import Request
from gpucx.analysis.subjects import Grouping, detect_groups
from gpucx.analysis.timing import StageTimer
from gpucx.auditing.result import renumber_rows
from gpucx.backends import Backend, BackendLike, run_on
from gpucx.backends.clock import host_only
from gpucx.backends.effort import kernel_work
from gpucx.backends.types import Indices
from gpucx.complexity.profiles import classic_profile_of_space
from gpucx.data.derived import CalendarParts
from gpucx.data.encoder import fitted_schema
from gpucx.data.sampling import check_random_state, sample_keeping_rare_classes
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
    boosted trees are blended, unless one of them adds nothing. Removing the surely wrong labels and
    selecting columns are each applied only if they clearly help in validation. A table of under 240
    rows is scored by repeated cross-validation of all these steps, and its model is trained on
    every row.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n, d)
        The features. Nominal columns, missing cells, dates, free text and vectors are welcome.
    y : array-like of shape (n,)
        The labels.
    goal : {"balanced", "accuracy"}
        What the model should be good at. Balanced accuracy counts every class alike, however rare.
    model : {"auto", "svm", "trees"}
        "auto" lets validation choose the SVM, the trees or a blend. The others train only one.
    threshold : float, optional
        With two classes, predict the positive one when its probability is at least this. It is
        saved with the model. By default it follows from the goal.
    cost : (float, float), optional
        The costs of a missed positive and of a false alarm. The cheapest threshold is then used.
    positive : label, optional
        The positive class. `threshold` and `cost` need it, unless it is called 1, true or yes.
    groups : array-like of shape (n,), column name or False, optional
        Rows of one group, such as one patient's, stay on one side of every split. By default,
        groups are inferred where they are evident. False infers none.
    time : array-like of shape (n,) or column name, optional
        Numbers or dates. Every split then tests later rows than it trains on.
    test : (X, y), optional
        Rows to test on, in place of held-out rows. `groups` and `time` must cover them too.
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
    request = _make_request(random_state, goal, model, exact)
    with silenced_warnings(), host_only():
        inputs = Inputs.from_arguments(
            X, y, groups, time, test, backend, request.settings, verified, original
        )
    preference = Preference.from_arguments(inputs.classes, positive, threshold, cost)
    request = replace(request, preference=preference)
    return _run_on_backend(inputs, request, test_size, row_numbers, backend, verbose)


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
    request = _make_request(random_state, goal, model, exact)
    test = None
    test_size = 0
    with silenced_warnings(), host_only():
        inputs = Inputs.from_arguments(
            X, y, groups, time, test, backend, request.settings, verified, original
        )
    preference = Preference.from_arguments(inputs.classes, positive, threshold, cost)
    request = replace(request, preference=preference)
    return _run_on_backend(inputs, request, test_size, row_numbers, backend, verbose)


def _make_request(random_state: Any, goal: Goal, model: str, exact: bool) -> Request:
    seed = int(check_random_state(random_state).integers(2**31))
    return Request(seed, goal, model, exact)


def _run_on_backend(
    inputs: Inputs,
    request: Request,
    test_size: float,
    row_numbers: Any,
    backend: BackendLike,
    verbose: bool,
) -> Analysis:
    """Choose the backend by the size of the job, and run the analysis there."""
    row_numbers = check_row_numbers(row_numbers, inputs.n_rows_of_X)
    table = inputs.table

    def job(chosen_backend: Backend) -> Analysis:
        with silenced_warnings():
            moved = replace(inputs, table=table.to_backend(chosen_backend))
            return _run_stages(moved, request, test_size, row_numbers)

    n_compared_rows = request.sample_size(table) or len(table)
    work = table.search_cost + kernel_work(len(table) * n_compared_rows, table.n_columns)
    return run_on(backend, job, work=work, verbose=verbose)


def _run_stages(
    ungrouped: Inputs, request: Request, test_size: float, row_numbers: Indices
) -> Analysis:
    """The analysis itself. With a `test_size` of 0 and no test table, nothing is tested.

    `ungrouped` has only the groups that the user gave, and `inputs` also those that are inferred.
    """
    settings = request.settings
    timer = StageTimer(ungrouped.table.backend.name)

    # Decide how to split the rows, and which parts of dates to add as columns.
    with timer.stage("filter"):
        grouping = _infer_groups(ungrouped, request)
        inputs = ungrouped
        if grouping and grouping.scope != "none":
            inputs = ungrouped.grouped_by(grouping)
    if grouping and grouping.scope == "test":  # the scope is the splits that keep groups whole
        request = replace(request, groups_only_for_testing=True)
    with host_only():
        plan = EvaluationPlan.choose(inputs, test_size, request)
        event_times, date_notes = inputs.event_times(settings)
    if inputs.dates:
        with timer.stage("validate"):
            date_parts = _helpful_date_parts(inputs, plan.train, event_times, request)
        if grouping:  # for the score on seen subjects
            ungrouped = ungrouped.with_date_parts(date_parts)
        inputs = inputs.with_date_parts(date_parts)
    if inputs.has_custom_split or not plan.method:
        # There will be no extra test on the latest rows.
        event_times = None
        date_notes = []

    # Build the model, and describe the training rows.
    table = inputs.table
    training = request.training_table(table, plan.train)
    # The pipeline must not see the classes that only a test table has.
    space = euclidean_space(training.rename_classes(Target(inputs.classes, training.target.codes)))
    hints = inputs.hints.take(plan.train)
    fitted = fit_pipeline(space, hints, row_numbers[plan.train], request, timer)
    with timer.stage("profile"):
        profiled = _space_to_profile(space, request)
        n_class_pairs = request.max_class_pairs(profiled.table)
        complexity = classic_profile_of_space(profiled, request.seed, n_class_pairs)
        overlap = class_overlap(profiled, complexity, settings)
    with timer.stage("select"), host_only():
        on_host = training.to_backend(table.backend.host)
        features = stage_findings.describe_selection(fitted, on_host, request)
    with timer.stage("train"):
        model = _assemble_model(inputs, training, fitted, request, grouping)

    # Test it.
    test = latest = seen = None
    if plan.method:
        # The model can have two classes where y has more, if a split left some untrained.
        cutoff = model.cutoff if len(inputs.classes) == 2 else None
        evaluator = Evaluator(inputs.hints, test_size, request, cutoff)
        with timer.stage("test"):
            if plan.repeats:
                test = evaluator.cross_validate(table, plan.repeats)
            else:
                predictions = fitted.predict(table.subset(plan.test), request.preference)
                test = evaluator.score(predictions, table.target, training.target)
            if event_times is not None:
                latest = evaluator.score_on_latest_rows(table, event_times.to_numpy())
            if grouping and _should_score_seen_subjects(ungrouped, grouping, request):
                seen = evaluator.score_on_seen_subjects(ungrouped.table, grouping.groups)

    # Gather the findings.
    overview = Overview.from_table(table)
    n_set_aside = len(table) - len(plan.train) - len(plan.test)
    column_notes = [*inputs.column_notes(model.recipes), *wording.date_parts(model.recipes)]
    routine_notes = [
        *inputs.split_notes,
        *compression_notes(fitted.audit.compressed_columns),
        *wording.sampled_class_pairs(n_class_pairs),
        *wording.copies(training, settings),
    ]
    cautions = [
        *date_notes,
        *wording.set_aside(n_set_aside),
        *wording.small_samples(
            overview.classes, training, test, settings, is_validated=bool(fitted.trials)
        ),
        *wording.sampled_stages(
            len(training), len(profiled.table), fitted.n_kept_rows, fitted.member_scores
        ),
    ]
    return Analysis(
        goal=request.goal,
        data=Data(
            rows=len(table),
            columns=len(np.unique(table.schema.vector_starts)),  # a vector counts once
            training_rows=len(training),
            test_rows=test.rows if test else 0,
            classes=overview.classes,
            method=plan.method,
            overlap=overlap,
            calendar=None if event_times is None else str(event_times.name),
        ),
        complexity=complexity,
        advice=advise_from(complexity),
        audit=renumber_rows(fitted.audit, plan.train),
        validation=fitted.trials,
        filter=stage_findings.describe_filtering(fitted),
        duplicates=stage_findings.describe_duplicates(fitted.audit, n_set_aside),
        subjects=stage_findings.describe_subjects(grouping, seen) if grouping else None,
        features=features,
        models=fitted.member_scores,
        svm=stage_findings.describe_svm(fitted),
        test=test,
        latest=latest,
        stages=timer.stages,
        notes=[*column_notes, *cautions, *routine_notes],
        model=model,
        _overview=overview,
        _importance=Importance.from_training_rows(
            model,
            training.select_columns(fitted.columns),
            fitted.selector.relevance_[fitted.columns],
            request,
        ),
        _settings=settings,
        _column_notes=column_notes,
        _routine_notes=routine_notes,
    )


def _infer_groups(inputs: Inputs, request: Request) -> Grouping | None:
    """Groups of rows, such as one patient's, that the table shows although the user named none."""
    if not inputs.infers_groups:
        return None
    settings = request.settings
    grouping = detect_groups(
        inputs.table, inputs.identifiers, settings.subjects, inputs.forced_columns
    )
    if grouping is None:
        return None
    # A test table that mostly repeats the training groups is meant to, so they are not kept apart.
    training_groups, test_groups = np.split(grouping.groups, [inputs.n_rows_of_X])
    n_shared = np.count_nonzero(np.isin(test_groups, training_groups))
    if n_shared > settings.max_shared_subject_share * len(test_groups):
        return replace(grouping, scope="none")
    return grouping


def _should_score_seen_subjects(inputs: Inputs, grouping: Grouping, request: Request) -> bool:
    """Whether many rows, not counting exact copies, share their group with another row."""
    if grouping.evidence == "oversampling" or grouping.scope == "none" or inputs.has_test_table:
        return False
    distinct_rows = np.unique(inputs.table.observation_ids, return_index=True)[1]
    groups = grouping.groups[distinct_rows]
    shares_group = np.bincount(groups)[groups] > 1
    return bool(shares_group.mean() >= request.settings.min_repeated_subject_share)


def _helpful_date_parts(
    inputs: Inputs, train: Indices, event_times: pd.Series | None, request: Request
) -> dict[str, CalendarParts]:
    """The parts of dates, such as the weekday, that improve validation on the training rows.

    Validation is on the latest rows, by the user's times or else by any `event_times`.
    """
    training = inputs.table.training_subset(train)
    times = training.times
    if times is None and event_times is not None:
        times = event_times.to_numpy()[train]
    dates = {name: column.iloc[train] for name, column in inputs.dates.items()}
    return choose_date_parts(training, dates, times, request)


def _assemble_model(
    inputs: Inputs,
    training: Table,
    fitted: FittedPipeline,
    request: Request,
    grouping: Grouping | None,
) -> Model:
    """The fitted members, with all that is needed to read and check new rows."""
    # Number the categories as the members' encoders do, since new rows will be read that way.
    selected = training.select_columns(fitted.columns)
    features = selected.recode_categories(fitted_schema(fitted.members[0].encoder))
    schema = features.schema
    position_of = {name: position for position, name in enumerate(inputs.schema.names)}
    # New rows are expected to have new identifiers, so those must not be reported as drift.
    identifiers = grouping.columns if grouping and grouping.evidence == "identifier" else []
    return Model(
        members=tuple(fitted.members),
        calibration=fitted.calibration,
        classes=inputs.classes[fitted.class_codes],
        positions=[position_of[name] for name in schema.inputs],
        width=len(inputs.schema.inputs),
        named=inputs.schema.named,
        target=inputs.target_name,
        recipes={name: recipe for name, recipe in schema.recipes.items() if name in schema.sources},
        preference=request.preference,
        summary=ColumnSummary.from_table(features, identifiers),
        fingerprints=Fingerprints.from_table(features, training.observation_ids),
    )


def _space_to_profile(space: Space, request: Request) -> Space:
    """The rows whose complexity to measure: a sample if they are many, or else `space` itself."""
    table = space.table
    size = request.sample_size(table)
    if size is None:
        return space  # which has cached the neighbours that the audit found
    rows, _ = sample_keeping_rare_classes(
        table.labels, size, request.settings.rare_class_rows, request.rng()
    )
    return euclidean_space(table.training_subset(rows))
