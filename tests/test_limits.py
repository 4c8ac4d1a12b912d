"""Past each limit in docs/limits.md the refusal is quick and clear, in little memory."""

import json
import subprocess
import sys

import pytest

CASES = {
    "gpucx.kneighbors(np.broadcast_to(0.0, (2**31, 1)), 1)": "the limit is 2,147,483,647",
    "gpucx.filters.ENN().fit(np.broadcast_to(0.0, (2**31, 1)), y)": "the limit is 2,147,483,647",
    "gpucx.kneighbors(X, len(X))": "k must be a whole number from 1 to 999999",
    "gpucx.kneighbors(X, 500_000)": "Lower k",
    "gpucx.kneighbors(X * 1e200, 1)": "Rescale the data",
    "gpucx.pairwise_distances(X)": "memory budget",
    "gpucx.grpf_kernel(X, d=1, r=1, sigma=1)": "memory budget",
    "gpucx.grpf_kernel(X, d=1001, r=1, sigma=1)": "1000",
    "gpucx.su_matrix(X.T > 0)": "fewer columns",
    "gpucx.complexity.profile(X, y, convention='survey', backend=small)": "sample=",
    "gpucx.complexity.profile(X, many)": "1,000 at most. Leave those out with measures=",
    "gpucx.svm.SVC().fit(X, many)": "1,000 at most",
    "gpucx.svm.TunedSVC(max_samples=3001).fit(X, y)": "3000",
    "gpucx.analyze(X, many)": "1,000 at most",
    "gpucx.selection.ReliefF().fit(sparse.eye_array(len(y), format='csr'), y)": "memory budget",
}

CAPPED = """
import json, resource, sys
import numpy as np, pandas as pd
from scipy import sparse
import gpucx

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
X = np.random.default_rng(0).normal(size=(1_000_000, 2))
y, many = np.arange(len(X)) % 2, np.arange(len(X)) % 1001
small = gpucx.backends.CpuBackend(memory_budget=10**9)
refusals = {}
for case in json.load(sys.stdin):
    try:
        eval(case)
    except (ValueError, gpucx.MemoryBudgetError) as error:
        refusals[case] = str(error)
print(json.dumps(refusals))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_refusals_under_a_cap_on_memory_and_time(monkeypatch):
    monkeypatch.setenv("GPUCX_BACKEND", "cpu")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # BLAS reserves memory for each thread
    command = [sys.executable, "-c", CAPPED]
    refusals = json.loads(subprocess.check_output(command, input=json.dumps([*CASES]), text=True))
    for case, cause in CASES.items():
        assert cause in refusals.get(case, "not refused"), case
