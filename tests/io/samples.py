"""A small clean table, and ways to save and read it."""

import numpy as np
import pandas as pd

from gpucx.io.cells import Options
from gpucx.io.table import load_table

ROWS = 30


def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "mass": rng.normal(0, 2000, ROWS).round(2),
            "ratio": np.where(np.arange(ROWS) % 7 == 3, np.nan, rng.random(ROWS).round(3)),
            "count": rng.integers(500, 3000, ROWS).astype(float),
            "colour": pd.Categorical(np.resize(["red", "pale, white", "rosé", "red"], ROWS)),
            "kind": np.resize(["cat", "dog", "owl"], ROWS),
        }
    )


def grid(number=lambda value: f"{value:.10g}", missing=""):
    """The table as rows of text, with its header."""

    def text(cell):
        return cell if isinstance(cell, str) else missing if np.isnan(cell) else number(cell)

    table = frame()
    return [list(table), *([text(cell) for cell in row] for row in table.to_numpy())]


def joined(rows, delimiter=",", newline="\n"):
    def quote(cell):
        needs = any(char in cell for char in (delimiter.strip(" "), '"', "\n", "\r"))
        return '"{}"'.format(cell.replace('"', '""')) if needs else cell

    return "".join(delimiter.join(map(quote, row)) + newline for row in rows)


def load(folder, content, name="table.csv", **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_table(str(path), Options(**options))


def assert_is_the_sample(table):
    expected = frame()
    assert table.y.tolist() == expected.pop("kind").tolist()
    found = table.X.reset_index(drop=True).set_axis(expected.columns, axis=1)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
