import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import arff, savemat
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file, load_wine

from gpucx.data import read_table
from gpucx.io.cells import Options
from gpucx.io.table import load_for_model, load_table
from tests.io.samples import assert_is_the_sample, frame, load

ARFF = """% A comment, with 'a quote
@RELATION 'two words'
@attribute 'the size' NUMERIC % in cm
@attribute colour{red, 'pale, white', "it's 5%"}
@attribute seen date "yyyy-MM-dd"
@attribute class {no, yes}

@DATA
1.5, 'pale, white', 2024-01-01, yes % checked
?,'it\\'s 5%',?,no
{0 4, 3 yes}
{}
"""


def test_parquet_with_a_pandas_index(tmp_path):
    frame().rename(index=lambda i: i * i).rename_axis("case").to_parquet(tmp_path / "t.parquet")
    assert_is_the_sample(load_table(str(tmp_path / "t.parquet"), Options()))


def test_a_workbook_with_notes_first_and_an_offset_table(tmp_path):
    path = tmp_path / "t.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Collected in May"]}).to_excel(
            book, sheet_name="notes", index=False
        )
        frame().to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    book = openpyxl.load_workbook(path)
    book["data"]["A1"] = "Survey"
    book.save(path)
    table = load_table(str(path), Options())
    assert_is_the_sample(table)
    assert table.X.index[0] == 4
    with pytest.raises(ValueError, match="Did you mean 'data'"):
        read_table(path, sheet="date")


def test_npz_and_libsvm_hold_the_same_numbers(tmp_path):
    X, y = load_wine(return_X_y=True)
    np.savez(tmp_path / "named.npz", y=y, X=X)
    np.savez(tmp_path / "plain.npz", X, y)
    dump_svmlight_file(X, y, str(tmp_path / "wine.txt"), zero_based=False)
    dump_svmlight_file(X, y, str(tmp_path / "zero.libsvm"), zero_based=True, comment="wine")
    for path in tmp_path.iterdir():
        found, labels = read_table(path)
        assert np.array_equal(found, X)
        assert labels.tolist() == y.tolist()


def test_npz_never_unpickles(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.eye(2), y=np.array([{}, {}]))
    with pytest.raises(ValueError, match="Object arrays"):
        read_table(tmp_path / "t.npz")


def test_libsvm_names_a_bad_line_and_pads_a_narrow_file(tmp_path):
    with pytest.raises(ValueError, match="Line 4, '1 2:x'"):
        load(tmp_path, "1 1:2\n\n-1 2:1\n1 2:x\n1 1:1\n", "t.libsvm")
    (tmp_path / "t.libsvm").write_text("1 2:5\n")
    wanted = {"x1": [], "x2": [], "x3": []}
    table = load_for_model(str(tmp_path / "t.libsvm"), Options(), wanted, "label", [1, 2])
    assert table.X.to_numpy().tolist() == [[0, 5, 0]]


def test_arff_quotes_comments_and_sparse_rows(tmp_path):
    table = load(tmp_path, ARFF, "t.arff")
    assert list(table.X) == ["the size", "colour"]
    assert table.X["the size"].fillna(-1).tolist() == [1.5, -1, 4, 0]
    assert table.X["colour"].tolist() == ["pale, white", "it's 5%", "red", "red"]
    assert table.y.tolist() == ["yes", "no", "yes", "no"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,red,?", "has 3 values"),
        ("1,green,?,no", "has 'green'"),
        ("big,red,?,no", "has 'big'"),
        ("1,'red,?,no", "cannot be read"),
        ("{4 1}", "has index 4"),
        ("1,red,?,no,{2}", "gives its row a weight"),
    ],
)
def test_arff_faults_are_named_by_line(tmp_path, row, message):
    with pytest.raises(ValueError, match=f"Line 13 {message}"):
        load(tmp_path, ARFF + row, "t.arff")


def test_keel_says_which_columns_are_inputs_and_output(tmp_path):
    header = "@relation r\n@attribute y{a,b}\n@attribute u real[0,9]\n@attribute v integer [0, 9]\n"
    table = load(tmp_path, header + "@inputs v\n@output y\n@data\na, 1, <null>\nb, 2, 3 ", "t.dat")
    assert (table.y.name, list(table.X), table.summary()["missing_cells"]) == ("y", ["v"], 1)


def test_arff_as_wekas_tokenizer_reads_it(tmp_path):
    header = "@relation r\n@attribute u real\n@attribute v real\n@attribute y {a 'b c' '?'}%three\n"
    rows = "@data\n1 2 a%x\n3,\t4 'b c'\n5 ? '?'\n6 7 ?\n{0 8 1 9}\n"
    table = load(tmp_path, header + rows, "t.arff")
    assert table.X.fillna(-1).to_numpy().tolist() == [[1, 2], [3, 4], [5, -1], [8, 9]]
    assert (table.y.tolist(), table.n_unlabelled) == (["a", "b c", "?", "a"], 1)


