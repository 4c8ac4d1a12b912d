"""Small files that stand for huge tables are read in proportion to what they hold, or refused."""

import gzip
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from gpucx import MemoryBudgetError
from gpucx.data import read_table
from gpucx.io.cells import Options
from gpucx.io.settings import ReadSettings
from gpucx.io.table import load_table
from tests.io.samples import load


@pytest.fixture(autouse=True)
def a_small_machine(monkeypatch):
    monkeypatch.setattr("gpucx.backends.cpu.backend.total_memory", lambda: 10**8)


def workbook(path, far_cells):
    book = openpyxl.Workbook()
    for row in [["x", "y"], *([at / 4, "uv"[at % 2]] for at in range(20))]:
        book.active.append(row)
    for row, column in far_cells:
        book.active.cell(row, column).value = "."
    book.save(path)
    return path


def test_one_far_cell_costs_one_cell(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [(60_000, 16_384)])
    table = load_table(str(path), Options())
    assert (table.X["x"].tolist(), table.n_unlabelled) == ([at / 4 for at in range(20)], 1)


def test_scattered_cells_are_refused(tmp_path):
    path = workbook(tmp_path / "t.xlsx", [(at, at) for at in range(30, 1400)])
    with pytest.raises(MemoryBudgetError, match="sheet"):
        read_table(path)


def test_one_far_index_costs_one_column(tmp_path):
    table = load(tmp_path, "0 1:1 3:2\n1 1:4\n1 199999:1\n", "t.svm")
    assert table.X.to_dict("list") == {"x1": [1, 4, 0], "x3": [2, 0, 0], "x199999": [0, 0, 1]}
    assert table.notes() == ["Left out 199,996 indices that no line uses."]


def test_an_endless_line(tmp_path):
    settings = ReadSettings(max_line_chars=2**16, min_block_chars=2**14)
    for name in ("t.csv.gz", "t.arff.gz", "t.svm.gz", "t.gz"):
        with pytest.raises(ValueError, match="Line 2 has over 65,536 characters"):
            load(tmp_path, gzip.compress(b"a\n" + b"0" * 2**21), name, settings=settings)


def test_what_cannot_fit_is_refused_before_it_is_made(tmp_path):
    options = Options(settings=ReadSettings(min_block_chars=2**18))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"0,0,0,a\n0,0,1,b\n" * 2**16) * 500)
    header = "".join(f"@attribute a{j} real\n" for j in range(2000))
    (tmp_path / "t.arff").write_text(f"@relation r\n{header}@data\n" + "{0 1}\n" * 2000)
    zeros = np.zeros((10**6, 3))
    np.savez_compressed(tmp_path / "t.npz", X=zeros)
    savemat(tmp_path / "t.mat", {"X": zeros}, do_compression=True)
    pd.DataFrame(zeros, columns=list("abc")).to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        tracemalloc.start()
        with pytest.raises(MemoryBudgetError):
            load_table(str(path), options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2e7 or path.suffix == ".mat"  # SciPy unpacks a block to see the shapes
