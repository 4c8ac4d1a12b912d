import json

import numpy as np
import pytest
from sklearn.datasets import load_wine

from gpucx import bench
from gpucx.backends import CpuBackend
from gpucx.backends.metrics import MANHATTAN
from gpucx.cli import run


class Twin(CpuBackend):
    name = "twin"


class Wrong(CpuBackend):
    name = "wrong"

    def pairwise(self, A, B, formula):
        return super().pairwise(A, B, MANHATTAN.formula)


def test_every_case_runs_and_agrees_across_backends():
    result = bench.run(backends=[CpuBackend(), Twin(threads=1)], sizes=[60], repeats=1)
    twins = [timing for timing in result.timings if timing.backend == "twin"]
    assert [timing.case for timing in twins] == list(bench.CASES)
    assert all(t.agrees and t.speedup > 0 and t.host_bytes > 0 for t in twins)


def test_a_wrong_answer_gets_no_speedup():
    result = bench.run(backends=[CpuBackend(), Wrong()], cases=["distances"], sizes=[50])
    assert (result.timings[1].agrees, result.timings[1].speedup) == (False, None)
    assert result.crossovers() == {"wrong": {"distances": None}}


def test_the_crossover_is_where_winning_starts_for_good():
    speedups = {10: 1.2, 20: 0.9, 40: 1.1, 80: 3.0}
    timings = [
        bench.Timing("knn", n, "cuda", 1, 0, None, 0, 0, True, s) for n, s in speedups.items()
    ]
    result = bench.Benchmark({"cpu": "", "cuda": ""}, {}, 2, [], timings)
    assert result.crossovers() == {"cuda": {"knn": 40}}


def test_a_gpu_is_timed_with_and_without_transfers(cuda, request):
    result = bench.run(backends=[CpuBackend(), cuda], cases=["knn"], sizes=[20], repeats=1)
    on_cpu, on_gpu = result.timings
    assert (on_cpu.resident_seconds, on_cpu.device_bytes) == (None, 0)
    assert on_gpu.agrees
    assert on_gpu.resident_seconds > 0
    # The emulator allocates without CuPy's pool, which is what gets measured.
    assert (on_gpu.device_bytes > 0) == ("gpu" in request.keywords)


def test_the_gpu_table_runs_at_tiny_sizes(cuda):
    from sklearn.neighbors import NearestNeighbors

    from benchmarks import gpu

    def peer(X, k):
        return NearestNeighbors(n_neighbors=k).fit(X).kneighbors(return_distance=False)

    rows = list(gpu.results(cuda, shrink=10**6, repeats=1, peer=peer))
    assert [len(row) for row in rows] == [len(gpu.HEADER)] * 12


def test_a_users_table_is_sampled_up_to_its_own_size():
    X, y = load_wine(return_X_y=True)
    result = bench.run(X, y, backends=[CpuBackend()], cases=["enn"], sizes=[50, 5000], repeats=1)
    assert ([timing.rows for timing in result.timings], result.columns) == ([50, 178], 13)


def test_a_matrix_beyond_the_budget_stops_its_case_with_a_note():
    backend = CpuBackend(memory_budget=10**6)
    result = bench.run(backends=[backend], cases=["gram"], sizes=[100, 900], repeats=1)
    assert [timing.rows for timing in result.timings] == [100]
    assert "memory budget" in result.notes[0]


def test_labels_are_a_tenth_flipped_and_quartiles_even():
    X, y = bench.synthetic(400, 8)
    np.testing.assert_allclose(X.std(axis=0), 1)
    assert set(y) == {0, 1}
    assert np.bincount(bench.cases.quartiles(X)[:, 0]).tolist() == [100] * 4


@pytest.mark.parametrize("data", [[], ["demo:iris"]])
def test_the_command_writes_json_and_a_plot(data, tmp_path, capsys):
    figures = tmp_path / "bench.json"
    picture = tmp_path / "bench.png"
    options = ["--case", "knn", "--rows", "40", "--rows", "80", "--backend", "cpu"]
    assert run(["bench", *data, *options, "-o", str(figures), "--plot", str(picture)]) == 0
    assert "5 nearest neighbours" in capsys.readouterr().out
    assert [timing["rows"] for timing in json.loads(figures.read_text())["timings"]] == [40, 80]
    assert picture.read_bytes().startswith(b"\x89PNG")
