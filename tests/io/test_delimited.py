import csv
import gzip
import io
import random

import pytest

from gpucx.io.settings import ReadSettings
from tests.io.samples import ROWS, assert_is_the_sample, grid, joined, load

HEADER, *BODY = CLEAN = grid()
BLANK = [""] * 5


def european(value):
    return f"{value:,.10g}".translate(str.maketrans(",.", ".,"))


def spaced(gap, number="{:.10g}".format):
    rows = grid(number, missing="NA")
    return "".join(gap.join(f'"{c}"' if " " in c else c for c in row) + "\n" for row in rows)


SAME_TABLE = {
    "clean": joined(CLEAN),
    "tabs": joined(CLEAN, "\t"),
    "bars": joined(CLEAN, "|"),
    "semicolons": joined(CLEAN, ";"),
    "decimal commas": joined(grid(lambda value: f"{value:.10g}".replace(".", ",")), ";"),
    "thousands points": joined(grid(european), ";"),
    "quoted decimal commas": joined(grid(european)),
    "thousands spaces": joined(grid(lambda v: european(v).replace(".", "\u202f")), ";"),
    "thousands commas": joined(grid(lambda value: f"{value:,.10g}")),
    "exponents": joined(grid(lambda value: f"{value:+.9E}")),
    "accountants": joined(grid(lambda v: f"(${-v:,.3f})" if v < 0 else f"${v:,.3f}")),
    "typographic minus": joined(grid(lambda value: str(value).replace("-", "\u2212"))),
    "question marks": joined(grid(missing="?")),
    "NA": joined(grid(missing="NA")),
    "null": joined(grid(missing="<null>")),
    "byte-order mark": "\ufeff" + joined(CLEAN),
    "CRLF": joined(CLEAN, newline="\r\n"),
    "CR": joined(CLEAN, newline="\r"),
    "no final newline": joined(CLEAN)[:-1],
    "blank rows": joined([[], HEADER, [], *BODY[:5], BLANK, ["  "], *BODY[5:], BLANK, ["", ""]]),
    "title": joined([["Survey, May"], [], *CLEAN]),
    "padded title": joined([["Survey", "", "", "", ""], ["Rows", "30", "", "", ""], *CLEAN]),
    "group names": joined([["size", "size", "", "look", "look"], *CLEAN]),
    "units": joined([HEADER, ["kg", "%", "n", "-", "-"], *BODY]),
    "totals": joined([*CLEAN, ["Total", "", "48000", "", "all"]]),
    "separator line": "sep=;\n" + joined(CLEAN, ";"),
    "trailing separator": joined([[*row, ""] for row in CLEAN]),
    "trailing separator in rows": joined([HEADER, *([*row, ""] for row in BODY)]),
    "trailing separator in header": joined([[*HEADER, ""], *BODY]),
    "trailing separator in one row": joined([HEADER, [*BODY[0], ""], *BODY[1:]]),
    "padded cells": joined([[f" {cell}  " for cell in row] for row in CLEAN], ";"),
    "space before quotes": joined(CLEAN, ", "),
    "no header": joined(BODY),
    "no header, decimal commas": joined(grid(european)[1:], ";"),
    "numbered header": joined([list("01234"), *BODY]),
    "years as header": joined([["2019", "2020", "2021", "colour", "kind"], *BODY]),
    "pandas index": joined([["", *HEADER], *([str(i), *row] for i, row in enumerate(BODY))]),
    "R row names": joined([HEADER, *([f"r{i}", *row] for i, row in enumerate(BODY))]),
    "comments": "# plot A, north, wet, in, May\n"
    + joined([HEADER, *BODY[:5]])
    + '# a,"b\n#x\n'
    + joined(BODY[5:]),
    "a row commented out": joined([*CLEAN[:5], ["# 1", *BODY[0][1:]], *CLEAN[5:]]),
    "header as a comment": "# " + joined(CLEAN),
    "many comments": "# licence\n" * 400 + joined(CLEAN),
    "a comment without a space": "#by Al, Bo, Cy, Di, and Eve\n" + joined(CLEAN),
    "header as a comment, then a blank": "# " + joined([HEADER, [], *BODY]),
    "title with a comma": "Run 3, lab A\n"
    + joined(grid(lambda v: f"{v:.10g}".replace(".", ",")), ";"),
    "section signs": joined(CLEAN, "§"),
    "single spaces": spaced(" "),
    "aligned spaces": "".join(f"  {line}  \r\n" for line in spaced("    ").splitlines()),
    "spaces, header as a comment": "# " + spaced(" "),
    "spaces and decimal commas": spaced(" ", lambda value: f"{value:.10g}".replace(".", ",")),
    "some tabs doubled": spaced("\t").replace("\tred", "\t\tred", 2),
    "R's write.table": "".join(
        f'"{number}" {line}\n' if number else f"{line}\n"
        for number, line in enumerate(spaced(" ").splitlines())
    ),
    "label spellings": joined(CLEAN).replace("dog", " DOG", 1).replace("owl", "owl.", 1),
    "split accent": joined(CLEAN).replace("é", "e\u0301", 1),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(tmp_path, form):
    options = {"delimiter": "§"} if form == "section signs" else {}
    assert_is_the_sample(load(tmp_path, SAME_TABLE[form], **options))


@pytest.mark.parametrize(
    "top",
    [
        "# mass,length,kind\ncm,cm,\n",
        "#mass,length,kind\n[kg],[cm],-\n",
        "# mass length kind\n# cm cm -\n",
        "# weighed in May\n# mass length kind\n",
        "# weighed in May\nmass length kind\n",
        "Fish weighed in May, at the pier\nmass length kind\n",
        "mass length kind\nkg cm -\n",
        "mass length kind\nkg cm NA\n",
        "mass length kind\n[kg] [cm] [-]\n",
        "mass length kind\n---- ------ -----\n",
        "mass length kind\nmass length kind\n",
    ],
)
def test_names_are_told_from_the_units_and_titles_around_them(tmp_path, top):
    body = "1.5,20,cod\n2.5,31,eel\n" * 9
    table = load(tmp_path, top + (body if "," in top.splitlines()[1] else body.replace(",", " ")))
    assert [name.lstrip("# ") for name in table.X] == ["mass", "length"]
    assert (table.y.name, len(table.y)) == ("kind", 18)


@pytest.mark.parametrize(
    ("header", "names"),
    [("size,size,kind", ["size", "size (2)"]), ("mass,,kind", ["mass", "x2"])],
)
def test_a_comment_never_replaces_a_header_with_odd_names(tmp_path, header, names):
    text = f"# Fish survey, North Sea, May\n{header}\n" + "1.5,20,cod\n2.5,31,eel\n" * 9
    assert list(load(tmp_path, text).X) == names


def test_names_with_spaces_are_refused_though_their_units_fit(tmp_path):
    with pytest.raises(ValueError, match="--header"):
        load(tmp_path, "body mass body length kind\nkg cm -\n" + "1.5 20 cod\n2.5 31 eel\n" * 9)


def test_a_title_of_as_many_words_as_there_are_columns_is_ambiguous(tmp_path):
    text = "Weighed in May\nmass length kind\n" + "1.5 20 cod\n2.5 31 eel\n" * 9
    with pytest.raises(ValueError, match="--header 1 or --header 2"):
        load(tmp_path, text)
    assert list(load(tmp_path, text, header=2).X) == ["mass", "length"]


def test_the_header_settles_which_delimiter_it_is(tmp_path):
    table = load(tmp_path, "x,codes,class\n" + "1.5,1|3|2,no\n2.5,2|2|1,yes\n" * 9)
    assert (list(table.X), set(table.y)) == (["x", "codes"], {"no", "yes"})


def test_spaces_inside_cells_do_not_split_them(tmp_path):
    for header in ("age group,class\n", ""):
        assert set(load(tmp_path, header + "under 30,0\nover 30,1\n" * 9).y) == {0, 1}


def test_aligned_numbers_then_a_tab_and_an_escaped_name(tmp_path):
    text = '18.0   8   307.0\t"pipe 12\\" long"\n15.5   4   97.00\t"ford torino"\n' * 9
    table = load(tmp_path, text)
    assert (table.X.shape, set(table.y)) == ((18, 3), {'pipe 12" long', "ford torino"})


def test_a_row_whose_text_starts_like_a_comment_is_kept(tmp_path):
    for delimiter, first in (",", "# 2 pencil"), ("\t", "#"):
        rows = [
            ["item", "x", "y"],
            *[["pen", "1.5", "u"], [first, "2", "v"], ["ink", "3", "u"]] * 4,
        ]
        assert len(load(tmp_path, joined(rows, delimiter)).X) == 12


def test_cells_that_start_with_a_hash_are_data(tmp_path):
    for first in ("#ff0000", "# 1", "#N/A"):
        table = load(tmp_path, "#,x,y\n" + f"{first},1.5,a\n{first},2,b\n" * 3, ignore=["#"])
        assert table.X["x"].tolist() == [1.5, 2] * 3


@pytest.mark.parametrize("seed", range(30))
def test_any_valid_cell_reads_as_pythons_csv_module_wrote_it(tmp_path, seed):
    rng = random.Random(seed)
    delimiter = ",;\t"[seed % 3]
    pieces = ["a", " ", '"', "\n", "\r\n", ",", ";", "\t", "#", "é", "x" * 200_000 * (seed == 0)]
    notes = ["n" + "".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(25)]
    rows = [["x", "note", "y"], *([f"{at}.5", f" {n}", "uv"[at % 2]] for at, n in enumerate(notes))]
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows(rows)
    table = load(tmp_path, stream.getvalue(), ignore=["note"])
    assert table.raw.table["note"].to_pylist() == [row[1] for row in rows[1:]]
    assert table.X.index.tolist() == list(range(2, 27))


def test_an_address_over_two_lines(tmp_path):
    text = (
        "x,z,y,note\n" + "1,2,a,-\n3,4,b,-\n" * 3 + '5,6,a,"12 Main St\nFlat 2, Leeds, Yorks, UK"\n'
    )
    assert len(load(tmp_path, text, target="y").X) == 7
    assert len(load(tmp_path, "x,note,y\n" + '3,"Main St\n10115",u\n4,-,v\n' * 3).X) == 6


def test_gzip_and_a_named_encoding(tmp_path):
    assert_is_the_sample(load(tmp_path, gzip.compress(joined(CLEAN, "\t").encode()), "T.TSV.GZ"))
    for encoding in ("cp1252", "utf-16"):
        content = joined(CLEAN).encode(encoding)
        with pytest.raises(ValueError, match="--encoding"):
            load(tmp_path, content)
        assert_is_the_sample(load(tmp_path, content, encoding=encoding))


def test_rows_keep_their_line_numbers(tmp_path):
    table = load(tmp_path, joined([["Title"], HEADER, BODY[0], [], *BODY[1:]]))
    assert table.X.index.tolist() == [3, *range(5, ROWS + 4)]


def test_an_all_text_file_keeps_its_first_row_only_if_that_is_data(tmp_path):
    rows = [[a, b, c] for a in "tf" for b in "xob" for c in ("won", "lost")] * 2
    assert len(load(tmp_path, joined(rows)).X) == 24
    assert list(load(tmp_path, joined([["left", "right", "end"], *rows])).X) == ["left", "right"]


def test_a_first_row_that_could_be_either_is_not_guessed(tmp_path):
    text = joined([["3", "1", "2", "blue", "emu"], *BODY])
    with pytest.raises(ValueError, match="--header 1 or --header 0"):
        load(tmp_path, text)
    assert len(load(tmp_path, text, header=0).X) == ROWS + 1
    assert list(load(tmp_path, text, header=1).X) == ["3", "1", "2", "blue"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n,,\n", "empty"),
        (joined([HEADER]), "no rows"),
        (joined([*CLEAN[:9], BODY[9][:3], *BODY]), "Line 10, .* has 3 cells"),
        (joined([*CLEAN[:9], [*BODY[9], "x"], *BODY]), "Line 10, .* has 6 cells"),
        ("a,b\n" + "1,x\n2,y\n" * 5 + '3,"x\n4,y\n5,x\n', "Line 12 has a quote"),
        ("a,b\n" + "1,x\n2,y\n" * 400 + '3,"x\n4,y"\n5,x\n', "Line 802 has a quote"),
        ("a;b;y\n" + "1,5;2;u\n2,5;3;v;w\n3,5;1;u\n4,5;0;v;w;x\n" * 5, "Line 3, .* has 4 cells"),
        ("a,t,y\n" + "1,ok,u\n2,ok,v\n" * 3 + '3,"big,u\nNA,ok,v\n5,12",u\n', "Line 8 has a quote"),
        ("a,t,y\n" + "u,ok,u\nv,no,v\n" * 3 + 'u,",u\nv,ok,v\nu,",u\n', "Line 8 has a quote"),
        ("c,x,y\n" + "red,1,u\ntan,2,v\n" * 3 + "#ff0000,3,u,x\n", "Line 8, .* has 4 cells"),
        ("x,z,y\n" + "1.5,1,u\n2.5,2,v\n" * 9 + "#DIV/0!,3,u\n", "Line 20 has '#DIV/0!'"),
        ("a:b:c\n" + "1:2:x\n2:3:y\n" * 5, "--delimiter"),
        ("1.5,red,1|3|2,no\n2.5,tan,2|2|1,yes\n" * 9, r"could be any of ',', '\|'.*--delimiter"),
        ('x\tn\ty\n1\tok\ta\n2\t"big\tb\n3\t"big\ta\n4\tok\tb\n', "Line 3 has a quote"),
        ('n,y\n"two\nlines",a\n"big,b\nok,a\n"big,a\n', "Line 3 has a quote"),
    ],
)
def test_a_broken_file_is_refused_by_its_line(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, content)


