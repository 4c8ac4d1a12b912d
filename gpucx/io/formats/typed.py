"""Reading formats that store each column's type: Parquet, Feather, and the demo data sets."""

import json
import re
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.memory import require_memory_to_build
from gpucx._utils.text import find_name, quoted, quoted_list
from gpucx.data.values.strings import as_text
from gpucx.io.cells import NOT_INPUT, Options, RawTable, unique_names, with_row_numbers
from gpucx.io.files import extension, first_bytes, parsing_as

PARQUET_EXTENSIONS = ".parquet", ".parq", ".pq"
PARQUET_MAGIC = b"PAR1\x15"  # with the first byte of a page header, since text may start "PAR1"
ARROW_FILE_MAGIC = b"ARROW1\0"
ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"

_DEMOS = ["digits", "wine", "breast-cancer", "iris"]
_PART_PATH = re.compile(r"[^/]+=[^/]*/|part[-._]\d")  # "year=2024/..." or "part-0..."
_TRANSACTION_LOGS = "_delta_log", ".hoodie", "metadata/*.metadata.json"


def read_parquet(path: Path, options: Options) -> RawTable:
    from pyarrow import parquet

    with parsing_as("Parquet"), parquet.ParquetFile(path) as file:
        require_memory_to_build((file.metadata.num_rows, file.metadata.num_columns), "The table")
        return _to_raw_table(file.read())


