"""Workbooks in every format, laid out as people lay them out."""

import re

import openpyxl
import pytest

from gpucx import MemoryBudgetError
from gpucx.io.cells import Options
from gpucx.io.table import load_table
from gpucx.io.writing import Extract
from tests.io.samples import ROWS, assert_is_the_sample, frame, joined, load
from tests.io.workbooks import ods, rezipped, xls, xlsb, xlsx

HEADER = list(frame())
BODY = frame().astype(object).where(frame().notna(), None).to_numpy().tolist()
CLEAN = [HEADER, *BODY]
MEASURED = [[at / 4, at % 5 + 0.5, at % 7 + 0.5, at % 3 + 0.5, "uv"[at % 2]] for at in range(20)]
JOINED = ["leaf length", "leaf width", "root length", "root width"]


def read(path, **options):
    return load_table(str(path), Options(**options))


@pytest.fixture(params=["xlsx", "csv"])
def saved(request, tmp_path):
    """Read some rows from a sheet, or from the CSV file that was saved from it."""

    def read_rows(rows, merged=(), **options):
        if request.param == "xlsx":
            return read(xlsx(tmp_path / "t.xlsx", rows, merged), **options)
        width = max(map(len, rows))
        padded = ([*row, *[None] * (width - len(row))] for row in rows)
        text = joined([["" if cell is None else str(cell) for cell in row] for row in padded])
        return load(tmp_path, text, **options)

    return read_rows


def strict(name, text):
    old, new = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    text = text.replace(f"{old}spreadsheetml/2006/main", f"{new}spreadsheetml/main")
    return name, text.replace(f"{old}officeDocument/2006/rel", f"{new}officeDocument/rel")


def prefixed(name, text):
    if "worksheets/" not in name:
        return name, text
    return name, re.sub(r"<(/?)(?=\w)", r"<\1x:", text).replace("xmlns=", "xmlns:x=")


DIALECTS = {
    "strict": strict,
    "prefixed": prefixed,
    "backslashes": lambda name, text: (name.replace("/", "\\"), text),
    "no references": lambda name, text: (name, re.sub(r' r="[A-Z]*\d+"', "", text)),
}


@pytest.mark.parametrize("write", [xlsx, xls, xlsb, ods])
def test_every_format_gives_the_clean_table(tmp_path, write):
    table = read(write(tmp_path / f"t.{write.__name__}", CLEAN))
    assert_is_the_sample(table)
    assert (table.X.index[0], table.notes()) == (2, [])
    Extract(table.raw, table.positions).write(tmp_path / "out.xlsx")
    assert list(map(list, openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)) == CLEAN