def test_a_cut_off_gzip_file_is_refused(tmp_path):
    content = gzip.compress("".join(f"{i * 0.37},{i % 2}\n" for i in range(50_000)).encode())
    with pytest.raises(ValueError, match="gzip"):
        load(tmp_path, content[:-200], "table.csv.gz")


def test_cells_and_line_numbers_carry_across_blocks(tmp_path):
    small_blocks = ReadSettings(min_block_chars=40, min_block_lines=1)
    note = "first, line\n" * 9 + "# last"
    text = "x,note,y\n" + f'1.5,"{note}",u\n# aside\n2.5, "a,b",v,\n' * 6
    table = load(tmp_path, text, settings=small_blocks)
    assert table.raw.table["note"].to_pylist() == [note, "a,b"] * 6
    assert table.X.index.tolist() == [line for line in range(2, 20) if line % 3]
    with pytest.raises(ValueError, match="Line 20 has a quote that is never closed"):
        load(tmp_path, text + '3,"a,u\n' + "4,b,v\n" * 30, settings=small_blocks)


@pytest.mark.parametrize(
    ("rows", "notes"),
    [
        ([HEADER, *BODY[:5], BLANK, [], *BODY[5:]], ["2 blank rows skipped."]),
        ([HEADER, BLANK, *BODY], ["1 blank row skipped."]),
        ([[], *CLEAN, [], BLANK, []], []),
        ([*CLEAN[:5], ["# aside"], *CLEAN[5:]], ["1 line starting with # skipped."]),
    ],
)
def test_blank_rows_inside_the_table_are_counted(tmp_path, rows, notes):
    assert load(tmp_path, joined(rows)).notes() == notes


def test_a_quoted_cell_is_never_a_comment(tmp_path):
    text = "post,likes,y\n" + 'hello,1,u\n"# Title",-,v\nbye,3,u\n' * 4
    assert len(load(tmp_path, text, missing=["-"]).X) == 12
