"""Parquet folders, Feather, compressed text, and the formats' own marks for "no label"."""

import json
import lzma
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from gpucx.cli import run
from gpucx.io.cells import Options
from gpucx.io.formats import read_raw_table
from gpucx.io.table import load_table
from gpucx.io.writing import Extract, default_extension
from tests.io.samples import ROWS, assert_is_the_sample, frame, grid, joined, load


def read(path, **options):
    return load_table(str(path), Options(**options))


def stream(path):
    table = pa.Table.from_pandas(frame())
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


def spark_folder(folder, parts):
    for name, part in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table = pa.Table.from_pandas(part, preserve_index=False).replace_schema_metadata()
        parquet.write_table(table, folder / name)
        (folder / name).with_name(f".{(folder / name).name}.crc").write_bytes(b"crc")
    (folder / "_SUCCESS").touch()
    return folder


WRITERS = {
    "t.parq": frame().to_parquet,
    "t.parquet.gzip": lambda path: frame().to_parquet(path, compression="gzip"),
    "t.parquet.snappy": frame().to_parquet,
    "t.feather": frame().to_feather,
    "t.arrow": stream,
    "t.ipc": lambda path: feather.write_feather(frame(), path, compression="zstd"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_arrows_formats_under_their_usual_names(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_sample(read(tmp_path / name))


@pytest.mark.parametrize(
    ("suffix", "codec"), [("bz2", "bz2"), ("zst", "zstd"), ("lz4", "lz4"), ("br", "brotli")]
)
def test_compressed_text_is_read_and_written(tmp_path, suffix, codec):
    with pa.output_stream(path := tmp_path / f"t.csv.{suffix}", codec) as file:
        file.write(joined(grid()).encode())
    assert_is_the_sample(table := read(path))
    Extract(table.raw, table.positions).write(copy := tmp_path / f"out{default_extension(path)}")
    assert pa.input_stream(copy, codec).read() == joined(grid()).encode()
    with pytest.raises(ValueError, match=f"not a complete {codec} file"):
        load(tmp_path, path.read_bytes()[:-30], path.name)


def test_a_binary_file_is_never_told_to_name_an_encoding(tmp_path):
    frame().to_pickle(tmp_path / "pickle.dat")
    frame().to_stata(tmp_path / "t.dta")
    frame().to_excel(tmp_path / "workbook.csv", engine="openpyxl")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        frame().to_sql("t", database)
    (tmp_path / "xz.csv").write_bytes(lzma.compress(joined(grid()).encode()))
    (tmp_path / "noise.txt").write_bytes(np.random.default_rng(0).bytes(5000))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="binary file") as refusal:
            read(path)
        assert "--encoding" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-32", "shift_jis"])
def test_text_in_another_encoding_is_told_to_name_it(tmp_path, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        load(tmp_path, ("x,y\n" + "1,да\n2,нет\n" * 9).encode(encoding))


def test_a_spark_folder_is_one_table(tmp_path):
    parts = {"part-00000-c000.snappy.parquet": frame()[:20], "part-00001": frame()[20:]}
    folder = spark_folder(tmp_path / "out", parts)
    (folder / "README.md").write_text("Made in May")
    assert_is_the_sample(read(folder))


def test_pandas_partition_keys_stand_where_they_stood(tmp_path):
    plots = frame()
    plots.insert(1, "plot", np.arange(ROWS) // 10)
    plots.to_parquet(tmp_path / "t.parquet", partition_cols=["plot"])
    table = read(tmp_path / "t.parquet")
    assert table.X["plot"].tolist() == plots["plot"].tolist()
    assert (list(table.X), table.y.name, table.notes()) == (list(plots)[:-1], "kind", [])


@pytest.mark.parametrize("key", ["plot", "kind"])
def test_polars_keeps_its_keys_in_the_parts_too(tmp_path, key):
    plots = {"plot": [1, 1, 2, 2], "x": [0.5, 1.5, 2.5, 3.5], "kind": ["u", "u", "v", "v"]}
    pl.DataFrame(plots).write_parquet(tmp_path, partition_by=key)
    table = read(tmp_path)
    assert table.X.assign(kind=table.y).to_dict("list") == plots


def test_labels_in_the_names_of_folders(tmp_path):
    part = pd.DataFrame({"x": [1.5, 2.5]})
    keys = "ash", "red%20elm", "__HIVE_DEFAULT_PARTITION__"
    table = read(spark_folder(tmp_path, {f"kind={key}/part-0.parquet": part for key in keys}))
    assert (table.y.tolist(), table.n_unlabelled) == (["ash", "ash", "red elm", "red elm"], 2)
    assert "not in 'kind', use --target" in table.notes()[0]


def test_parts_that_differ_lose_no_column(tmp_path):
    first = pd.DataFrame({"x": [1, 2], "y": ["u", "v"]})
    parts = {"part-0.parquet": first, "part-1.parquet": first.assign(x=[0.5, 3], z=[7.5, 8])}
    table = read(spark_folder(tmp_path, parts), target="y")
    assert table.X.fillna(-1).to_dict("list") == {"x": [1, 2, 0.5, 3], "z": [-1, -1, 7.5, 8]}
    assert table.notes() == ["Some files in the folder lack 'z', so those cells are missing."]


def test_folders_that_are_no_whole_table_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no Parquet files"):
        read(tmp_path)
    spark_folder(tmp_path, {"part-0.parquet": frame()})
    (tmp_path / "part-1.parquet").write_bytes(b"cut off")
    with pytest.raises(ValueError, match=r"part-1\.parquet"):
        read(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta"):
        read(tmp_path)


def test_commands_take_a_folder_as_one_table(tmp_path, monkeypatch, capsys):
    parts = {"part-0.parquet": frame()[:20], "part-1.parquet": frame()[20:]}
    spark_folder(tmp_path / "trees", parts)
    monkeypatch.chdir(tmp_path)
    assert run(["profile", "trees", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["input"]["rows"] == ROWS
    assert run(["select", "trees/"]) == 0
    assert len(pd.read_parquet("trees.selected.parquet")) == ROWS
    assert run(["select", "trees", "-o", "trees/out.parquet"]) != 0
    assert "part of the input" in capsys.readouterr().err


def test_a_list_column_stays_in_arrow(tmp_path):
    vectors = pa.array(np.eye(4, dtype=np.float32).tolist(), pa.list_(pa.float32()))
    parquet.write_table(pa.table({"e": vectors, "y": [0, 1, 0, 1]}), tmp_path / "t.parquet")
    for source in (tmp_path / "t.parquet", tmp_path):
        assert read_raw_table(str(source), Options()).table["e"].type == vectors.type


@pytest.mark.parametrize(("kind", "labels"), [("ClassLabel", [0, 1]), ("Value", [-1, 0, 1])])
def test_minus_one_is_no_class_where_hugging_face_says_so(tmp_path, kind, labels):
    features = {"x": [{"_type": "Value"}], "label": {"names": ["ash", "elm"], "_type": kind}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    columns = {"x": [0.5, -1, 2.5] * 4, "label": [-1, 0, 1] * 4}
    parquet.write_table(pa.table(columns, metadata=metadata), tmp_path / "t.parquet")
    table = read(tmp_path / "t.parquet")
    assert (table.y.tolist(), table.y.dtype) == (labels * 4, np.int64)
    assert table.X["x"].min() == -1


@pytest.mark.parametrize("declared", ["{a, b}", "{a, b, unlabeled}"])
def test_keels_marks_are_no_class(tmp_path, declared):
    header = f"@relation r\n@attribute x real\n@attribute y {declared}\n@inputs x\n@outputs y\n"
    table = load(tmp_path, header + "@data\n1, a\n2, unlabeled\n3, <Null>\n4, ?\n5, b\n", "t.dat")
    assert (table.y.tolist(), table.n_unlabelled) == (["a", "b"], 3)


def test_weka_has_no_such_mark(tmp_path):
    text = "@relation r\n@attribute x real\n@attribute y {a, unlabeled}\n@data\n1,a\n2,unlabeled\n"
    assert load(tmp_path, text, "t.arff").y.tolist() == ["a", "unlabeled"]


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#DIV/0!", "#WERT!", "#¡VALOR!", "Err:502"])
@pytest.mark.parametrize("classes", [["ash", "#1"], [0, 1]])
def test_a_spreadsheets_error_is_no_class(tmp_path, error, classes):
    data = pd.DataFrame({"x": np.arange(12) / 4, "y": [*classes, error] * 4})
    data.to_csv(tmp_path / "t.csv", index=False)
    data.to_excel(tmp_path / "t.xlsx", index=False)
    for path in tmp_path.iterdir():
        table = read(path)
        assert (table.y.tolist(), table.n_unlabelled) == (classes * 4, 4)


def test_a_partition_s_name_may_have_spaces_and_its_values_leading_zeros(tmp_path):
    kinds = ["007", "07"] * 10
    table = pa.table({"x": np.linspace(0, 1, 20), "my kind": kinds})
    parquet.write_to_dataset(table, tmp_path / "t", partition_cols=["my kind"])
    found = load_table(str(tmp_path / "t"), Options(target="my kind"))
    assert (sorted(found.y), found.notes()) == (sorted(kinds), [])
