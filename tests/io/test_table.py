import numpy as np
import pytest

from gpucx.data import read_table
from gpucx.io.cells import Options
from gpucx.io.table import load_for_model
from tests.io.samples import ROWS, assert_is_the_sample, grid, joined, load


def with_column(name, cells, delimiter=","):
    cells = [name, *np.resize(cells, ROWS).tolist()]
    return joined([[cell, *row] for cell, row in zip(cells, grid(), strict=True)], delimiter)


def labelled(labels, gap="1.5"):
    rows = [[gap if i == 4 else f"{i % 7}.5", label] for i, label in enumerate(labels * 6)]
    return joined([["x", "y"], *rows])


@pytest.mark.parametrize("stray", ["about 3", "#DIV/0!", "-", "1,5", "<0.5", "12 kg", "inf"])
def test_one_stray_cell_is_named(tmp_path, stray):
    text = with_column("level", ["1.5", "2", "3.25"] * 9 + [stray, "2", "2"])
    with pytest.raises(
        ValueError, match=f"Line 29 has '{stray}' in column 'level'.*--missing.*--ignore"
    ):
        load(tmp_path, text)
    assert load(tmp_path, text, missing=[stray]).X["level"].isna().sum() == 1
    assert len(load(tmp_path, text, nominal=["level"]).X["level"].cat.categories) == 4
    assert_is_the_sample(load(tmp_path, text, ignore=["level"]))


def test_a_stray_cell_far_down_is_named(tmp_path):
    with pytest.raises(ValueError, match="Line 20002 has 'x'"):
        load(tmp_path, "a,b\n" + "1.5,u\n2,v\n" * 10_000 + "x,u\n")


def test_numbers_with_units_are_not_taken_as_categories(tmp_path):
    with pytest.raises(ValueError, match="Line 2 has '0 kg'"):
        load(tmp_path, with_column("load", [f"{i} kg" for i in range(15)]))


def test_a_few_numbers_among_words_are_categories_and_that_is_said(tmp_path):
    table = load(tmp_path, with_column("doors", ["2", "3", "4", "5more"]))
    assert table.X["doors"].cat.categories.tolist() == ["2", "3", "4", "5more"]
    assert "'5more'" in table.notes()[0]


