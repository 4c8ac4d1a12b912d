"""Time `read_table` against pandas, and a small command against importing scikit-learn.

    python -m benchmarks.reading

Rewrites two tables in docs/performance.md.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

import gpucx
from benchmarks.common import best_times, check_target, print_table, publish
from gpucx.backends import CpuBackend
from gpucx.data import read_table

ROWS = 1_000_000
COLUMNS = 50
SHEET_SHAPE = 30_000, 10


def write_csv(path, missing):
    rng = np.random.default_rng(0)
    columns = {}
    for j in range(COLUMNS):
        columns[f"f{j}"] = pa.array(rng.normal(size=ROWS).round(6)).cast(pa.string())
        if missing:
            columns[f"f{j}"] = compute.if_else(rng.random(ROWS) < 0.01, missing, columns[f"f{j}"])
    columns["class"] = rng.choice(["cat", "dog", "owl"], ROWS)
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def csv_rows(path):
    for case, missing in [("no cell missing", None), ("1% of cells `NA`", "NA")]:
        write_csv(path, missing)
        X, _ = read_table(path)
        assert np.array_equal(X, pd.read_csv(path, engine="pyarrow").iloc[:, :-1], equal_nan=True)
        del X
        ours, arrow, default = best_times(
            lambda: read_table(path),
            lambda: pd.read_csv(path, engine="pyarrow"),
            lambda: pd.read_csv(path),
            rounds=5,
        )
        check_target(f"the ratio with {case}", ours / arrow, at_most=1.2)
        yield f"CSV, {case}", *format_times(ours, arrow, default)


def workbook_row(path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=SHEET_SHAPE).round(6)).add_prefix("f")
    X.assign(label=rng.choice(["cat", "dog", "owl"], len(X))).to_excel(path, index=False)
    assert np.array_equal(read_table(path)[0], X)
    times = best_times(
        lambda: read_table(path),
        lambda: pd.read_excel(path, engine="calamine"),
        lambda: pd.read_excel(path, engine="openpyxl"),
        rounds=5,
    )
    return "xlsx", *format_times(*times)


def format_times(ours, fast, default):
    return f"{ours:.2f} s", f"{fast:.2f} s", f"{ours / fast:.2f}", f"{default:.2f} s"


def start_up_rows():
    # pip has done this for the reference's libraries, but not for an editable install.
    compileall.compile_dir(Path(gpucx.__file__).parent, quiet=1)

    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    def first_run():
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            jobs[-1]()

    commands = ["--help", "profile demo:iris", "analyze demo:digits"]
    jobs = [python("-m", "gpucx", *command.split()) for command in commands]
    *ours, reference = best_times(
        *jobs, first_run, python("-c", "import pandas, sklearn.svm"), rounds=5
    )
    check_target("a later analysis's time over the import's", ours[-2] / reference, at_most=2.5)
    check_target("the first analysis's time over the import's", ours[-1] / reference, at_most=9)
    titles = [*(f"`gpucx {command}`" for command in commands), "The same, with nothing compiled"]
    for title, seconds in zip(titles, ours, strict=True):
        yield title, f"{seconds:.2f} s", f"{seconds / reference:.2f}"


def main():
    machine = f"\n\nMeasured on {CpuBackend().describe()}, with pandas {pd.__version__}."
    header = ["Command", "Time", "Ratio to `import pandas, sklearn.svm`"]
    publish("performance.md", "starting", print_table(header, start_up_rows()) + machine)
    header = ["File", "`read_table`", "pandas, fast engine", "Ratio", "pandas, default engine"]
    with tempfile.TemporaryDirectory() as folder:
        rows = [*csv_rows(Path(folder, "table.csv")), workbook_row(Path(folder, "table.xlsx"))]
        publish("performance.md", "reading", print_table(header, rows) + machine)


if __name__ == "__main__":
    main()
