"""Run the study of Sáez, Luengo and Herrera on a folder of data files, to learn when filters help.

problems.py makes and runs the problems, journal.py saves each result so that an interrupted study
can resume, and learning.py fits the rules.
"""

from collections.abc import Iterable
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.data.sampling import check_random_state
from gpucx.data.validation import check_count, check_option
from gpucx.efficacy.journal import append_to_journal, open_journal
from gpucx.efficacy.learning import learn_rules
from gpucx.efficacy.problems import Problem, make_problems, run_problem
from gpucx.efficacy.rules import Study
from gpucx.filters import FILTERS
from gpucx.progress import progress_bars, track

PAPER_FILTERS = ("ENN", "ENNTh", "NCNEdit", "RNG", "CF", "CVCF", "EF", "IPF")


def run_study(
    folder: str | PathLike[str],
    *,
    journal: str | PathLike[str] | None = None,
    filters: Iterable[str] = PAPER_FILTERS,
    max_rows: int = 500,
    random_state: Any = 0,
    backend: BackendLike = "auto",
    verbose: bool = False,
) -> Study:
    """Learn, from a folder of data files, when each filter helps 1-NN.

    Each file gives several classification problems, with and without added feature or label noise.
    For each problem, the complexity is measured, and cross-validation shows whether each filter
    helps. A small decision tree for each filter then predicts that from the measures. It is
    validated by leaving out one file at a time.

    Parameters
    ----------
    folder : path
        It must hold at least two files that `gpucx.data.read_table` reads. Others are skipped.
    journal : path, optional
        A file that records each finished problem. A rerun resumes from there, as long as the data
        file, `max_rows` and `random_state` are the same.
    filters : list of str
        Names from `gpucx.filters`. By default, the paper's eight.
    max_rows : int
        Larger problems are cut to a stratified sample of this size.
    random_state : int, Generator or None
        Seeds the problems, the noise and the folds.
    backend : {"auto", "cpu", "cuda"} or Backend
        Problems are spread over its threads or workers.
    verbose : bool
        Whether to show progress.

    Returns
    -------
    Study

    References
    ----------
    Sáez, Luengo and Herrera (2013), Predicting noise filtering efficacy with data complexity
    measures for nearest neighbor classification.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_breast_cancer
    >>> table = load_breast_cancer(as_frame=True).frame
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     table[:100].to_csv(f"{folder}/first.csv", index=False)
    ...     table[-100:].to_csv(f"{folder}/last.csv", index=False)
    ...     study = run_study(folder, filters=["ENN"])
    >>> study.sources, study.problems
    (['first.csv', 'last.csv'], 14)
    """
    names = (filters,) if isinstance(filters, str) else tuple(dict.fromkeys(filters))
    if not names:
        raise ValueError("filters is empty: name at least one, or leave it out for the default.")
    for name in names:
        check_option(name, "Each of filters", FILTERS)
    check_count(max_rows, "max_rows", 40)
    # The journal's keys include the seed, so it must be an integer: the user's, or one drawn here.
    drawn_seed = check_random_state(random_state).integers(2**31)
    seed = int(random_state if isinstance(random_state, Integral) else drawn_seed)
    journal_path = None if journal is None else Path(journal)
    with progress_bars(verbose):
        problems, skipped = _read_problems(Path(folder), journal_path, max_rows, seed)
    results = {} if journal_path is None else open_journal(journal_path)

    def job(backend: Backend) -> str:
        """Run each problem that lacks a result for some filter. Return the backend's name."""
        finished = {key for key, result in results.items() if result["gains"].keys() >= set(names)}
        pending = [problem for problem in problems if problem.key not in finished]
        for result in backend.map(run_problem, pending, names, description="Problems"):
            results[result["key"]] = result
            if journal_path is not None:
                append_to_journal(journal_path, result)
        return backend.name

    # The problems are many but small, so the size of one decides whether a GPU is worth using.
    work = max(len(problem.X) * problem.X.size for problem in problems)
    backend_name = run_on(backend, job, work=work, verbose=verbose)
    # A file may have been renamed since the journal recorded it.
    all_results = [results[problem.key] | {"source": problem.source} for problem in problems]
    return learn_rules(all_results, names, skipped, backend_name)


def _read_problems(
    folder: Path, journal: Path | None, max_rows: int, seed: int
) -> tuple[list[Problem], dict[str, str]]:
    """The problems of every usable file, and the reason why each other file was skipped."""
    paths = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and not path.name.startswith(".")
        if journal is None or path.resolve() != journal.resolve()
    ]
    problems_by_content: dict[str, list[Problem]] = {}
    skipped = {}
    for path in track(paths, len(paths), "Reading"):
        try:
            problems = make_problems(path, max_rows, seed)
        except (ValueError, OSError) as error:
            skipped[path.name] = str(error)
            continue
        content_key = problems[0].key  # the same for files with the same bytes
        if content_key in problems_by_content:
            skipped[path.name] = f"It is a copy of {problems_by_content[content_key][0].source}."
        else:
            problems_by_content[content_key] = problems
    if len(problems_by_content) < 2:
        reasons = "".join(f" {name}: {reason}" for name, reason in list(skipped.items())[:3])
        raise ValueError(
            f"A study needs at least two usable data files, because it tests its rules on a file "
            f"that they were not learned from. {folder} has {len(problems_by_content)}.{reasons}"
        )
    return [problem for problems in problems_by_content.values() for problem in problems], skipped
