import csv
import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gpucx.io.cells import Options
from gpucx.io.table import load_table
from gpucx.io.writing import Extract
from tests.io.samples import joined, load

ROWS = [
    ["code", "=size", "note ", "y"],
    ["007", "1.50", "=1+1", "u"],
    ["010", "2", ' say "hi", ', "v"],
    ["123", "1e3", "two\nlines", "u"],
    ["007", "?", "#N/A", "v"],
]


def everything(table, **changes):
    return Extract(table.raw, np.arange(len(table.raw.row_numbers)), **changes)


@pytest.mark.parametrize(
    "text", [joined(ROWS), "\ufeff" + joined(ROWS, ";", "\r\n"), "1,u\n2,v\n3,u\n"]
)
def test_a_csv_file_is_written_back_byte_for_byte(tmp_path, text):
    table = load(tmp_path, text)
    everything(table).write(tmp_path / "out.csv")
    everything(table).write(tmp_path / "out.csv.gz")
    assert (tmp_path / "out.csv").read_bytes() == text.encode()
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()) == text.encode()


def test_a_carriage_return_stays_inside_its_cell(tmp_path):
    rows = [*ROWS, ["1", "2", "a\rb", "u"]]
    everything(load(tmp_path, joined(rows))).write(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as stream:
        assert list(csv.reader(stream)) == rows


def test_text_in_a_workbook_is_never_a_formula_or_a_changed_number(tmp_path):
    everything(load(tmp_path, joined(ROWS))).write(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}
    assert [cell.value for cell in sheet[2]] == ["007", 1.5, "=1+1", "u"]
    assert [cell.value for cell in sheet["B"]] == ["=size", 1.5, 2, "1e3", "?"]
    assert sheet["B2"].number_format == "0.00"


def test_a_workbook_keeps_its_values_and_formats(tmp_path):
    rows = [("code", "day", "share", "ok", "y")]
    rows += [
        ("007", datetime.datetime(2024, 1, i + 1), i / 8, i > 2, "uv"[i % 2]) for i in range(6)
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["C3"].number_format = "0%"
    book.save(tmp_path / "in.xlsx")
    everything(load_table(str(tmp_path / "in.xlsx"), Options())).write(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (list(sheet.values), sheet["C3"].number_format) == (rows, "0%")


def test_parquet_has_numbers_only_where_the_text_survives(tmp_path):
    table = load(tmp_path, "code,n,x,y\n007,1,0.1,u\n8,2,2.0,v\n")
    everything(table, after={"y": ["a", None]}).write(tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert written.iloc[0].to_dict() == {"code": "007", "n": 1, "x": 0.1, "y": "u", "y (2)": "a"}


def test_every_digit_of_a_float_reaches_every_format(tmp_path):
    X = np.random.default_rng(0).normal(size=(8, 3))
    np.savez(tmp_path / "in.npz", X=X, y=np.arange(8) % 2)
    table = load_table(str(tmp_path / "in.npz"), Options())
    for name in ("out.csv", "out.tsv", "out.parquet", "out.xlsx"):
        everything(table).write(tmp_path / name)
        assert np.array_equal(load_table(str(tmp_path / name), Options()).X, X)


def test_text_from_elsewhere_is_no_formula_in_a_csv(tmp_path):
    risky = ["=1+1", "@SUM(A1)", "+A1", " -2+3"]
    harmless = ["-", "+1", "-1.5e3", "<=50K"]
    frame = pd.DataFrame({"=n": risky + harmless, "x": -np.arange(8.0) - 1, "y": ["u", "v"] * 4})
    frame.to_parquet(tmp_path / "in.parquet")
    with pytest.warns(UserWarning, match="apostrophe was put before 5 cells"):
        everything(load_table(str(tmp_path / "in.parquet"), Options())).write(tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["'=n"].tolist() == [f"'{cell}" for cell in risky] + harmless
    assert written["x"].tolist() == frame["x"].tolist()

    table = load(tmp_path, "x,y\n=a,u\nb,v\n")
    with pytest.warns(UserWarning, match="before 1 cell "):
        everything(table, after={"guess": ["=u", "v"]}).write(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "x,y,guess\n=a,u,'=u\nb,v,v\n"


def test_a_workbook_keeps_control_characters_and_long_integers(tmp_path):
    notes = ["a\r\nb", "c\x01", "_x000D_", "d"]
    longs = [10**15, 10**15 - 1, 2**53, 5]
    pd.DataFrame({"n": notes, "k": longs, "y": ["u", "v"] * 2}).to_parquet(tmp_path / "in.parquet")
    everything(load_table(str(tmp_path / "in.parquet"), Options())).write(tmp_path / "out.xlsx")
    assert load_table(str(tmp_path / "out.xlsx"), Options()).raw.table["n"].to_pylist() == notes
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["A2"].value, [c.data_type for c in sheet["B"][1:]]) == ("a_x000D_\nb", [*"snsn"])


def test_a_table_separated_by_spaces_is_written_so_that_it_reads_back(tmp_path):
    table = load(tmp_path, '1,5  "a b" u\n2,5  c     v\n' * 3, "t.data")
    everything(table).write(tmp_path / "out.csv")
    assert load_table(str(tmp_path / "out.csv"), Options()).X.equals(table.X)


def test_padding_is_kept_beside_a_padded_quote(tmp_path):
    table = load(tmp_path, 'n,x,y\n  lead,1,u\n"said, ""hi""",2,v\n  lead, "3",u\n')
    assert table.raw.table["n"].to_pylist() == ["  lead", 'said, "hi"', "  lead"]