def test_a_workbook_is_read_as_what_it_is_whatever_its_extension(tmp_path):
    assert_is_the_sample(read(xlsx(tmp_path / "t.xlsx", CLEAN).rename(tmp_path / "t.xls")))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_formulas_and_number_formats_in_each_dialect_of_xlsx(tmp_path, dialect):
    rows = [["x", "sign", "y"], *([at / 4, f'=A{at}<"é"', "uv"[at % 2]] for at in range(2, 9))]
    book = openpyxl.load_workbook(xlsx(path := tmp_path / "t.xlsx", rows))
    book.active["A3"].number_format = "0%"
    book.active["A5"].number_format = '0.0 "kg"'
    book.save(path)
    table = read(rezipped(path, DIALECTS[dialect]))
    assert table.left_out == {"sign": "formulas with no saved value"}
    path.unlink()
    Extract(table.raw, table.positions[1:]).write(tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert list(map(list, sheet.values)) == [rows[0], *rows[2:]]
    assert [cell.number_format for cell in sheet["A"][1:4]] == ["0%", "General", '0.0 "kg"']


def test_a_formula_gives_its_saved_value_even_if_that_is_blank(tmp_path):
    def worked_out(name, text):
        text = re.sub(r"<f>2\*2</f><v ?(/>|></v>)", "<f>2*2</f><v>4</v>", text)
        return name, re.sub(r'(<c r="\w+")>(<f>"")', r'\1 t="str">\2', text)

    rows = [["x", "y"], *[["=2*2", "u"], ['=""', "v"], [1.5, "v"]] * 3]
    table = read(rezipped(xlsx(tmp_path / "t.xlsx", rows), worked_out))
    assert (table.X["x"].fillna(-1).tolist(), table.notes()) == ([4, -1, 1.5] * 3, [])


def test_merged_cells_fill_their_span(tmp_path):
    rows = [["x", "y"], [1.5, "u"], [2.5, None], [3.5, None], [4.5, "v"], [5.5, None], [6.5, None]]
    spans = {(1, 1): 'table:number-rows-spanned="3"', (4, 1): 'table:number-rows-spanned="2"'}
    paths = (
        xlsx(tmp_path / "t.xlsx", rows, ["B2:B4", "B5:B6"]),
        ods(tmp_path / "t.ods", rows, spans),
    )
    for path in paths:
        table = read(path)
        assert (table.y.tolist(), table.n_unlabelled) == ([*"uuuvv"], 1)


def test_a_merged_title_or_footnote_is_no_value(tmp_path):
    rows = [["Survey"], *CLEAN, ["Weighed in May"]]
    assert_is_the_sample(read(xlsx(tmp_path / "t.xlsx", rows, ["A1:E1", "A33:E33"])))


def test_cells_merged_only_for_width_are_not_copied(tmp_path):
    rows = [[*row, None, "a" if at else "z"] for at, row in enumerate(CLEAN)]
    spans = [f"E{number}:F{number}" for number in range(1, ROWS + 2)]
    assert_is_the_sample(read(xlsx(tmp_path / "t.xlsx", rows, spans), target="kind", ignore=["z"]))


@pytest.mark.parametrize(
    ("upper", "lower", "merged"),
    [
        (["leaf", None, "root", None, "kind"], ["length", "width"] * 2, ["E1:E2"]),
        (["leaf", None, "root", None, "kind"], ["length", "width"] * 2, []),
        (["leaf", None, "root", None, None], [*["length", "width"] * 2, "kind"], []),
    ],
)
def test_a_two_row_header_gives_joined_names(saved, upper, lower, merged):
    table = saved([upper, lower, *MEASURED], ["A1:B1", "C1:D1", *merged])
    assert (list(table.X), table.y.name, len(table.y)) == (JOINED, "kind", 20)
    assert "1 and 2 are read as one header" in table.notes()[0]


def test_years_under_merged_groups_are_names(tmp_path):
    rows = [["sales", None, "costs", None, "kind"], [2023, 2024, 2023, 2024], *MEASURED]
    table = read(xlsx(tmp_path / "t.xlsx", rows, ["A1:B1", "C1:D1", "E1:E2"]))
    assert list(table.X) == ["sales 2023", "sales 2024", "costs 2023", "costs 2024"]
    assert table.y.tolist() == [*"uv"] * 10


def test_names_that_suffice_take_no_group(saved):
    table = saved([["size", None, None, "look", None], *CLEAN], ["A1:C1", "D1:E1"])
    assert [*table.X, table.y.name] == HEADER


def test_units_under_a_header_with_a_merged_cell_stay_units(saved):
    table = saved([HEADER, ["kg", "%", "n"], *BODY], ["D1:D2", "E1:E2"])
    assert_is_the_sample(table)
    assert [*table.X, table.y.name] == HEADER


@pytest.mark.parametrize(
    "top",
    [
        [[1, 2, 3, 4, 5]],
        [[None, 1, 2, 3, None]],
        [[0, 1, 2, 3, 4]],
        [["No.", "(1)", "(2)", "(3)", "(4)"]],
        [["X1", "X2", "X3", "X4", "Y"]],
        [["Survey", "May", "plot", "north"], [1, 2, 3, 4, 5]],
    ],
)
def test_column_numbers_above_the_header_are_a_title(saved, top):
    table = saved([*top, *CLEAN])
    assert_is_the_sample(table)
    assert [*table.X, table.y.name] == HEADER


def test_numbered_names_above_units_are_the_header(saved):
    table = saved([["x1", "x2", "x3", "x4", "y"], ["kg", "%", "n", "hue"], *BODY])
    assert_is_the_sample(table)
    assert table.y.name == "y"


def test_text_under_a_workbooks_name_is_refused_with_its_likely_causes(tmp_path):
    with pytest.raises(ValueError, match="need a password, or be text"):
        load(tmp_path, frame().to_html(), "t.xls")


def test_column_numbers_under_the_header_are_no_row(saved):
    assert_is_the_sample(saved([HEADER, [1, 2, 3, 4, 5], *BODY]))


@pytest.mark.parametrize("first", [0, 1, 2, 6])
def test_a_summary_beside_the_table_is_not_learned_from(saved, first):
    rows = [[None] * 5, *CLEAN]
    summary = [["class", "mean", "n"], ["cat", 1.5, 10], ["dog", 2.5, 10], ["owl", 0.5, 10]]
    for at, cells in enumerate(summary, first):
        rows[at] = [*rows[at], None, *cells]
    table = saved(rows)
    assert_is_the_sample(table)
    assert [*table.left_out.values()] == ["not an input"] * 3


def test_a_whole_column_past_a_blank_one_is_data(saved):
    assert_is_the_sample(saved([[*row[:4], None, row[4]] for row in CLEAN]))


def test_labels_past_a_blank_column_may_end_early(saved):
    table = saved([[*row[:4], None, row[4] if at < 10 else None] for at, row in enumerate(CLEAN)])
    assert (table.y.name, len(table.y), table.n_unlabelled) == ("kind", 9, 21)


def test_blank_rows_of_a_sheet_are_counted(saved):
    assert saved([[], *CLEAN[:9], [], [], *CLEAN[9:]]).notes() == ["2 blank rows skipped."]


@pytest.mark.parametrize(
    ("title", "header", "names"),
    [
        ("Codebook", ["a", "b", "c"], []),
        ("Sheet1", ["Variable", "Description", "type"], []),
        ("Sheet1", ["Name", "Bedeutung", "Typ"], HEADER),
    ],
)
def test_a_codebook_before_the_data_is_passed_over(tmp_path, title, header, names):
    listed = [*names, *(f"v{at}" for at in range(20))]
    codebook = [header, *([name, f"the {name}", "number"] for name in listed)]
    assert_is_the_sample(read(xlsx(tmp_path / "t.xlsx", CLEAN, **{title: codebook})))


def test_a_complaint_about_a_guessed_sheet_offers_another(tmp_path):
    sites = [["site", "x", "town"], *([f"s{at}", at / 4, f"t{at}"] for at in range(30))]
    path = xlsx(tmp_path / "t.xlsx", CLEAN, sites=sites)
    for options in ({}, {"target": "kind"}):
        with pytest.raises(ValueError, match=r"\. Sheet 'sites' was read; --sheet chooses another"):
            read(path, **options)


def test_far_cells_keep_their_places_and_the_merged_cells_theirs(tmp_path):
    book = openpyxl.Workbook()
    for at, row in enumerate([["x", "y"], [1.5, "u"], [2.5], [3.5, "v"]], 900_000):
        for column, value in enumerate(row, 16_000):
            book.active.cell(at, column, value)
    book.active.merge_cells(
        start_row=900_001, end_row=900_002, start_column=16_001, end_column=16_001
    )
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx").y.to_dict() == {900_001: "u", 900_002: "u", 900_003: "v"}


def test_a_far_cell_in_ods_is_refused_before_its_range_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr("gpucx.backends.cpu.backend.total_memory", lambda: 10**8)
    rows = [*CLEAN, *[[None]] * 500, [None, "."]]
    path = ods(
        tmp_path / "t.ods", rows, {(len(rows) - 1, 0): 'table:number-columns-repeated="9999"'}
    )
    with pytest.raises(MemoryBudgetError, match=r"The workbook needs 170.* far outside"):
        read(path)


def test_a_sheet_of_numbers_is_data_whatever_its_title(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Metadata"
    for sheet, rows in (book.active, 60), (book.create_sheet("Other"), 20):
        for row in [["size", "kind"], *([n / 7, "ab"[n % 2]] for n in range(rows))]:
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    assert len(load_table(str(tmp_path / "t.xlsx"), Options()).X) == 60


def test_a_skipped_row_has_no_say_in_the_decimal_mark(tmp_path):
    header = ["area", "x", "y"]
    ambiguous = [["1.169", 0.5, "u"], ["250", 1.5, "v"]] * 3
    with pytest.raises(ValueError, match=r"Row 3 has '1\.169'.*--decimal"):
        read(xlsx(tmp_path / "t.xlsx", [header, ["sq. m", "kg"], *ambiguous]))
    clear = [[100, 0.5, "u"], [250, 1.5, "v"]] * 3
    table = read(xlsx(tmp_path / "t.xlsx", [header, ["1.169", 2.5], *clear]))
    assert (table.X["area"].tolist(), table.n_unlabelled) == ([100, 250] * 3, 1)
