"""Run a job in a separate process, so that its peak memory can be measured on its own."""

import pickle
import sys
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_WORKER = """
import pickle, sys, time
import gpucx, gpucx.analysis, gpucx.cli, gpucx.svm
results = sys.stdout.buffer
sys.stdout = sys.stderr  # keeps the job's printing out of the pickled results
while sys.stdin.buffer.peek(1):
    expression, variables = pickle.load(sys.stdin.buffer)
    started = time.perf_counter()
    value = eval(expression, variables | {"gpucx": gpucx})
    seconds = time.perf_counter() - started
    peak_gb = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6
    pickle.dump((value, seconds, peak_gb), results)
    results.flush()
"""


class Outcome(NamedTuple):
    value: object
    seconds: float
    peak_gb: float  # since the process started, so it includes earlier jobs


@contextmanager
def separate_process():
    """Yield a function that evaluates an expression in a new process and returns an `Outcome`."""
    command = sys.executable, "-W", "ignore", "-c", _WORKER
    with Popen(command, cwd=ROOT, stdin=PIPE, stdout=PIPE) as worker:

        def evaluate(expression, **variables):
            pickle.dump((expression, variables), worker.stdin)
            worker.stdin.flush()
            return Outcome(*pickle.load(worker.stdout))

        yield evaluate
