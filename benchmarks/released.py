"""The released gpucx as a peer, or today's, in a process of its own."""

import pickle
import sys
from contextlib import contextmanager
from pathlib import Path
from shutil import unpack_archive
from subprocess import PIPE, Popen, run
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
COMMIT = "95e0ad2"  # 0.2.0
_WORKER = """
import pickle, sys, time
import gpucx, gpucx.analysis, gpucx.cli, gpucx.svm
answers, sys.stdout = sys.stdout.buffer, sys.stderr
while sys.stdin.buffer.peek(1):
    expression, names = pickle.load(sys.stdin.buffer)
    started = time.perf_counter()
    value = eval(expression, names | {"gpucx": gpucx})
    seconds = time.perf_counter() - started
    peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6
    pickle.dump((value, seconds, peak), answers)
    answers.flush()
"""


class Outcome(NamedTuple):
    value: object
    seconds: float
    peak: float  # of the process so far, in GB


@contextmanager
def todays(folder=ROOT):
    """A function that evaluates an expression, in which `gpucx` is the package in this folder."""
    command = sys.executable, "-W", "ignore", "-c", _WORKER
    with Popen(command, cwd=folder, stdin=PIPE, stdout=PIPE) as worker:

        def evaluate(expression, **names):
            pickle.dump((expression, names), worker.stdin)
            worker.stdin.flush()
            return Outcome(*pickle.load(worker.stdout))

        yield evaluate


@contextmanager
def released():
    with TemporaryDirectory() as folder:
        archive = Path(folder, "gpucx.zip")
        run(["git", "archive", "-o", archive, COMMIT, "gpucx"], cwd=ROOT, check=True)
        unpack_archive(archive, folder)
        with todays(folder) as evaluate:
            yield evaluate