def test_percentages_and_a_code_for_missing(tmp_path):
    table = load(tmp_path, with_column("share", ["12.5%", "0.5", "-999.0"]), missing=["-999"])
    assert np.array_equal(table.X["share"][:3], [0.125, 0.5, np.nan], equal_nan=True)


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_mark_needs_the_option(tmp_path, cell, delimiter):
    text = joined([["a", "y"], *[["7", "u"], [cell, "v"]] * 4], delimiter)
    with pytest.raises(ValueError, match=r"Line 3 has .* --decimal"):
        load(tmp_path, text)
    read = {mark: load(tmp_path, text, decimal=mark).X["a"].iloc[1] for mark in ".,"}
    assert (read.pop(cell[1]), *read.values()) == (1.234, 1234)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("PassengerId", [str(i * 37 % 101) for i in range(ROWS)], "identifier"),
        ("sample_id", ["12a", *(str(i * 3) for i in range(ROWS))], "identifier"),
        ("n", [str(i * 7 % ROWS) for i in range(ROWS)], "identifier"),
        ("n", [str(i + i // 9) for i in range(ROWS)], "identifier"),
        ("name", [f"patient {i}" for i in range(ROWS)], "identifier"),
        (
            "ticket",
            [f"{'' if i % 4 else 'PC '}{7001 + i % 22 * 37}" for i in range(ROWS)],
            "identifier",
        ),
        ("seen", [f"{i + 1}/01/2024" for i in range(ROWS)], "dates"),
        ("seen", ["2024-01-31T10:00:00Z", "2024-02-01 09:30"], "dates"),
        ("refractive index", [f"1.{i}1" for i in range(ROWS)], None),
        ("acid", [str(i * 37 % 101) for i in range(ROWS)], None),
        ("site_id", ["1", "2", "3"], None),
    ],
)
def test_identifiers_and_dates_are_not_learned_from(tmp_path, name, cells, reason):
    text = with_column(name, cells)
    assert load(tmp_path, text).left_out.get(name) == reason
    assert name in load(tmp_path, text, nominal=[name]).X


@pytest.mark.parametrize(
    ("labels", "classes", "unlabelled"),
    [
        (["NA", "EU", "None"], ["EU", "NA", "None"], 0),
        (["Yes", "yes ", "Yes", "NO", "no", "no"], ["Yes", "no"], 0),
        (["a", "b", "", "?"], ["a", "b"], 12),
        (["+1", "1.0", "-1", "NA"], [-1, 1], 6),
        (["1.1", "1.10", "2.1"], ["1.1", "1.10", "2.1"], 0),
        (["1", "1,000", "500"], ["1", "1,000", "500"], 0),
        (["2,500", "500"], ["2,500", "500"], 0),
        (["1", "1.000"], ["1", "1.000"], 0),
        (["007", "7"], ["007", "7"], 0),
        (["1", "2", "None"], ["1", "2", "None"], 0),
    ],
)
def test_labels(tmp_path, labels, classes, unlabelled):
    table = load(tmp_path, labelled(labels))
    assert (sorted(set(table.y)), table.n_unlabelled) == (classes, unlabelled)


@pytest.mark.parametrize("spellings", [["1", "1.0"], ["m2", "m²"]])
def test_labels_that_become_one_are_named(tmp_path, spellings):
    table = load(tmp_path, labelled([*spellings, "7"]))
    assert table.y.nunique() == 2
    assert table.notes() == ["In column 'y', '{}', '{}' are read as one label.".format(*spellings)]


def test_a_doubtful_target_or_a_nameless_code_gets_a_note(tmp_path):
    assert "--target" in load(tmp_path, labelled(["2011", "2012"])).notes()[0]
    rows = [[str(4015064 + i * i * 7919 % 99991), *row] for i, row in enumerate(grid()[1:])]
    assert "--ignore x1" in load(tmp_path, joined(rows)).notes()[0]


def test_labels_that_could_be_read_two_ways_need_an_option(tmp_path):
    with pytest.raises(ValueError, match="differ only by case"):
        load(tmp_path, labelled(["a", "A", "b"]))
    counts = [
        load(tmp_path, labelled(["a", "A", "b"]), match_case=m).y.nunique() for m in (True, False)
    ]
    assert counts == [3, 2]

    text = labelled(["EU", "US", "NA"], gap="NA")
    with pytest.raises(ValueError, match="--missing NA"):
        load(tmp_path, text)
    assert load(tmp_path, text, missing=["NA"]).n_unlabelled == 6
    assert load(tmp_path, text, nominal=["y"]).y.nunique() == 3


def test_a_nominal_target_keeps_numbers_that_are_spelled_differently_apart(tmp_path):
    assert set(load(tmp_path, labelled(["1.1", "1.10"]), nominal=["y"]).y) == {"1.1", "1.10"}


def test_the_target(tmp_path):
    assert load(tmp_path, joined(grid()), target="Colour").y.name == "colour"
    with pytest.raises(ValueError, match=r"no column 'color'\. Did you mean 'colour'"):
        load(tmp_path, joined(grid()), target="color")
    with pytest.raises(ValueError, match=r"'mass', does not look like labels.*--target"):
        load(tmp_path, joined([row[::-1] for row in grid()]))


def test_read_table_warns_of_what_it_leaves_out(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("id,a,a,y\n1,2,3,u\n2,3,4,\n3,4,5,v\n")
    with pytest.warns(UserWarning, match=r"'id'|1 row without") as caught:
        X, y = read_table(path)
    assert len(caught) == 2
    assert X.to_dict("index") == {0: {"a": 2, "a (2)": 3}, 2: {"a": 4, "a (2)": 5}}
    assert y.to_dict() == {0: "u", 2: "v"}


def test_a_model_gets_its_own_columns_and_spellings(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("note,ZIP,colour,size,y\nhi,007,RED,1,CAT\nho,7,teal,?,\n")
    wanted = {"size": [], "colour": ["Red", "blue"], "zip": ["007", "7", None]}
    table = load_for_model(str(path), Options(), wanted, "y", ["cat", "dog"])
    assert table.X.fillna({"size": -1}).to_numpy().tolist() == [
        [1, "Red", "007"],
        [-1, "teal", "7"],
    ]
    assert table.y.to_dict() == {2: "cat"}
    with pytest.raises(ValueError, match="needed: 'weight'"):
        load_for_model(str(path), Options(), {"weight": []}, "y", [])


@pytest.mark.parametrize(
    ("first", "name", "last", "doubt"),
    [
        (["low", "mid", "high"], "pulse", [52, 60, 66, 70, 88], "--target 'first'"),
        (["A", "B", "C"], "edges", range(8), "--target 'first'"),
        ([1.5, 2.5], "pulse", [52, 60, 66, 70, 88], "is a guess"),
        ([1.5, 2.5], "dose", [0.5, 1, 2], "is a guess"),
        ([1.5, 2.5], "remark", ["late", "", "", "lost", ""], "is a guess"),
        ([1.5, 2.5], "quality", range(3, 9), None),
        ([1.5, 2.5], "riskClass", [10, 20, 40], None),
        (["male", "female"], "churn", [0, 1], None),
        (["male", "female"], "size", ["small", "medium", "large"], None),
    ],
)
def test_a_doubtful_guess_at_the_target_is_said_to_be_one(tmp_path, first, name, last, doubt):
    columns = np.resize(first, 120), np.arange(120) % 7 + 0.5, np.resize(last, 120)
    text = joined([["first", "x", name], *(map(str, row) for row in zip(*columns, strict=True))])
    notes = [note for note in load(tmp_path, text).notes() if "guess" in note]
    assert [doubt in note for note in notes] == ([True] if doubt else [])
    assert not any("guess" in note for note in load(tmp_path, text, target=name).notes())
