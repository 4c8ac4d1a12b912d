"""The released gpucx as a peer, in a process of its own."""

import pickle
import subprocess
import sys
from pathlib import Path
from shutil import unpack_archive
from tempfile import TemporaryDirectory

COMMIT = "853344b"  # 0.1.0
_WORKER = """
import pickle, sys
import gpucx, gpucx.svm
while sys.stdin.buffer.peek(1):
    expression, names = pickle.load(sys.stdin.buffer)
    pickle.dump(eval(expression, names | {"gpucx": gpucx}), sys.stdout.buffer)
    sys.stdout.flush()
"""


class Released:
    """Evaluates expressions in which `gpucx` is the released package."""

    def __enter__(self):
        self._folder = TemporaryDirectory()
        archive = Path(self._folder.name, "gpucx.zip")
        command = "git", "archive", "-o", archive, COMMIT, "gpucx"
        subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
        unpack_archive(archive, archive.parent)
        self._worker = subprocess.Popen(
            [sys.executable, "-c", _WORKER],
            cwd=archive.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        return self

    def run(self, expression, **names):
        pickle.dump((expression, names), self._worker.stdin)
        self._worker.stdin.flush()
        return pickle.load(self._worker.stdout)

    def __exit__(self, *_):
        self._worker.communicate()
        self._folder.cleanup()