def test_an_arff_string_is_never_a_number_and_prose_is_left_out(tmp_path):
    header = "@relation r\n@attribute s string\n@attribute y {a,b}\n@data\n"
    table = load(tmp_path, header + "1,a\n2,b\n" * 9 + "K,a\n", "t.arff")
    assert list(table.X["s"].cat.categories) == ["1", "2", "K"]
    stories = "".join(
        f"'the price of corn rose by {i} cents today',{'ab'[i % 2]}\n" for i in range(20)
    )
    with pytest.raises(ValueError, match=r"no column to learn from.*\(text\): 's'"):
        load(tmp_path, header + stories, "t.arff")


def test_parquet_categories_of_numbers_and_string_views(tmp_path):
    codes = pd.DataFrame({"zone": pd.Categorical([10, 20, 300] * 4), "y": ["u", "v"] * 6})
    table = pa.Table.from_pandas(codes).add_column(
        0, "c", pa.array(["p", "q"] * 6, pa.string_view())
    )
    parquet.write_table(table, tmp_path / "t.parquet")
    X, _ = read_table(tmp_path / "t.parquet")
    assert [list(X[name].cat.categories) for name in X] == [["p", "q"], ["10", "20", "300"]]


def test_npy_with_its_labels_and_matlab_files(tmp_path):
    X, y = load_wine(return_X_y=True)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    (tmp_path / "y.txt").write_text("".join(f"{label}\n" for label in ["class", *y]))
    savemat(tmp_path / "a.mat", {"X": X, "Y": y[:, None]}, do_compression=True)
    savemat(tmp_path / "b.mat", {"fea": csr_array(X), "gnd": y})
    savemat(tmp_path / "c.mat", {"X": X, "y": y.astype(str).astype(object)})
    sources = [("X.npy", tmp_path / "y.npy"), ("X.npy", tmp_path / "y.txt")]
    for name, labels in [*sources, *((f"{letter}.mat", None) for letter in "abc")]:
        found, classes = read_table(tmp_path / name, labels=labels)
        assert np.array_equal(found, X)
        assert classes.tolist() == y.tolist()
    with pytest.raises(ValueError, match="--labels"):
        read_table(tmp_path / "X.npy")
    np.save(tmp_path / "y.npy", y[1:])
    with pytest.raises(ValueError, match=r"178 rows, but label has shape \(177,\)"):
        read_table(tmp_path / "X.npy", labels=tmp_path / "y.npy")


def test_a_point_in_a_sheets_text_is_not_guessed(tmp_path):
    frame = pd.DataFrame({"sum": ["1.169", "250"] * 3, "x": [1.234, 0.5] * 3, "y": ["u", "v"] * 3})
    frame.to_excel(path := tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match=r"Row 2 has '1\.169'.*--decimal"):
        read_table(path)
    assert read_table(path, decimal=",")[0].iloc[0].tolist() == [1169, 1.234]
    assert read_table(path, decimal=".")[0].iloc[0].tolist() == [1.169, 1.234]


def test_multi_label_libsvm_is_named(tmp_path):
    with pytest.raises(ValueError, match="multi-label LIBSVM"):
        load(tmp_path, "3,4 1:2.7 2:7\n1,2 1:4 2:5\n", "t.txt")


def test_formulas_with_no_saved_value_are_named_and_kept(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "twice", "y"], *([at / 4, f"=A{at}*2", "uv"[at % 2]] for at in range(2, 9))]:
        book.active.append(row)
    book.active["E3"].number_format = "0%"
    book.save(tmp_path / "t.xlsx")
    table = load_table(str(tmp_path / "t.xlsx"), Options())
    assert table.left_out == {"twice": "formulas with no saved value"}
    assert (table.raw.table["twice"][0].as_py(), table.raw.table.num_columns) == ("=A2*2", 3)
    with pytest.raises(ValueError, match="Open and save"):
        read_table(tmp_path / "t.xlsx", target="twice")


@pytest.mark.parametrize("name", ["credit.g", "hypothyroid", "segment"])
def test_published_arff_files_agree_with_scipy(shared, name):
    path = shared / "data/formats" / f"{name}.arff"
    X, _ = read_table(path)
    expected = pd.DataFrame(arff.loadarff(path)[0]).select_dtypes(float)
    assert np.array_equal(X.select_dtypes(float), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "target", "rows", "columns", "classes", "missing"),
    [
        ("heart_scale.libsvm", "label", 270, 13, 2, 0),
        ("keel_cleveland.dat", "num", 303, 13, 5, 6),
        ("keel_wisconsin.dat", "class", 699, 9, 2, 16),
        ("labor.arff", "class", 57, 16, 2, 326),
        ("soybean.arff", "class", 683, 35, 19, 2337),
        ("spect.train.arff", "OVERALL_DIAGNOSIS", 80, 22, 2, 0),
        ("vote.arff", "Class", 435, 16, 2, 392),
        ("zoo.arff", "type", 101, 16, 7, 0),
    ],
)
def test_published_files_have_their_known_sizes(
    shared, name, target, rows, columns, classes, missing
):
    table = load_table(str(shared / "data/formats" / name), Options())
    assert (table.y.name, table.X.shape, table.y.nunique()) == (target, (rows, columns), classes)
    assert table.summary()["missing_cells"] == missing


@pytest.mark.parametrize(
    "name", ["t.xlsx", "t.parquet", "t.npz", "t.npy", "t.mat", "t.arff", "t.csv.gz", "t.xls"]
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    with pytest.raises(ValueError, match=name):
        load(tmp_path, "a,b\n1,2\n", name)