def read_parquet_folder(path: Path, options: Options) -> RawTable:
    """All its files as one table, with a column for each partition key, as in ``year=2024/``."""
    from pyarrow import dataset

    if any(any(path.glob(pattern)) for pattern in _TRANSACTION_LOGS):
        raise ValueError(
            "It is a Delta, Hudi or Iceberg table, whose files also hold deleted rows. Export it "
            "as plain Parquet."
        )
    files = list(map(str, _find_parquet_files(path)))
    if not files:
        raise ValueError("It is a folder, but has no Parquet files.")
    with parsing_as("Parquet"):
        # Find the partition keys in the names of the folders.
        file_schemas = [file.physical_schema for file in dataset.dataset(files).get_fragments()]
        folders = "".join(f"{Path(file).parent.relative_to(path).as_posix()}/" for file in files)
        pairs = [(unquote(key), value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", folders)]
        # Polars stores the keys in the files too, and then the folder names add nothing.
        keys = [key for key in dict(pairs) if key not in file_schemas[0].names]
        open_dataset = partial(dataset.dataset, files, partition_base_dir=str(path))
        if keys:
            # Keep keys with leading zeros as text, or Arrow would read 007 and 07 as one number.
            padded = {key for key, value in pairs if re.match(r"0\d", value)}
            inferred = open_dataset(partitioning="hive").partitioning.schema
            fields = [key.with_type(pa.string()) if key.name in padded else key for key in inferred]
            partitioning = dataset.partitioning(pa.schema(fields), flavor="hive")
            open_dataset = partial(open_dataset, partitioning=partitioning)

        # Read every file's columns. By default Arrow drops any that the first file lacks.
        schemas = [*file_schemas, open_dataset().schema]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        data = open_dataset(schema=schema)
        require_memory_to_build((data.count_rows(), len(schema)), "The table")
        table = data.to_table()
        # pandas records the original order of the columns. Otherwise the keys come last.
        pandas_order = [name for name in _pandas_types(table) if name in schema.names]
        is_order_known = len(pandas_order) == len(schema)
        raw = _to_raw_table(table.select(pandas_order) if is_order_known else table)

    if keys and not (is_order_known or options.target):
        raw.notes.append(
            f"The last columns, {quoted_list(keys)}, come from the names of the folders. If the "
            f"labels are not in {quoted(keys[-1])}, use --target."
        )
    complete = set(schema.names).intersection(*(file.names for file in file_schemas)).union(keys)
    if incomplete := [name for name in schema.names if name not in complete]:
        raw.notes.append(
            f"Some files in the folder lack {quoted_list(incomplete)}, so those cells are missing."
        )
    return raw


def is_parquet_dataset(folder: Path) -> bool:
    """Whether the names in a folder show that its Parquet files are parts of one table."""
    paths = [file.relative_to(folder).as_posix() for file in _find_parquet_files(folder)]
    is_marked = extension(folder) in PARQUET_EXTENSIONS or (folder / "_SUCCESS").exists()
    return bool(paths) and (is_marked or all(map(_PART_PATH.match, paths)))


def read_feather(path: Path, options: Options) -> RawTable:
    """Feather, or Arrow's streaming format, which Hugging Face saves."""
    from pyarrow import dataset, feather

    with parsing_as("Feather"):
        if first_bytes(path).startswith(ARROW_STREAM_MAGIC):
            table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        else:
            if first_bytes(path).startswith(ARROW_FILE_MAGIC):  # check before it is decompressed
                data = dataset.dataset(path, format="feather")
                require_memory_to_build((data.count_rows(), len(data.schema)), "The table")
            table = feather.read_table(path)
        require_memory_to_build(table.shape, "The table")
        return _to_raw_table(table)


def read_demo(name: str) -> RawTable:
    """One of the data sets that come with scikit-learn."""
    from sklearn import datasets

    name = find_name(name, _DEMOS, "demo set")
    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    columns = dict(zip(map(str, data.feature_names), data.data.T, strict=True))
    return with_row_numbers(pa.table({**columns, "class": data.target_names[data.target]}))


def _find_parquet_files(folder: Path) -> list[Path]:
    """A folder's Parquet files, sorted, without bookkeeping such as Spark's _SUCCESS and .crc."""

    def is_parquet(path: Path) -> bool:
        if any(name[0] in "._" and "=" not in name for name in path.relative_to(folder).parts):
            return False
        # Hive's files have no extension. A damaged .parquet file must fail, not be skipped.
        return first_bytes(path).startswith(PARQUET_MAGIC) or extension(path) in PARQUET_EXTENSIONS

    return [path for path in sorted(folder.rglob("*")) if path.is_file() and is_parquet(path)]


def _to_raw_table(table: pa.Table) -> RawTable:
    """Wrap an Arrow table, declaring categorical columns nominal and a pandas index unused."""
    table.validate(full=True)
    table = _null_hugging_face_missing_labels(table)
    names = unique_names(table.column_names)
    titles = dict(zip(names, table.column_names, strict=True))
    columns = [as_text(c) if pa.types.is_string_view(c.type) else c for c in table.columns]
    pandas_types = _pandas_types(table)  # Arrow itself restores only categoricals of text
    index_columns = (table.schema.pandas_metadata or {}).get("index_columns", [])
    nominal = {
        name
        for name, column in zip(names, columns, strict=True)
        if pa.types.is_dictionary(column.type) or pandas_types.get(titles[name]) == "categorical"
    }
    return with_row_numbers(
        pa.table(columns, names=names, metadata=table.schema.metadata),
        titles=titles,
        nominal=nominal,
        unused={name: NOT_INPUT for name in names if titles[name] in index_columns},
    )


def _pandas_types(table: pa.Table) -> dict[str, str]:
    """Each column's type according to pandas' metadata, if pandas wrote the file."""
    columns = (table.schema.pandas_metadata or {}).get("columns", [])
    return {column["field_name"]: column["pandas_type"] for column in columns}


def _null_hugging_face_missing_labels(table: pa.Table) -> pa.Table:
    """Replace -1 by null in `ClassLabel` columns, where Hugging Face uses it for no label."""
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        match features.get(field.name):
            case {"_type": "ClassLabel"} if pa.types.is_signed_integer(field.type):
                labels = pc.if_else(pc.equal(column, -1), None, column)
                table = table.set_column(index, field.with_nullable(True), labels)
    return table
