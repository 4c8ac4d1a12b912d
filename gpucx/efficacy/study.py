"""The method of Sáez, Luengo and Herrera, run on a folder of data files."""

from collections.abc import Iterable
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from gpucx.backends import Backend, BackendLike, run_on
from gpucx.data.sampling import check_random_state
from gpucx.data.validation import check_count, check_option
from gpucx.efficacy.journal import append, open_journal
from gpucx.efficacy.learning import learn
from gpucx.efficacy.problems import Problem, problems_of, solve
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

    Each file is cut into problems, which get attribute or class noise. A problem is profiled and
    each filter's gain on it is tested. A small decision tree per filter then predicts the test's
    verdict from the measures, and is validated with each file held out in turn.

    Parameters
    ----------
    folder : path
        At least two files that `gpucx.data.read_table` reads. Others are listed as skipped.
    journal : path, optional
        A file that records each solved problem. A rerun takes up from there, as long as the data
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
    for name in names or [None]:
        check_option(name, "Each of filters", FILTERS)
    check_count(max_rows, "max_rows", 40)
    drawn = check_random_state(random_state).integers(2**31)
    seed = int(random_state if isinstance(random_state, Integral) else drawn)
    log = None if journal is None else Path(journal)
    with progress_bars(verbose):
        problems, skipped = _gather(Path(folder), log, max_rows, seed)
    records = {} if log is None else open_journal(log)

    def job(chosen: Backend) -> str:
        done = {key for key, record in records.items() if record["gains"].keys() >= set(names)}
        pending = [problem for problem in problems if problem.key not in done]
        for record in chosen.map(solve, pending, names, description="Problems"):
            records[record["key"]] = record
            if log is not None:
                append(log, record)
        return chosen.name

    # The problems are many but small, so it is the size of one that decides where they run.
    work = max(len(problem.X) * problem.X.size for problem in problems)
    ran_on = run_on(backend, job, work=work, verbose=verbose)
    solved = [records[problem.key] | {"source": problem.source} for problem in problems]
    return learn(solved, names, skipped, ran_on)


def _gather(
    folder: Path, journal: Path | None, max_rows: int, seed: int
) -> tuple[list[Problem], dict[str, str]]:
    """The problems of every usable file, and what is wrong with each of the others."""
    paths = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and not path.name.startswith(".")
        if journal is None or path.resolve() != journal.resolve()
    ]
    found: dict[str, list[Problem]] = {}
    skipped = {}
    for path in track(paths, len(paths), "Reading"):
        try:
            problems = problems_of(path, max_rows, seed)
        except (ValueError, OSError) as error:
            skipped[path.name] = str(error)
            continue
        first = found.setdefault(problems[0].key, problems)
        if first is not problems:
            skipped[path.name] = f"It is a copy of {first[0].source}."
    if len(found) < 2:
        reasons = "".join(f" {name}: {reason}" for name, reason in list(skipped.items())[:3])
        raise ValueError(
            f"A study holds out whole files, so it needs at least two usable data files, but "
            f"{folder} has {len(found)}.{reasons}"
        )
    return [problem for problems in found.values() for problem in problems], skipped
